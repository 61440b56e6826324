"""Rewrite the tables of docs/performance.md: `uv run benchmarks/run.py [table ...]`."""

import re
import sys
from functools import partial
from pathlib import Path

import fitting
import operations
from zoo import SHAPES

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SCALED = ("piecewise", "weibull", "partial", "frailty")
BUILDERS = ("cloglog", "competing", "cure", "recurrent", "selection", "rare", "inflated", "virtual")
OTHERS = (*BUILDERS, "tve", "smooth")
TABLES = {
    "baselines": fitting.against_baselines,
    "first-calls": fitting.first_calls,
    "scaling": partial(fitting.scaling, SCALED, (10_000, 100_000, 1_000_000)),
    "others": partial(fitting.scaling, OTHERS, (100_000,)),
    "small": partial(operations.table, 500),
    "medium": partial(operations.table, 20_000, (*SCALED, *BUILDERS, *SHAPES)),
    "large": partial(operations.table, 1_000_000, ("piecewise",)),
}


def rewrite(name: str) -> None:
    lines = []
    for line in TABLES[name]():
        print(line, flush=True)
        lines.append(line)
    before, marker, after = PAGE.read_text().partition(f"<!-- {name} -->\n")
    rest = re.sub(r"\A\n(\|.*\n)+", "", after)
    PAGE.write_text("\n".join([before + marker, *lines, rest]))


if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        rewrite(table)
