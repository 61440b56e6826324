"""How models and fits look in a notebook.

Text takes the page's own colour and backgrounds are translucent, which suits light and dark themes.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from bayessurv.posterior.specification import Specification

if TYPE_CHECKING:
    from bayessurv.posterior.fit import Fit

_WARNING = (
    "margin:0.6em 0;padding:0.6em 0.9em;max-width:60em;white-space:pre-wrap;"
    "border-left:5px solid #D55E00;background:rgba(213,94,0,0.16)"
)
_FORMATS = {"ess_bulk": ",.0f", "ess_tail": ",.0f", "r_hat": ".3f"}


def model_html(spec: Specification, priors: Sequence[tuple[str, str]]) -> str:
    lines = [spec.counts, *spec.hazard.describe()]
    return _page(spec, lines, [_table(["Parameter", "Prior"], priors, "left")])


def fit_html(fit: "Fit") -> str:
    posterior = fit._posterior
    spec, (chains, draws) = posterior.spec, posterior.sizes
    source = posterior.source
    lines = [spec.counts, f"{chains} x {draws:,} draws from the {source}; 95% intervals"]
    tables = [fit.summary(), *([fit.frailty_summary()] if spec.frailties else [])]
    parts = [_numbers(table) for table in tables if len(table)]
    parts[:0] = (f'<div role="note" style="{_WARNING}">{escape(c)}</div>' for c in fit.cautions)
    if fit.warning:
        text = f"<strong>Not converged.</strong> {escape(fit.warning)}"
        parts.insert(0, f'<div role="alert" style="{_WARNING}">{text}</div>')
    return _page(spec, lines, parts)


def _page(spec: Specification, lines: Iterable[str], parts: Iterable[str]) -> str:
    head = f"<div><strong>{escape(spec.title)}</strong>: <code>{escape(spec.formula)}</code></div>"
    facts = (f'<div style="opacity:0.8">{escape(line)}</div>' for line in lines)
    # These classes keep MathJax from reading the text between two dollar signs as mathematics.
    return "\n".join(
        ['<div class="tex2jax_ignore mathjax_ignore">', head, *facts, *parts, "</div>"]
    )


def _numbers(table: pd.DataFrame) -> str:
    rows = (
        [str(label), *(_number(value, str(column)) for column, value in row.items())]
        for label, row in table.iterrows()
    )
    return _table(["", *table.columns], rows, "right")


def _number(value: float, column: str) -> str:
    usual = ",.0f" if 1e3 <= abs(value) < 1e9 else "#.4g"
    return "" if pd.isna(value) else format(value, _FORMATS.get(column, usual))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    def line(texts: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{align if column else "left"}">{escape(text)}</{tag}>'
            for column, text in enumerate(texts)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join(line(row, "td") for row in rows)
    return (
        '<table style="margin:0.6em 0;font-variant-numeric:tabular-nums">\n'
        f"<thead>{line(header, 'th')}</thead>\n<tbody>\n{body}\n</tbody></table>"
    )
