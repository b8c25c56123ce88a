"""A Monte Carlo study of how well the Q model is estimated."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.dataset import Dataset
from qsem.data.reader import read
from qsem.errors import ConvergenceError, ModelError
from qsem.estimation.dependence import ALLOWING_FOR_DEPENDENCE
from qsem.model.builder import build, prepared
from qsem.model.events import AFTER_EVENT
from qsem.model.specification import LOGNORMAL, specification_of
from qsem.progress import progress_bar
from qsem.results.analysis import Analysis, analyse
from qsem.results.tables import parameter_table, standardized_table
from qsem.simulate.arguments import Seed, check_count, generator
from qsem.simulate.events import Selection
from qsem.simulate.q import q_model, true_moments

Condition = dict[str, Any]  # one design of the study, as the arguments of `q_model`
Measures = dict[str, float]  # what is recorded of one sample, by name

_MEAN_Q = 2.3
_DRIFT_OF_REAL_CAREERS = 0.4
_LEVEL = 0.05
_EVENT_EFFECT = f"impact ~ {AFTER_EVENT}"
_Q_SCORES = "q_scores"  # the row for the researchers' scores
_MEASURES_OF_A_CONDITION = (
    "failure_rate",
    "boundary_rate",
    "reliability",
    "reliability_from_papers",
)


def study(
    n_researchers: int | Iterable[int] = 200,
    var_n: float | Iterable[float] = 0.45,
    *,
    replications: int = 1000,
    seed: Seed = None,
    mean_n: float = 3.0,
    var_q: float = 0.45,
    correlation: float = 0.15,
    luck: float = 1.75,
    effects: Mapping[str, tuple[float, float]] | None = None,
    var_drift: float | None = None,
    half_life: float | None = None,
    event: Selection | None = None,
    event_effect: float | None = None,
    event_share: float | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Simulate and fit many samples, to find the estimates' bias and coverage, and the power.

    Each pair of a sample size and a variance of N is one design. A sample that gives no interval
    counts as not covering. With ``var_q=0``, r(Q, N) has no true value, so its figures are NaN.

    Parameters
    ----------
    n_researchers : int or list of int, default 200
        The sample sizes.
    var_n : float or list of float, default 0.45
        The variances of N, which is ln(number of papers).
    replications : int, default 1000
        The number of samples for each design.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same table.
    mean_n : float, default 3.0
        The mean of N.
    var_q : float, default 0.45
        The variance of Q.
    correlation : float, default 0.15
        The correlation of Q and N.
    luck : float, default 1.75
        The variance of luck.
    effects, event, event_effect, event_share, half_life : optional
        As for `q_model`. Each sample is then fitted with those covariates, or with that event.
    var_drift : float, optional
        The variance of drift, with which the samples are then fitted. By default it is 0, but with
        an event 0.4, since real careers drift and that costs much of the power.
    progress : bool, default True
        Whether to show a progress bar. It appears only on a terminal.

    Returns
    -------
    pandas.DataFrame
        One row for each parameter in each design, with its ``truth``, ``bias``, ``rmse`` and the
        ``coverage`` of its 95% interval. The row ``q_scores`` is for the researchers' scores. Each
        row also has its design's ``failure_rate``, ``boundary_rate`` and mean reliabilities.
        Columns that end in ``_mcse`` hold Monte Carlo standard errors. Covariates add rows such
        as ``Q ~ age``, which are standardized, and an event adds ``impact ~ after_event``. Their
        ``power`` is the share of the samples in which p is below .05.

    Examples
    --------
    >>> import qsem
    >>> table = qsem.simulate.study([30, 60], replications=5, seed=1)
    >>> table["n_researchers"].unique().tolist()
    [30, 60]
    >>> list(table.columns[:5])
    ['n_researchers', 'var_n', 'parameter', 'truth', 'bias']
    """
    check_count("replications", replications, lowest=2)
    if var_drift is None:
        var_drift = 0.0 if event is None else _DRIFT_OF_REAL_CAREERS
    shared = {
        "mean_q": _MEAN_Q,
        "mean_n": mean_n,
        "var_q": var_q,
        "correlation": correlation,
        "luck": luck,
        "effects": effects,
        "var_drift": var_drift,
        "half_life": half_life,
        "event": event,
        "event_effect": event_effect,
        "event_share": event_share,
    }
    conditions = [
        {"n_researchers": size, "var_n": variance, **shared}
        for size, variance in itertools.product(_as_list(n_researchers), _as_list(var_n))
    ]
    if not conditions:
        raise ModelError("Give at least one value for n_researchers and one for var_n.")
    # Try every condition first, so that a bad last one does not waste the others.
    for condition in conditions:
        check_count("n_researchers", condition["n_researchers"], lowest=2)
        q_model(**condition, seed=0)

    streams = generator(seed).spawn(len(conditions))
    truths = [_true_values(condition) for condition in conditions]
    samples: list[list[Measures]] = [[] for _ in conditions]
    runs: Iterable[int] = range(len(conditions) * replications)
    if progress:
        runs = progress_bar("Simulating", "fits", runs)
    for run in runs:
        place = run // replications
        papers = q_model(**conditions[place], seed=streams[place], continuous=True)
        samples[place].append(_measure(papers, conditions[place], truths[place]))
    return pd.concat(map(_summarise, conditions, truths, samples), ignore_index=True)


