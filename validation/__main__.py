"""Run the calibration, refit the published models, and rewrite the tables in docs/validation.md.

It fails if a full posterior's ranks or another estimator's coverage are flagged, or if the ranks of
the broken likelihood are not.
"""

import argparse
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from validation import agreement, approximate, clustered, curved, durations, others
from validation.ranking import Case, run_case
from validation.verdicts import Results, judged, overall, undercoverage, uniformity

PAGE = Path(__file__).parents[1] / "docs" / "validation.md"
POSTERIORS = (*durations.CASES, *others.CASES, *clustered.CASES, *curved.CASES)
# Coverage needs more replicates than ranks do, as it uses only their tails.
REPLICATES = dict.fromkeys((*POSTERIORS, durations.broken), 200) | dict.fromkeys(
    approximate.CASES, 500
)


def results_of(cases: list[Case], cache: Path, workers: int) -> Results:
    cache.mkdir(parents=True, exist_ok=True)
    paths = {case: cache / f"{case.__name__}.csv" for case in cases}
    # One pool serves all of the cases, so that each worker imports PyMC once.
    with ProcessPoolExecutor(workers) as executor:
        for case in tqdm([case for case in cases if not paths[case].exists()], unit=" cases"):
            run_case(case, REPLICATES[case], executor).to_csv(paths[case], index=False)
    return {case: pd.read_csv(path) for case, path in paths.items()}


def tables_of(results: Results) -> dict[str, pd.DataFrame]:
    groups = {
        "ranks": (POSTERIORS, uniformity),
        "broken": ((durations.broken,), uniformity),
        "coverage": (approximate.CASES, undercoverage),
    }
    return {
        name: judged(own, test)
        for name, (cases, test) in groups.items()
        if (own := {case: results[case] for case in cases if case in results})
    }


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def rewritten(page: str, parts: dict[str, str]) -> str:
    marked = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda m: f"{m[1]}\n{parts[m[2]]}\n\n{m[3]}", page, flags=re.DOTALL)


def main() -> bool:
    by_name = {case.__name__: case for case in REPLICATES}
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=by_name, help="only print these")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished case")
    parser.add_argument("--workers", type=int, default=cpu_count())
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        cases = [by_name[name] for name in options.cases or by_name]
        results = results_of(cases, options.cache or Path(scratch), options.workers)
    tables = tables_of(results)
    parts = {name: markdown(table) for name, table in tables.items()}
    print(*parts.values(), sep="\n\n")
    if not options.cases:
        parts["overall"] = overall({case: results[case] for case in POSTERIORS})
        parts["published"] = markdown(agreement.table())
        PAGE.write_text(rewritten(PAGE.read_text("utf-8"), parts), "utf-8")
    is_clear = {name: (table.Flagged == "none").all() for name, table in tables.items()}
    return all(clear != (name == "broken") for name, clear in is_clear.items())


if __name__ == "__main__":
    sys.exit(not main())
