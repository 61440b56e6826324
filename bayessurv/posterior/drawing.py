"""Which plot suits an estimate. This imports matplotlib, so import it only to draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayessurv.data.outcome import times as read_times
from bayessurv.data.periods import Periods
from bayessurv.plots.bands import MOST_BANDS, Bands, plot_bands
from bayessurv.plots.intervals import MOST_NAMED, Intervals, plot_intervals
from bayessurv.plots.risk_table import plot_risk_table
from bayessurv.plots.style import add_note, literal, sentence
from bayessurv.posterior.risk_sets import RiskSets
from bayessurv.posterior.state import Posterior

if TYPE_CHECKING:
    from bayessurv.posterior.estimate import Estimate

type AtRisk = bool | Sequence[float] | np.ndarray

_MOST_TICKS = 12


def draw_estimate(estimate: "Estimate", ax: Axes | None, ci_prob: float, at_risk: AtRisk) -> Axes:
    has_curves = estimate.axis is not None and estimate.axis.nunique() > 1
    risk_times = None
    if not isinstance(at_risk, bool | np.bool_):
        risk_times = read_times(pd.Series(np.atleast_1d(at_risk), name="at_risk"))
    risk_sets = _risk_sets(estimate, has_curves) if risk_times is not None or at_risk else None
    bands, shown = bands_of(estimate, ci_prob), f"mean and {100 * ci_prob:g}% interval"
    if has_curves:
        ax = _draw_curves(estimate, bands, ax)
        shown = shown if len(bands.labels) <= MOST_BANDS else f"means of {len(estimate):,} rows"
    elif estimate.name == "cluster effect":
        ax = _draw_clusters(estimate, bands, ax)
    else:
        ax = _draw_rows(estimate, bands, ax)
    if np.isinf(bands.mean).any():
        shown += "; infinite means left out"
    if risk_sets is not None:
        _draw_risk_table(risk_sets, risk_times, bands, ax)
    add_note(ax, note(estimate.posterior, shown, estimate.frailty))
    return ax


def note(posterior: Posterior | None, shown: str, frailty: str | None = None) -> str:
    """What a reader must know, since a figure travels without its fit."""
    source = posterior.source.capitalize() if posterior else "Posterior"
    text = f"{source} {shown}" + (f"; frailty: {frailty}" if frailty else "")
    return f"{text}\nNOT CONVERGED: see fit.warning" if posterior and posterior.warning else text


def bands_of(estimate: "Estimate", ci_prob: float) -> Bands:
    """One for each row, or for each cause within each row."""
    table = estimate.summary(ci_prob)
    if "extrapolated" not in table:
        table["extrapolated"] = False
    axis = np.zeros(1) if estimate.axis is None else estimate.axis.to_numpy()
    times, order = np.unique(axis, return_index=True)
    mean, lower, upper, beyond = (
        table[name]
        .to_numpy()
        .reshape(len(estimate), len(axis), -1)
        .mT.reshape(-1, len(axis))[:, order]
        for name in ("mean", "lower", "upper", "extrapolated")
    )
    labels = [str(label) for label in estimate.rows.index]
    if estimate.reference is not None:
        labels[estimate.reference] += " (reference)"
    if estimate.causes is None:
        return Bands(labels, times, mean, lower, upper, beyond, _scale(estimate.rows))
    rows = [f"{label}, " for label in labels] if len(labels) > 1 else [""]
    labels = [f"{row}cause {cause}" for row in rows for cause in estimate.causes]
    return Bands(labels, times, mean, lower, upper, beyond)


def _scale(scenarios: pd.DataFrame) -> tuple[str, np.ndarray] | None:
    """The one number that varies, if it takes enough values for their order to matter."""
    varied = [column for _, column in scenarios.items() if column.nunique() > 1]
    if len(varied) == 1 and varied[0].dtype.kind in "iuf" and varied[0].nunique() > 2:
        return str(varied[0].name), varied[0].to_numpy(float)
    return None


def _draw_curves(estimate: "Estimate", bands: Bands, ax: Axes | None) -> Axes:
    periods = estimate.posterior.spec.layout.periods if estimate.posterior else None
    xlabel, points = str(getattr(estimate.axis, "name", "")), False
    if estimate.name.startswith("quantile"):
        xlabel = "Share who have had the event"
    if _is_over_time(estimate):
        xlabel = "Time ahead" if estimate.clock == "ahead" else "Time"
        points = _is_discrete(periods, bands.times)
    ylabel, null = sentence(estimate.name), estimate.null
    ylim: tuple[float, float | None] | None = None
    if estimate.name == "survival":
        ylim = -0.02, 1.02
    elif null is None and not (bands.lower < 0).any():
        ylim = 0, None
    if ax is not None and ax.get_yscale() != "linear":  # it may have no place for zero
        ylim = None
    ax = plot_bands(bands, xlabel, ylabel, ax, null=null, points=points, ylim=ylim)
    if points:
        ax.set_xticks(_spaced(bands.times))
    return ax


def _is_over_time(estimate: "Estimate") -> bool:
    return estimate.axis is not None and estimate.axis.name == "time"


def _is_discrete(periods: Periods | None, times: np.ndarray) -> bool:
    """A grid that is finer than the periods comes from `constant_hazard`, and is a curve."""
    return periods is not None and np.diff(times).min() > 0.999 * np.diff(periods.edges).min()


def _spaced(times: np.ndarray) -> list[float]:
    """As many of the times as have room for a label."""
    ticks = [times[0]]
    for time in times:
        if time - ticks[-1] >= np.ptp(times) / _MOST_TICKS:
            ticks.append(time)
    return ticks


def _draw_rows(estimate: "Estimate", bands: Bands, ax: Axes | None) -> Axes:
    xlabel = sentence(estimate.name)
    if estimate.axis is not None:
        ahead = " ahead" if estimate.clock == "ahead" and _is_over_time(estimate) else ""
        xlabel += f" at {estimate.axis.name} {bands.times[0]:g}{ahead}"
    elif estimate.clock == "ahead":
        xlabel += " (time ahead)"
    rows, is_crowd = np.arange(len(bands.labels)), len(bands.labels) > MOST_NAMED
    block = _block(bands, _ranked(bands, rows) if is_crowd else rows)
    ax = plot_intervals([block], xlabel, ax, null=estimate.null)
    if is_crowd:
        ax.set_ylabel(f"{len(rows):,} rows, in order of their means")
    return ax


def _draw_clusters(estimate: "Estimate", bands: Bands, ax: Axes | None) -> Axes:
    terms = estimate.rows.reset_index(drop=True).groupby(["group", "effect"], sort=False)
    blocks = []
    for (group, effect), term in terms:
        name = group if effect == "Intercept" else f"{effect} | {group}"
        rows = _ranked(bands, term.index.to_numpy())
        blocks.append(_block(bands, rows, f"{name} ({len(rows):,} clusters)"))
    xlabel = "Cluster effect on the linear predictor"
    ax = plot_intervals(blocks, xlabel, ax, null=0, most_named=MOST_NAMED // min(len(blocks), 2))
    if len(blocks) == 1:
        ax.set_ylabel(literal(blocks[0].name))
    return ax


def _ranked(bands: Bands, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-bands.mean[rows, 0], kind="stable")]


def _block(bands: Bands, rows: np.ndarray, name: str = "") -> Intervals:
    mean, lower, upper, beyond = (
        array[rows, 0] for array in (bands.mean, bands.lower, bands.upper, bands.extrapolated)
    )
    return Intervals([bands.labels[row] for row in rows], mean, lower, upper, beyond, name)


def _risk_sets(estimate: "Estimate", has_curves: bool) -> RiskSets:
    if not (has_curves and _is_over_time(estimate) and estimate.posterior):
        raise ValueError("at_risk= goes under a curve over time. Ask for two or more times.")
    if estimate.clock == "ahead":
        raise ValueError('at_risk= counts on the data\'s own clock, so it needs clock="origin".')
    if not (estimate.posterior.spec.layout.form.ends_at_event or "count" in estimate.name):
        raise ValueError(
            "With repeated events, at_risk= counts those followed, under expected_count()."
        )
    return RiskSets.of(estimate.posterior.sample("at_risk="), estimate.rows)


def _draw_risk_table(sets: RiskSets, times: np.ndarray | None, bands: Bands, ax: Axes) -> None:
    left, right = sorted(ax.get_xlim())
    if times is None:
        ticks = np.asarray(ax.get_xticks(), float)
        times = ticks[(ticks >= max(left, 0)) & (ticks <= right)]
    earlier, labels = len(ax.texts), list(sets.members)
    plot_risk_table(times, sets.at(times), labels, ax)
    # A line of the table takes a curve's colour only if it counts that curve's group.
    own = zip(labels, bands.colours, strict=True) if len(labels) == len(bands.labels) else ()
    plain = ax.xaxis.label.get_color()
    palette = {
        literal(x): colour for x, colour in (dict.fromkeys(labels, plain) | dict(own)).items()
    }
    for text in ax.texts[earlier:]:
        text.set_color(palette.get(text.get_text(), plain))