def _as_list(values: object) -> list[Any]:
    return list(values) if isinstance(values, Iterable) else [values]


def _true_values(condition: Condition) -> dict[str, float]:
    """Return the true value of each parameter. Whole papers move the mean and variance of N."""
    var_q = condition["var_q"]
    luck = condition["luck"]
    var_drift = condition["var_drift"]
    effects = condition["effects"] or {}
    moments = true_moments(
        condition["mean_n"], var_q, condition["var_n"], condition["correlation"], effects
    )
    truth = {"mean_q": _MEAN_Q, "var_q": var_q, **moments, "luck": luck}
    truth["luck_share"] = luck / (luck + var_q + var_drift) if luck else 0.0
    if var_drift:
        truth["var_drift"] = var_drift
    if condition["event"] is not None:
        del truth["mean_q"]  # the fit's is that of the average paper, after the event or not
        truth[_EVENT_EFFECT] = condition["event_effect"] or 0.0
    return truth


def _fit(papers: pd.DataFrame, condition: Condition) -> Analysis:
    """Fit a sample with what it was simulated with, and an event as `qsem.fit` does by default."""
    has_event = condition["event"] is not None
    specification = specification_of(
        syntax=None,
        covariates=tuple(condition["effects"] or ()),
        paper_covariates=(),
        year_effects="auto" if has_event else False,
        group=None,
        family=LOGNORMAL,
        drift=None if has_event else condition["var_drift"] > 0,
        career_curve=None,
        unit=None,
        event="event_year" if has_event else None,
    )
    years = ["year"] if specification.drift else []
    dataset = Dataset.of(read(papers[["researcher", "impact", *years, *specification.names()]]))
    dataset = prepared(dataset, specification)
    return analyse(build(dataset, specification), dataset, ALLOWING_FOR_DEPENDENCE)


