"""Fit unfamiliar data with the default settings, and rewrite the table in docs/unfamiliar.md.

It fails if a fit does not converge, or if data are refused that have no remedy on record.
"""

import argparse
import json
import sys
import time
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bayessurv as bsv
from bayessurv.builders.model import Model
from validation.__main__ import markdown, rewritten
from validation.unfamiliar_cases import REMEDIES, STUDIES, Study

PAGE = Path(__file__).parents[1] / "docs" / "unfamiliar.md"
_NAMES_A_MODEL = ("baseline", "family", "frailty_family", "latency", "cure")


@dataclass(frozen=True)
class Result:
    size: str
    seconds: float
    least_ess: float
    gap: str
    has_converged: bool
    warned: list[str]
    refusal: str = ""

    @property
    def verdict(self) -> str:
        if not self.has_converged:
            return "NOT CONVERGED"
        notes = ["refused, then fitted"] * bool(self.refusal) + ["caution"] * bool(self.warned)
        return ", ".join(notes) or "clean"


def largest_gap(model: Model, summary: pd.DataFrame) -> str:
    """Between a slope's posterior mean and its maximum, in standard errors."""
    slopes = [x for p in model._spec.parameters if p.role == "beta" for x in p.labels]
    if not slopes:
        return "no slopes"
    try:
        with warnings.catch_warnings(action="ignore", category=bsv.ConvergenceWarning):
            maximum = model.mle().summary().loc[slopes]
    except ValueError:
        return "no `mle`"
    gaps = ((summary["mean"][slopes] - maximum["estimate"]) / maximum["se"]).abs().dropna()
    return f"{gaps.max():.2f} (`{gaps.idxmax()}`)" if len(gaps) else "no maximum"


def run(study: Study) -> Result:
    start = time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = study.model()
        fit = model.fit(random_seed=1, progressbar=False)
        summary = fit.summary()
    return Result(
        size=" / ".join(count.split()[0] for count in model._spec.counts.split(", ")[:2]),
        seconds=time.process_time() - start,
        least_ess=summary[["ess_bulk", "ess_tail"]].min(axis=None),
        gap=largest_gap(model, summary),
        has_converged=not fit.warning,
        warned=[str(warning.message) for warning in caught],
    )


def heeding_refusal(study: Study) -> Result:
    try:
        return run(study)
    except bsv.DataError as refusal:
        if study.data not in REMEDIES:
            raise
        return replace(run(replace(study, **REMEDIES[study.data])), refusal=str(refusal))


def kept(study: Study, cache: Path) -> Result:
    path = cache / f"{study.data.replace('::', '-')}.json"
    if not path.exists():
        path.write_text(json.dumps(asdict(heeding_refusal(study))), "utf-8")
    return Result(**json.loads(path.read_text("utf-8")))


def row(study: Study, result: Result) -> dict[str, str]:
    chosen = [f'{k}="{v}"' for k, v in study.options.items() if k in _NAMES_A_MODEL]
    model = ", ".join([study.formula.replace("|", "\\|"), *chosen])
    return {
        "Data": f"`{study.data}`",
        "Model": f"{study.builder.__name__}: `{model}`",
        "Subjects / events": result.size,
        "Result": result.verdict,
        "Least ESS": f"{result.least_ess:,.0f}",
        "Gap": result.gap,
        "CPU s": f"{result.seconds:.1f}",
    }


def main() -> bool:
    by_name = {study.data: study for study in STUDIES}
    parser = argparse.ArgumentParser(prog="python -m validation.unfamiliar", description=__doc__)
    parser.add_argument("--data", nargs="+", choices=by_name, help="only print these")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished fit")
    options = parser.parse_args()
    rows, has_converged = [], True
    with TemporaryDirectory() as scratch:
        (cache := options.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.data or by_name:
            result = kept(by_name[name], cache)
            print(
                f"{name}: {result.verdict}",
                *filter(None, [result.refusal, *result.warned]),
                sep="\n  ",
                flush=True,
            )
            rows.append(row(by_name[name], result))
            has_converged &= result.has_converged
    table = markdown(pd.DataFrame(rows))
    if options.data:
        print(table)
    else:
        PAGE.write_text(rewritten(PAGE.read_text("utf-8"), {"fits": table}), "utf-8")
    return has_converged


if __name__ == "__main__":
    sys.exit(not main())
