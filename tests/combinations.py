"""A model of any kind with any mix of features, and the same data in other arrangements."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import bayessurv as bsv

_HAZARDS = ["piecewise", "spline", "weibull", "gompertz", "exponential"]
_TIMES = ["weibull", "exponential", "lognormal", "loglogistic", "gamma", "gengamma"]
_CLOCKS = [
    {"timescale": timescale, "risk_set": risk_set}
    for timescale in ("counting", "gap", "total")
    for risk_set in ("unrestricted", "restricted", "semi_restricted")
    if (timescale, risk_set) != ("gap", "semi_restricted")
]


def _each(keyword, values):
    return [{keyword: value} for value in values]


_DISCRETE = (
    _each("link", ["cloglog", "logit", "probit", "loglog", "scobit"]),
    _each("baseline", ["interval", "smooth", "cubic", "spline"]),
    _each("censored_period", ["fraction", "survived"]),
)
BY_PERIOD = "`DiscreteHazard`, person-period rows"
# By the row of the manual's table: the builder, and lists from each of which one entry is drawn.
MODELS = {
    "`Cox`": (bsv.Cox, _each("baseline", _HAZARDS)),
    "`Cox`, partial": (bsv.Cox, [{"baseline": "partial"}], _each("ties", ["efron", "breslow"])),
    "`AFT`": (bsv.AFT, _each("family", _TIMES), _each("shape", ["~ 1", "~ 1", "~ z"])),
    "`AFT`, logistic": (bsv.AFT, [{"family": "logistic"}]),
    "`DiscreteHazard`": (bsv.DiscreteHazard, *_DISCRETE),
    "`CompetingRisks`": (
        bsv.CompetingRisks,
        _each("baseline", [*_HAZARDS, "partial"]),
        _each("dependence", ["independent", "correlated", "shared"]),
        _each("common_baseline", [False, False, True]),
    ),
    "`Cure`": (
        bsv.Cure,
        _each("latency", [*_TIMES, "piecewise", "spline"]),
        _each("kind", ["mixture", "promotion"]),
        _each("cure", ["~ 1", "~ x"]),
    ),
    "`Recurrent`": (bsv.Recurrent, _each("baseline", [*_HAZARDS, "partial"]), _CLOCKS),
    "`Selection`": (bsv.Selection, _each("family", _TIMES), [{"selection": "seen ~ u + x"}]),
    "`RareEvent`": (
        bsv.RareEvent,
        [{}, {"prevalence": 0.4}, {"prevalence": 0.4, "correction": "weighting"}],
    ),
    "`Count`": (
        bsv.Count,
        _each("family", ["poisson", "negbinomial"]),
        _each("zeros", [None, "inflated", "hurdle"]),
    ),
    BY_PERIOD: (bsv.DiscreteHazard, *_DISCRETE, _each("sampling_rate", [None, None, 0.6])),
}
LOG_TIME = "tve in log time"
# By the column of that table, where there is one.
TERMS = {
    "factor": "f",
    "interaction": "x:z",
    "`offset()`": "offset(o)",
    "`s()`": "s(v)",
    "`tve()`": "tve(r)",
    LOG_TIME: "tve(q, 'log')",
    "`strata()`": "strata(h)",
}
FRAILTIES = {
    r"`(1 \| g)`": "(1 | g)",
    r"`(1 + x \| g)`": "(1 + u | g)",
    "nested": "(1 | g/f)",
    "crossed": "(1 | g) + (1 | k)",
    "own": "(1 | own)",
}
PATHS = "Changing covariates"
INTERVAL, ENTRY, GAMMA, WEIGHTS = "`Interval`", "Late entry", "Gamma frailty", "weights"
SUBJECTS, CUTS = 72, np.array([0, 0.5, 1, 1.5, 2.5, 4, 6.5])


def _changed(rows, rng):
    changed = {name: rng.normal(size=len(rows)) for name in "vroq"}
    return rows.assign(z=rng.integers(0, 2, len(rows)), **changed)


@dataclass(frozen=True)
class Case:
    model: str
    features: frozenset
    options: dict = field(default_factory=dict)
    seed: int = 0

    @classmethod
    def plain(cls, model, *features):
        options = {k: v for choices in MODELS[model][1:] for k, v in choices[0].items()}
        return cls(model, frozenset(features), options)

    @classmethod
    def draw(cls, seed):
        """The models take turns, so that a short run has them all."""
        rng, model = np.random.default_rng(seed), list(MODELS)[seed % len(MODELS)]
        options = {k: v for choices in MODELS[model][1:] for k, v in rng.choice(choices).items()}
        names = *TERMS, INTERVAL, ENTRY, PATHS, WEIGHTS
        features = {name for name in names if rng.random() < 0.4}
        if rng.random() < 0.6:
            features |= {str(rng.choice(list(FRAILTIES))), *[GAMMA] * (rng.random() < 0.35)}
        if options.get("family") == "exponential":
            options.pop("shape", None)
        if options.get("baseline") == "partial":
            options.pop("common_baseline", None)
        return cls(model, frozenset(features), options, seed)

    def without(self, features):
        return replace(self, features=self.features - set(features))

    @property
    def builder(self):
        return MODELS[self.model][0]

    @property
    def is_timed(self):
        return self.builder not in (bsv.Count, bsv.RareEvent)

    def build(self, data, unit=1.0, *, weighted=True, cuts=CUTS):
        options = dict(self.options)
        if self.is_timed:
            options["id"] = "id"
        if self.model == BY_PERIOD:
            options["period"] = "period"
        elif self.builder is bsv.DiscreteHazard:
            options["cuts"] = cuts * unit
        if self.builder is bsv.Count:
            options["exposure"] = "stop"
        if GAMMA in self.features:
            options["frailty_family"] = "gamma"
        if weighted and WEIGHTS in self.features:
            options["weights"] = "w"
        return self.builder(self.formula(data), data, **options)

    def formula(self, data):
        event = "cause" if self.builder is bsv.CompetingRisks else "event"
        has_start = bool(data.start.any()) or self.builder is bsv.Recurrent
        left = f"Surv({'start, ' * has_start}stop, {event})"
        if INTERVAL in self.features:
            left = f"Interval(lower, upper{', entry=start' * has_start})"
        elif self.model == BY_PERIOD:
            left = "event"
        elif not self.is_timed and not has_start:
            left = "count" if self.builder is bsv.Count else "event"
        terms = [term for name, term in (TERMS | FRAILTIES).items() if name in self.features]
        return f"{left} ~ {' + '.join(['x', 'z', *terms])}"

    def data(self):
        """Person-period rows come with a row after each event, and may have been thinned."""
        if self.model != BY_PERIOD:
            return self.spells()
        rng, spells = np.random.default_rng(self.seed), self.without([PATHS]).spells()
        options = {"id": "id", "censored_period": self.options["censored_period"]}
        rows = bsv.person_period("Surv(start, stop, event)", spells, CUTS, **options)
        if PATHS in self.features:
            rows = _changed(rows, rng)
        rows = rows[
            (rows.event == 1) | (rng.random(len(rows)) < (self.options["sampling_rate"] or 1))
        ]
        after = rows[rows.event == 1].assign(period=lambda last: last.period + 1)
        return pd.concat([rows, after], ignore_index=True)

    def spells(self):
        rng, row = np.random.default_rng(self.seed), np.arange(SUBJECTS)
        start = (rng.uniform(0.1, 0.9, SUBJECTS) * (row % 3 == 0)).round(2) * (
            ENTRY in self.features
        )
        stop = (start + 0.1 + rng.weibull(1.3, SUBJECTS) * 1.5).clip(0, 5).round(1)
        event = rng.random(SUBJECTS) < 0.65
        data = pd.DataFrame({name: rng.normal(size=SUBJECTS) for name in "xuvroq"}).assign(
            start=start,
            stop=stop,
            event=event,
            cause=event * rng.integers(1, 3, SUBJECTS),
            count=event * rng.integers(1, 6, SUBJECTS),
            seen=rng.random(SUBJECTS) < 0.8,
            z=rng.integers(0, 2, SUBJECTS),
            f=rng.permutation(np.resize(list("abc"), SUBJECTS)),
            h=rng.choice(["p", "q"], SUBJECTS),
            g=row % 3,
            k=row % 5,
            id=row,
            own=row,
            # A weight of zero on a cluster's only subject would leave the cluster in the model.
            w=rng.integers(int(bool({"own", "nested"} & self.features)), 4, SUBJECTS),
            lower=np.where(event & (row % 5 == 0), np.nan, stop),
            upper=np.where(event, stop + 0.4 * (row % 2), np.nan),
        )
        for _ in range(2 * (self.builder is bsv.Recurrent)):
            last = data.groupby("id").tail(1).query("event")
            later = (last.stop + 0.1 + rng.exponential(size=len(last))).round(1)
            more = last.assign(start=last.stop, stop=later, event=rng.random(len(last)) < 0.6)
            data = pd.concat([data, more], ignore_index=True)
        if PATHS in self.features:
            data = _changed(self.split(data), rng)
        return data

    def split(self, data):
        """Some rows with a stretch of event-free time cut off into a row of its own.

        Splitting them all would hide a mean that is taken over rows, and not over subjects.
        """
        free = data.lower if INTERVAL in self.features else data.stop
        share = np.random.default_rng(self.seed).uniform(0.2, 0.8, len(data))
        cut = (data.start + share * (free - data.start)).where(share < 0.55)
        if self.builder is bsv.Selection:
            cut = cut.where(data.seen)
        early = data.assign(stop=cut, lower=cut, upper=np.nan, event=False, cause=0)[cut.notna()]
        return pd.concat([data.assign(start=cut.fillna(data.start)), early], ignore_index=True)

    def as_spells(self, periods):
        """The model of whole subjects that person-period rows stand for."""
        options = {k: v for k, v in self.options.items() if k != "sampling_rate"}
        whole = replace(self, model="`DiscreteHazard`", options=options)
        return whole.build(whole.data(), cuts=CUTS[: periods + 1])

    def repeated(self, data):
        rows = data.loc[data.index.repeat(data.w)]
        return rows.assign(id=rows.id + SUBJECTS * rows.groupby(level=0).cumcount().to_numpy())

    def in_other_units(self, data, unit):
        times = ["start", "stop", "lower", "upper", *["o"] * ("logistic" in self.model)]
        times += ["period"] * (self.model == BY_PERIOD)
        moved = {name: 2000 + 10 * data[name] for name in "xvrq"}
        return data.assign(**{name: data[name] * unit for name in times}, **moved)