def _measure(papers: pd.DataFrame, condition: Condition, truth: dict[str, float]) -> Measures:
    """Fit one sample, and compare its estimates and scores with the truth."""
    try:
        analysis = _fit(papers, condition)
    except (ModelError, ConvergenceError):  # such as a sample in which everyone has one paper
        return {"failure_rate": 1.0}

    reliability = analysis.reliabilities[0]
    measures = {
        "failure_rate": 0.0,
        "boundary_rate": float(analysis.estimates.solution.at_boundary),
        "reliability": float(reliability.overall),
        "reliability_from_papers": float(reliability.from_papers),
    }
    for name, row in analysis.populations[0].to_dict("index").items():
        if name in truth and not math.isnan(truth[name]):
            measures |= _accuracy(name, row, truth[name])

    if any(map(_is_effect, truth)):
        measures |= _effect_measures(analysis, truth)
    if _EVENT_EFFECT in truth:
        return measures

    scores = analysis.scores()
    last_papers = scores["n_papers"].cumsum() - 1
    true_q = papers["true_q"].to_numpy()[last_papers]
    return measures | _accuracy(_Q_SCORES, scores.rename(columns={"q": "est"}), true_q)


def _is_effect(name: str) -> bool:
    return " ~ " in name


def _effect_measures(analysis: Analysis, truth: dict[str, float]) -> Measures:
    """Return each effect's accuracy, and whether it is found. Those of covariates are standardized."""
    raw_rows = parameter_table(analysis.estimates).to_dict("records")
    standardized_rows = standardized_table(analysis.estimates).to_dict("records")
    measures: Measures = {}
    for raw, standardized in zip(raw_rows, standardized_rows, strict=True):
        name = f"{raw['lhs']} {raw['op']} {raw['rhs']}"
        if name in truth:
            row = raw if name == _EVENT_EFFECT else standardized
            measures |= _accuracy(name, row, truth[name])
            measures[f"{name} found"] = float(raw["pvalue"] < _LEVEL)
    return measures


def _accuracy(name: str, rows: Any, truth: Floats | float) -> Measures:
    """Return the mean error, the mean squared error, and the share of intervals that cover.

    `rows` has est, ci_lower and ci_upper: a number each for a parameter, and a column each for the
    scores.
    """
    error = rows["est"] - truth
    is_covered = (rows["ci_lower"] <= truth) & (truth <= rows["ci_upper"])
    return {
        f"{name} error": float(np.mean(error)),
        f"{name} squared error": float(np.mean(error**2)),
        f"{name} covered": float(np.mean(is_covered)),
    }


def _summarise(
    condition: Condition, truth: dict[str, float], measures: list[Measures]
) -> pd.DataFrame:
    """Return the rows of one condition: one for each parameter, and one for the scores.

    Samples that lack a measure are left out of its mean, but one without an interval does not cover.
    """
    absent = pd.Series(math.nan, range(len(measures)))
    samples: dict[Any, Any] = defaultdict(absent.copy)
    samples.update(pd.DataFrame(measures).items())
    rows = []
    scores = {} if _EVENT_EFFECT in truth else {_Q_SCORES: math.nan}
    for name, true_value in (truth | scores).items():
        squared_errors = samples[f"{name} squared error"]
        rmse = math.sqrt(squared_errors.mean())
        is_covered = samples[f"{name} covered"]
        if name == _Q_SCORES or not math.isnan(true_value):
            is_covered = is_covered.fillna(0.0)
        row = {
            "n_researchers": condition["n_researchers"],
            "var_n": condition["var_n"],
            "parameter": name,
            "truth": true_value,
            **_mean("bias", samples[f"{name} error"]),
            "rmse": rmse,
            "rmse_mcse": squared_errors.sem() / (2 * rmse) if rmse else 0.0,  # by the delta method
            **_mean("coverage", is_covered),
        }
        if any(map(_is_effect, truth)):
            is_found = samples[f"{name} found"]
            row |= _mean("power", is_found.fillna(0.0) if _is_effect(name) else is_found)
        for measure in _MEASURES_OF_A_CONDITION:
            row |= _mean(measure, samples[measure])
        rows.append(row)
    return pd.DataFrame(rows)


def _mean(name: str, values: "pd.Series[float]") -> dict[str, Any]:
    """Return a mean over the samples and its Monte Carlo standard error, by their columns' names."""
    return {name: values.mean(), f"{name}_mcse": values.sem()}
