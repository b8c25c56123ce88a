"""Simulate careers from the Q model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.engine.within.cells import DriftDraws
from qsem.engine.within.count_families import dispersion
from qsem.errors import ModelError, quote
from qsem.model.specification import LOGNORMAL, check_family
from qsem.model.years import recency
from qsem.simulate.arguments import (
    Seed,
    check_count,
    check_number,
    check_total,
    generator,
    simulated_ids,
)
from qsem.simulate.events import Selection, check_event, draw_event_years

LAST_YEAR = 2020
TRUTH = ("true_q", "true_drift", "true_unit_q")  # the columns that no real data have
_LONGEST_RETIREMENT = 5  # years from a career's last paper to LAST_YEAR

# A career's span is its last year minus its first. All these spans are equally likely.
_SHORTEST_SPAN = 5
_LONGEST_SPAN = 40
_SPANS = np.arange(_SHORTEST_SPAN, _LONGEST_SPAN + 1)
_STANDARDIZED_SPANS = (_SPANS - _SPANS.mean()) / _SPANS.std()

_ACADEMIC_AGE = "academic_age"  # the covariate that is the span
_RESERVED_COLUMNS = (
    "researcher",
    "year",
    "citations",
    "impact",
    "n_papers",
    "log_n",
    "unit",
    "event_year",
    *TRUTH,
)
_SHAPE_OF_UNIT_SIZES = 2.0  # of a gamma distribution
_LARGEST_LOG_COUNT = 40  # so that a count fits a 64-bit integer
_NEGLIGIBLE_VARIANCE = 1e-12

# The grid of ln(papers) on which the effect of rounding is worked out.
_GRID_REACH = 8  # standard deviations to either side
_GRID_POINTS = 4000
_SMALLEST_SD = 1e-12


@dataclass(frozen=True)
class _CapacityDistribution:
    """The distribution of Q and N given the covariates, before N is rounded to whole papers."""

    mean_q: float
    mean_n: float
    var_q: float
    var_n: float
    correlation: float  # of the residuals
    covariate_names: list[str]
    slopes: Floats  # (covariates, 2) the standardized effects on Q and on N


def q_model(
    n_researchers: int,
    *,
    seed: Seed = None,
    mean_q: float = 2.3,
    mean_n: float = 3.0,
    var_q: float = 0.45,
    var_n: float = 0.45,
    correlation: float = 0.15,
    luck: float = 1.75,
    effects: Mapping[str, tuple[float, float]] | None = None,
    recency_loss: float = 0.0,
    var_drift: float = 0.0,
    half_life: float | None = None,
    career_curve: tuple[float, float] | None = None,
    n_units: int | None = None,
    unit_share: float | None = None,
    event: Selection | None = None,
    event_effect: float | None = None,
    event_share: float | None = None,
    continuous: bool = False,
    family: str = LOGNORMAL,
) -> pd.DataFrame:
    """Simulate careers in which a paper's impact is its researcher's Q plus luck.

    Impact is ln(citations + 1), and N is ln(number of papers). Q and N are bivariate normal, except
    that N is rounded to whole papers. `mean_n`, `var_n` and the effects on N hold before that
    rounding, and the other values hold after it. Careers span 5 to 40 years, and end between 2015
    and 2020.

    Parameters
    ----------
    n_researchers : int
        The number of researchers.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same careers.
    mean_q : float, default 2.3
        The mean of Q.
    mean_n : float, default 3.0
        The mean of N. The default gives a typical career about 20 papers.
    var_q : float, default 0.45
        The total variance of Q, including the part that covariates explain.
    var_n : float, default 0.45
        The total variance of N, including the part that covariates explain.
    correlation : float, default 0.15
        The correlation of Q and N. With `effects`, it is the correlation of their residuals.
    luck : float, default 1.75
        The variance of luck.
    effects : mapping of str to (float, float), optional
        The name of each covariate, with its standardized effects on Q and on N. The covariate
        ``academic_age`` is the span of a career's years, although a career of one paper does not
        show that span. Any other covariate is standard normal.
    recency_loss : float, default 0.0
        The impact that the papers of 2020 lack, as when citations are counted to date. The loss
        fades to 0 for papers that are ten years older.
    var_drift : float, default 0.0
        The variance of a part of Q that drifts over the years. It adds to `var_q`, which is then
        that of the lasting part.
    half_life : float, optional
        The years after which half of a drift is left. By default they are 6.
    career_curve : (float, float), optional
        The b1 and b2 of the curve b1 * t + b2 * t**2 that is added to impact, where t is the years
        since the first paper. With (0.04, -0.001), careers peak after 20 years.
    n_units : int, optional
        The number of units, such as departments. They differ in size, so some may stay empty.
    unit_share : float, optional
        The share of the variance of Q that a unit's members have in common, of what N and the
        covariates leave. By default it is 0.3.
    event : {"lottery", "merit"}, optional
        How the recipients of an event such as a grant are chosen. Everyone applies in a random year
        of their career. On merit, it goes to the highest mean impact in the five years up to then.
    event_effect : float, optional
        What the event adds to the impact of later years' papers. By default it is 0, and with 0.2
        their citations + 1 are 1.22 times as many.
    event_share : float, optional
        The share of the applicants who are chosen. By default it is 0.3.
    continuous : bool, default False
        Whether to give the exact ``impact`` in place of ``citations``. Use it to test whether a fit
        recovers the true values, since whole counts from 0 up shift the estimates.
    family : {"lognormal", "poisson", "negative_binomial"}, default "lognormal"
        The distribution of citations. The two count families draw counts whose log rate is Q plus
        luck.

    Returns
    -------
    pandas.DataFrame
        One row for each paper, with the columns ``researcher``, ``year``, ``citations`` or
        ``impact``, one column for each covariate, and ``true_q``. With drift, ``true_drift`` is
        what that adds to the lasting Q in the paper's year. With units, ``unit`` names them, and
        ``true_unit_q`` is the mean Q of each one's population. With an event, ``event_year`` is
        its year, and empty for those who were passed over.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(200, seed=1)
    >>> list(papers.columns)
    ['researcher', 'year', 'citations', 'true_q']
    >>> papers["researcher"].nunique()
    200

    Let longer careers have a lower Q and more papers, and keep the exact impact.

    >>> effects = {"academic_age": (-0.15, 0.46)}
    >>> papers = qsem.simulate.q_model(200, seed=1, effects=effects, continuous=True)
    >>> list(papers.columns)
    ['researcher', 'year', 'impact', 'academic_age', 'true_q']
    """
    check_count("n_researchers", n_researchers)
    check_number("mean_q", mean_q, -10, 10)
    check_number("mean_n", mean_n, 0, 15)
    check_number("var_q", var_q, 0, 10)
    check_number("var_n", var_n, 0, 10)
    check_number("luck", luck, 0, 10)
    check_number("correlation", correlation, -1, 1)
    check_number("recency_loss", recency_loss, 0, 10)
    check_number("var_drift", var_drift, 0, 10)
    if half_life is not None and var_drift == 0:
        raise ModelError("half_life is that of drift. Give var_drift (--var-drift) too.")
    half_life = 6.0 if half_life is None else half_life
    check_number("half_life", half_life, 0.01, 1000)
    if career_curve is not None:
        _check_pair("career_curve", career_curve, "as in (0.04, -0.001)")
    if n_units is not None:
        check_count("n_units", n_units)
    elif unit_share is not None:
        raise ModelError("unit_share is that of units. Give n_units (--n-units) too.")
    unit_share = 0.3 if unit_share is None else unit_share
    check_number("unit_share", unit_share, 0, 1)
    check_event(event, event_effect, event_share)
    check_family(family)
    if continuous and family != LOGNORMAL:
        raise ModelError(f"family={family!r} gives counts, so it cannot be continuous.")
    check_total(n_researchers * math.exp(mean_n + var_n / 2))
    if effects is None:
        effects = {}
    slopes = _checked_slopes(effects)
    names = list(effects)
    distribution = _CapacityDistribution(mean_q, mean_n, var_q, var_n, correlation, names, slopes)
    random = generator(seed)

    spans = random.integers(_SHORTEST_SPAN, _LONGEST_SPAN + 1, n_researchers)
    covariates = random.standard_normal((n_researchers, len(names)))
    if _ACADEMIC_AGE in names:
        covariates[:, names.index(_ACADEMIC_AGE)] = _STANDARDIZED_SPANS[spans - _SHORTEST_SPAN]
    expected_q, deviation, own_part, n_papers = _draw_q_and_papers(distribution, covariates, random)
    person_columns: dict[str, Any] = {}
    if n_units is not None:
        sizes = random.gamma(_SHAPE_OF_UNIT_SIZES, size=n_units)
        units = random.choice(n_units, n_researchers, p=sizes / sizes.sum())
        shared_part = math.sqrt(unit_share) * random.standard_normal(n_units)[units]
        own_part = shared_part + math.sqrt(1 - unit_share) * own_part
        person_columns["unit"] = simulated_ids(units, n_units, "unit")
        person_columns["true_unit_q"] = mean_q + deviation * shared_part
    true_q = expected_q + deviation * own_part

    owners = np.repeat(np.arange(n_researchers), n_papers)
    years = _draw_years(owners, spans, random)
    impact = true_q[owners] + draw_luck(family, luck, len(owners), random)
    if career_curve is not None:
        times = years - years[np.cumsum(n_papers) - n_papers][owners]
        impact += career_curve[0] * times + career_curve[1] * times**2
    truth = {"true_q": true_q[owners]}
    if var_drift > 0:
        draws = DriftDraws(owners, years.astype(float), persistence=0.5 ** (1 / half_life))
        truth["true_drift"] = math.sqrt(var_drift) * draws.draw(random)
        impact += truth["true_drift"]
    if event is not None:
        seen = impact if continuous else np.log1p(whole_counts(impact))
        event_years = draw_event_years(owners, years, seen, event, random, event_share)
        impact += (event_effect or 0.0) * (years > event_years[owners])
        person_columns["event_year"] = event_years
    impact -= recency_loss * recency(years.astype(float), LAST_YEAR)

    columns: dict[str, Any] = {"researcher": simulated_ids(owners, n_researchers), "year": years}
    if continuous:
        columns["impact"] = impact
    elif family == LOGNORMAL:
        columns["citations"] = whole_counts(impact)
    else:
        columns["citations"] = draw_counts(impact, random)
    for name, standardized in zip(names, covariates.T, strict=True):
        values = spans if name == _ACADEMIC_AGE else standardized
        columns[name] = values[owners]
    columns |= {name: values[owners] for name, values in person_columns.items()}
    return pd.DataFrame(columns | truth)


def draw_luck(family: str, luck: float, size: int, random: np.random.Generator) -> Floats:
    """Draw luck of shape (size,), whose variance is `luck`.

    It is normal, except in the negative binomial family, where it is the logarithm of a gamma
    variable with mean 1.
    """
    if family != "negative_binomial":
        return math.sqrt(luck) * random.standard_normal(size)
    scale = dispersion(luck)[0]
    multipliers = random.gamma(1 / scale, scale, size)
    return np.log(np.maximum(multipliers, 1e-300))  # a draw can underflow to 0


def draw_counts(log_rate: Floats, random: np.random.Generator) -> Ints:
    """Draw Poisson counts, in the shape of `log_rate`."""
    return random.poisson(np.exp(np.minimum(log_rate, _LARGEST_LOG_COUNT)))


def whole_counts(impact: Floats) -> Ints:
    """Return the whole citation counts, from 0 up, that are nearest to exp(impact) - 1."""
    citations = np.expm1(np.clip(impact, 0, _LARGEST_LOG_COUNT))
    return np.round(citations).astype(np.int64)


def _check_pair(name: str, pair: tuple[float, float], meaning: str) -> None:
    """Refuse an argument that is not two numbers from -1 to 1."""
    if np.asarray(pair, dtype=object).shape != (2,):
        raise ModelError(f"{name} must be two numbers, {meaning}, not {quote(pair)}.")
    for value in pair:
        check_number(f"Each number in {name}", value, -1, 1)


def _checked_slopes(effects: Mapping[str, tuple[float, float]]) -> Floats:
    """Check the effects, and return them with shape (covariates, 2): on Q and on N."""
    is_mapping = isinstance(effects, Mapping)
    if not is_mapping or not all(isinstance(name, str) and name for name in effects):
        raise ModelError(
            "effects must give each covariate's name its effects on Q and on N, as in "
            f"{{'academic_age': (-0.15, 0.46)}}, not {quote(effects)}."
        )
    for name, pair in effects.items():
        if name in _RESERVED_COLUMNS:
            raise ModelError(
                f"{quote(name)} is a column of the simulated table. Rename the effect."
            )
        _check_pair(f"effects[{quote(name)}]", pair, "on Q and on N")
    slopes = np.array(list(effects.values()), dtype=float).reshape(-1, 2)
    explained_shares = (slopes**2).sum(axis=0)
    if (explained_shares > 1).any():
        raise ModelError("The squares of the effects on Q, and on N, must add up to at most 1.")
    return slopes


def true_moments(
    mean_n: float,
    var_q: float,
    var_n: float,
    correlation: float,
    effects: Mapping[str, tuple[float, float]],
) -> dict[str, float]:
    """Return what these arguments of `q_model` give once papers are whole, by the names of a fit.

    They are the moments that involve N, and the standardized effects, as in "Q ~ age".
    """
    slopes = _checked_slopes(effects)
    distribution = _CapacityDistribution(
        0.0, mean_n, var_q, var_n, correlation, list(effects), slopes
    )
    rounded_mean, slopes_of_n, residual_sd_n = _regression_of_rounded_n(distribution)
    on_q = slopes[:, 0] if var_q else np.full(len(slopes), np.nan)
    truth = {f"Q ~ {name}": float(slope) for name, slope in zip(effects, on_q, strict=True)}
    sd_n = math.hypot(*slopes_of_n, residual_sd_n)
    if sd_n == 0:
        return truth

    residual_part = correlation * math.sqrt(1 - slopes[:, 0] @ slopes[:, 0]) * residual_sd_n
    r_qn = float(slopes[:, 0] @ slopes_of_n + residual_part) / sd_n
    moments = {"mean_n": rounded_mean, "var_n": sd_n**2, "cov_qn": r_qn * math.sqrt(var_q) * sd_n}
    moments["r_qn"] = r_qn if var_q else math.nan
    on_n = {f"N ~ {name}": slope / sd_n for name, slope in zip(effects, slopes_of_n, strict=True)}
    return moments | truth | on_n


def _draw_q_and_papers(
    distribution: _CapacityDistribution, covariates: Floats, random: np.random.Generator
) -> tuple[Floats, float, Floats, Ints]:
    """Draw each researcher's Q and number of papers.

    `covariates` is standardized, and has shape (researchers, covariates). Return Q in three parts:
    what N and the covariates predict, the deviation of the rest, and that rest, standardized.
    """
    n_researchers = len(covariates)
    means = np.array([distribution.mean_q, distribution.mean_n])
    total_sds = np.sqrt([distribution.var_q, distribution.var_n])
    expected_q, expected_n = (means + covariates @ distribution.slopes * total_sds).T
    explained_shares = (distribution.slopes**2).sum(axis=0)
    residual_sd_q, residual_sd_n = total_sds * np.sqrt(1 - explained_shares)

    n_papers = _whole_papers(expected_n + residual_sd_n * random.standard_normal(n_researchers))
    check_total(n_papers.sum())

    # Q follows the whole number of papers, so that its regression on log_n is exactly linear.
    standardized_residual_q = random.standard_normal(n_researchers)
    intercept, slopes, rounded_sd_n = _regression_of_rounded_n(distribution)
    if rounded_sd_n > 0:
        correlation = distribution.correlation
        residual_n = np.log(n_papers) - intercept - covariates @ slopes
        expected_q = expected_q + residual_sd_q * correlation * residual_n / rounded_sd_n
        residual_sd_q *= math.sqrt(1 - correlation**2)
    return expected_q, residual_sd_q, standardized_residual_q, n_papers.astype(int)


def _regression_of_rounded_n(distribution: _CapacityDistribution) -> tuple[float, Floats, float]:
    """Return the population's regression of the rounded N on the standardized covariates.

    The result is the intercept, the slopes of shape (covariates,), and the residual SD.
    """
    from scipy.special import ndtr

    effects_on_n = distribution.slopes[:, 1]
    sd_n = math.sqrt(distribution.var_n)

    # Academic age is not normal, so N is a mixture of normals, with one for each age.
    is_age = np.array([name == _ACADEMIC_AGE for name in distribution.covariate_names], dtype=bool)
    ages = _STANDARDIZED_SPANS if is_age.any() else np.zeros(1)
    age_effect = float(effects_on_n[is_age].sum())
    centres = distribution.mean_n + sd_n * age_effect * ages
    sd = max(math.sqrt(distribution.var_n * (1 - age_effect**2)), _SMALLEST_SD)

    # The sizes of careers include every small number, and skip only those that hardly differ.
    reach = _GRID_REACH * sd
    grid = np.linspace(centres.min() - reach, centres.max() + reach, _GRID_POINTS)
    sizes = np.unique(_whole_papers(np.concatenate([grid, centres])))
    log_sizes = np.log(sizes)

    # A draw rounds to the next size where it passes the midpoint between two sizes.
    midpoints = (sizes[:-1] + sizes[1:]) / 2
    thresholds = (np.log(midpoints) - centres[:, None]) / sd  # (ages, sizes - 1)
    chances = np.diff(ndtr(thresholds), prepend=0, append=1)  # (ages, sizes)
    means_by_age = chances @ log_sizes
    mean = float(means_by_age.mean())

    # By Stein's lemma the slope on a normal covariate follows from the mean derivative of the
    # rounding: each step times the density at it.
    densities = np.exp(-(thresholds**2) / 2).mean(axis=0) / (sd * math.sqrt(2 * math.pi))
    slopes = densities @ np.diff(log_sizes) * sd_n * effects_on_n
    slopes[is_age] = np.mean(ages * means_by_age)
    residual_variance = chances.mean(axis=0) @ (log_sizes - mean) ** 2 - slopes @ slopes
    if residual_variance <= _NEGLIGIBLE_VARIANCE:
        return mean, slopes, 0.0
    return mean, slopes, math.sqrt(residual_variance)


def _whole_papers(log_n: Floats) -> Floats:
    """Return the nearest whole numbers of papers, from 1 up, in the shape of `log_n`."""
    return np.maximum(np.round(np.exp(log_n)), 1)


def _draw_years(owners: Ints, spans: Ints, random: np.random.Generator) -> Ints:
    """Draw each paper's year, evenly over its career. A career's first and last year get a paper.

    `owners` is sorted and has shape (papers,), like the result. `spans` has shape (researchers,).
    Each researcher's years come in order.
    """
    last_years = LAST_YEAR - random.integers(0, _LONGEST_RETIREMENT + 1, len(spans))
    first_years = last_years - spans
    career_years = random.integers(0, spans[owners] + 1)

    # One sort of a combined key orders the years within every career.
    stride = _LONGEST_SPAN + 1
    career_years = np.sort(owners * stride + career_years) % stride

    n_papers = np.bincount(owners)
    ends = np.cumsum(n_papers)
    career_years[ends - 1] = spans
    career_years[ends - n_papers] = 0
    return first_years[owners] + career_years
