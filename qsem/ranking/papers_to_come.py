"""The papers of a forecast's years: how many there will be, their impact, and the chance of a hit.

A researcher's rate is their recent one, shrunk toward the typical one.
A paper counts for less the older it is. The rate has a gamma prior, and the future count is negative
binomial. How fast the past fades, how strong the prior is and how rates grow and scatter are learned by
predicting the data's own last years from the years before them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, years_of
from qsem.engine.quadrature import normal_approximation
from qsem.errors import ModelError, listing, quote
from qsem.model.career_time import first_years
from qsem.ranking.model.families import Logarithms, Rounded
from qsem.ranking.model.posterior import UPPER, JointPosterior

MOST_YEARS = 50
_MOST_PAPERS = 100_000

Papers = float | pd.Series | Mapping[Any, float] | None

_YEARS_KEPT = 30
_FARTHEST = 7.0  # from a prior's median, in its deviations, even after a sudden jump in output
_YEARS_HELD_OUT = 5
_N_DOUBTFUL_YEARS = 2  # the last ones, which a download may cover only in part
_N_YEARS_COMPARED = 3
_MOST_PAPERS_A_DATED_ONE = 2  # past that, the undated ones are more likely from other years
_SILENT_YEARS = 6  # after so many without a paper, the typical rate counts half

# The tuned numbers have log-normal priors. These are their medians, and their logarithms' deviations.
_PRIORS = {
    "memory": (3.0, 1.0),
    "prior_years": (0.5, 1.0),
    "growth": (1.0, 0.1),
    "dispersion": (0.2, 1.0),
}

_N_POINTS = 20  # of each quadrature
_N_TABULATED = 400
_Z_OF_AN_INTERVAL = NormalDist().inv_cdf(UPPER)


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments `years` and `papers` of a forecast."""

    years: int = 5
    papers: Papers = None

    def __post_init__(self) -> None:
        is_whole = isinstance(self.years, Integral) and not isinstance(self.years, bool)
        if not is_whole or not 1 <= self.years <= MOST_YEARS:
            raise ModelError(
                f"years must be a whole number from 1 to {MOST_YEARS}, not {quote(self.years)}. It "
                "is the number of years after the data's last."
            )
        if self.papers is not None and not isinstance(self.papers, pd.Series | Mapping):
            _check_papers(self.papers, "papers")

    def papers_of(self, careers: Careers) -> Floats | None:
        """Return each researcher's number of papers, if that is given."""
        if self.papers is None:
            return None
        ids = careers.researchers.index
        if not isinstance(self.papers, pd.Series | Mapping):
            return np.full(len(ids), float(self.papers))

        by_id = {str(researcher).strip(): value for researcher, value in self.papers.items()}
        if len(by_id) < len(self.papers):
            raise ModelError("papers names a researcher twice. Give each one number.")
        lacking = [researcher for researcher in ids if str(researcher) not in by_id]
        if lacking:
            raise ModelError(
                f"papers has no number for {listing(lacking)}. Give one for each who is ranked, by "
                "their id, or one number for all."
            )
        for researcher in ids:
            _check_papers(by_id[str(researcher)], f"papers of {quote(researcher)}")
        return np.array([by_id[str(researcher)] for researcher in ids], dtype=float)


def _check_papers(value: object, subject: str) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) <= _MOST_PAPERS
    ):
        raise ModelError(
            f"{subject} must be a number from 0 to {_MOST_PAPERS:,}, not {quote(value)}."
        )


class PaperCounts(NamedTuple):
    """Each researcher's future number of papers. Its variance is mean + dispersion * mean²."""

    means: Floats
    dispersions: Floats


@dataclass(frozen=True)
class RecentPapers:
    """The recent years of some careers, as (researchers, years) from the oldest to the latest."""

    n_papers: Floats
    exposures: Floats  # the share of each year that is seen, and 0 before a career began
    _by_memory: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)

    def faded(self, memory: float) -> tuple[Floats, Floats]:
        """Return each researcher's papers and years, if they count half after so many years."""
        if memory not in self._by_memory:
            weights = 0.5 ** (np.arange(self.n_papers.shape[1])[::-1] / memory)
            self._by_memory[memory] = (self.n_papers @ weights, self.exposures @ weights)
        return self._by_memory[memory]

    @cached_property
    def activity(self) -> Floats:
        """The chance (researchers,) of being still at work. After a long silence it is low."""
        has_been_silent = np.cumsum(self.n_papers[:, ::-1], axis=1) == 0
        silences = (has_been_silent * self.exposures[:, ::-1]).sum(axis=1)
        return 0.5 ** ((silences / _SILENT_YEARS) ** 2)


@dataclass(frozen=True)
class PaperRates:
    """What the population says about numbers of papers."""

    memory: float  # the years after which a paper counts half
    prior_years: float  # for how many years of a career the typical rate counts
    growth: float  # the later rates, as a multiple of the recent ones
    dispersion: float  # the relative variance of a change of rate
    typical_rate: float  # in papers a year
    seen_shares: tuple[float, ...]  # of its last years

    @classmethod
    def of(cls, careers: Careers, last_year: int) -> "PaperRates":
        """Learn them from these careers."""
        shares = _seen_shares(careers, last_year)
        output = recent_papers(careers, last_year, shares)
        n_years = int(output.exposures.any(axis=0).sum())
        cut = _YEARS_KEPT - min(_YEARS_HELD_OUT, n_years // 2)
        has_begun = output.exposures[:, :cut].any(axis=1)
        earlier = RecentPapers(output.n_papers[has_begun, :cut], output.exposures[has_begun, :cut])
        n_later = output.n_papers[has_begun, cut:].sum(axis=1)
        later_years = output.exposures[has_begun, cut:].sum(axis=1)

        medians, deviations = np.array(list(_PRIORS.values())).T

        def rates_at(z: Floats) -> "PaperRates":
            tuned = dict(zip(_PRIORS, (medians * np.exp(deviations * z)).tolist(), strict=True))
            return cls(**tuned, typical_rate=1.0, seen_shares=shares)

        def log_density(z: Floats) -> float:
            counts = rates_at(z)._typical_of(earlier).counts(earlier, later_years)
            return float(_log_probabilities(counts, n_later).sum() - z @ z / 2)

        z: Floats = np.zeros(len(_PRIORS))
        if later_years.any():
            z, _ = normal_approximation(log_density, z)
        return rates_at(z.clip(-_FARTHEST, _FARTHEST))._typical_of(output)

    def counts(self, output: RecentPapers, n_years: Floats | float) -> PaperCounts:
        """Return the numbers of papers in so many years after these."""
        n_papers, exposures = output.faded(self.memory)
        shapes = n_papers + self.prior_years * self.typical_rate
        means = n_years * self.growth * output.activity * shapes / (exposures + self.prior_years)
        return PaperCounts(means, 1 / shapes + self.dispersion)

    def _typical_of(self, output: RecentPapers) -> "PaperRates":
        n_papers, exposures = output.faded(self.memory)
        return replace(self, typical_rate=float((n_papers.sum() + 1e-6) / exposures.sum()))


def _seen_shares(careers: Careers, last_year: int) -> tuple[float, ...]:
    """Return how complete the last years seem, by their papers against those of the years before."""
    ages = last_year - years_of(careers)
    n_years = _N_DOUBTFUL_YEARS + _N_YEARS_COMPARED
    totals = np.bincount(ages[(ages >= 0) & (ages < n_years)].astype(np.intp), minlength=n_years)[
        ::-1
    ]
    usual = totals[:_N_YEARS_COMPARED].mean()
    # A year counts as whole unless it falls clearly short.
    least = usual - 2 * np.sqrt(usual)
    return tuple(float(n / usual) if n < least else 1.0 for n in totals[_N_YEARS_COMPARED:])


def recent_papers(careers: Careers, last_year: int, shares: tuple[float, ...]) -> RecentPapers:
    """Count the papers by year. Someone's undated papers are spread over the years of their others."""
    n_researchers = len(careers.researchers)
    first_year = last_year - _YEARS_KEPT + 1
    columns = years_of(careers) - first_year
    n_dated = np.bincount(careers.owners, ~np.isnan(columns), n_researchers)
    weights = np.bincount(careers.owners, minlength=n_researchers) / np.maximum(n_dated, 1)
    weights = np.minimum(weights, _MOST_PAPERS_A_DATED_ONE)

    is_kept = (columns >= 0) & (columns < _YEARS_KEPT)
    cells = careers.owners[is_kept] * _YEARS_KEPT + columns[is_kept].astype(np.intp)
    n_papers = np.bincount(cells, minlength=n_researchers * _YEARS_KEPT).reshape(n_researchers, -1)
    has_begun = first_years(careers)[:, None] <= first_year + np.arange(_YEARS_KEPT)
    all_shares = np.append(np.ones(_YEARS_KEPT - len(shares)), shares)
    return RecentPapers(n_papers * weights[:, None], has_begun * all_shares)


def _log_probabilities(counts: PaperCounts, observed: Floats) -> Floats:
    """Return those of the negative binomial distribution, less a constant."""
    from scipy.special import gammaln, xlogy

    shapes = 1 / counts.dispersions
    odds = counts.means * counts.dispersions
    log_gammas = gammaln(observed + shapes) - gammaln(shapes)
    return log_gammas + xlogy(observed, odds) - (observed + shapes) * np.log1p(odds)


@dataclass(frozen=True, eq=False)
class Outlook:
    """What a forecast has besides a ranking of Q."""

    years: range
    columns: dict[str, Floats]
    notes: tuple[str, ...]

    @property
    def period(self) -> str:
        """The years in words."""
        return f"{self.years[0]} to {self.years[-1]}" if len(self.years) > 1 else str(self.years[0])


def outlook_columns(
    q: JointPosterior,
    paper_variance: float,
    family: Rounded | Logarithms,
    threshold: float,
    counts: PaperCounts,
    is_given: bool,
) -> dict[str, Floats]:
    """Return the forecast's further columns.

    A paper has the `paper_variance` around Q, and is a hit above the `threshold`. Numbers of papers
    that are given are taken as certain.
    """
    points, weights = np.polynomial.hermite_e.hermegauss(_N_POINTS)
    weights /= weights.sum()
    possible_q = q.mean[:, None] + q.deviation[:, None] * points
    no_hit = _chances_of_no_hit((threshold - possible_q) / paper_variance**0.5, counts, is_given)

    # What can be seen of an average paper is its ln(citations + 1), which is never below 0.
    tabulated = np.linspace(possible_q.min(), possible_q.max(), _N_TABULATED)
    moments = family.moments(tabulated, 0.0, paper_variance)
    means, variances = (np.interp(possible_q, tabulated, moment) for moment in moments)
    inverses = 1 / np.maximum(counts.means, 1) if is_given else _mean_inverses(counts)
    mean = np.where(counts.means > 0, means @ weights, np.nan)
    variance = ((means - mean[:, None]) ** 2 + variances * inverses[:, None]) @ weights
    margin = _Z_OF_AN_INTERVAL * np.sqrt(variance)
    return {
        "expected_papers": counts.means,
        "impact_lower": np.maximum(mean - margin, family.least_impact),
        "impact_upper": mean + margin,
        "p_hit": (1 - no_hit) @ weights,
    }


def _chances_of_no_hit(distances: Floats, counts: PaperCounts, is_given: bool) -> Floats:
    """`distances` (researchers, points) are from Q up to the threshold, in deviations of one paper."""
    from scipy.special import ndtr

    if is_given:
        return ndtr(distances) ** counts.means[:, None]
    return _generating_function(counts, ndtr(distances))


def _generating_function(counts: PaperCounts, bases: Floats) -> Floats:
    """Return the mean of base ** papers, for bases (researchers, points)."""
    odds = (counts.means * counts.dispersions)[:, None]
    return (1 + odds * (1 - bases)) ** (-1 / counts.dispersions[:, None])


def _mean_inverses(counts: PaperCounts) -> Floats:
    """Return the mean of 1 / papers, given that there is a paper.

    It is the integral of (G(s) - G(0)) / s from 0 to 1, where G is the generating function. With
    s = 1 - u ** 3, the points are dense near 1, where G of many papers rises.
    """
    points, widths = np.polynomial.legendre.leggauss(_N_POINTS)
    u = (points + 1) / 2
    bases = 1 - u**3
    chances_of_none = _generating_function(counts, np.zeros(1))
    integrands = (_generating_function(counts, bases) - chances_of_none) / bases * 3 * u**2
    return np.minimum(integrands @ widths / 2 / np.maximum(1 - chances_of_none[:, 0], 1e-300), 1)
