"""How many papers each researcher will write: their recent rate, shrunk toward the typical one.

A paper counts for less the older it is. The rate has a gamma prior, and the future count is negative
binomial. How fast the past fades, how strong the prior is and how rates grow and scatter are learned by
predicting the data's own last years from the years before them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers, years_of
from qsem.model.career_time import first_years

_YEARS_KEPT = 30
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


class PaperCounts(NamedTuple):
    """Each researcher's future number of papers. Its variance is mean + dispersion * mean²."""

    means: Floats
    dispersions: Floats


@dataclass(frozen=True)
class Output:
    """The recent years of some careers, as (researchers, years) from the oldest to the latest."""

    n_papers: Floats
    exposures: Floats  # the share of each year that is seen, and 0 before a career began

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
        from scipy.optimize import minimize

        shares = _seen_shares(careers, last_year)
        output = output_of(careers, last_year, shares)
        n_years = int(output.exposures.any(axis=0).sum())
        cut = _YEARS_KEPT - min(_YEARS_HELD_OUT, n_years // 2)
        has_begun = output.exposures[:, :cut].any(axis=1)
        earlier = Output(output.n_papers[has_begun, :cut], output.exposures[has_begun, :cut])
        n_later = output.n_papers[has_begun, cut:].sum(axis=1)
        later_years = output.exposures[has_begun, cut:].sum(axis=1)

        medians, deviations = np.array(list(_PRIORS.values())).T

        def rates_at(z: Floats) -> "PaperRates":
            tuned = dict(zip(_PRIORS, (medians * np.exp(deviations * z)).tolist(), strict=True))
            return cls(**tuned, typical_rate=1.0, seen_shares=shares)

        def loss(z: Floats) -> float:
            counts = rates_at(z)._typical_of(earlier).counts(earlier, later_years)
            return float(z @ z / 2 - _log_probabilities(counts, n_later).sum())

        z = np.zeros(len(_PRIORS))
        if later_years.any():
            z = minimize(loss, z, bounds=[(-7, 7)] * len(z), options={"ftol": 1e-10}).x
        return rates_at(z)._typical_of(output)

    def counts(self, output: Output, n_years: Floats | float) -> PaperCounts:
        """Return the numbers of papers in so many years after these."""
        n_papers, exposures = self._faded(output)
        shapes = n_papers + self.prior_years * self.typical_rate
        means = n_years * self.growth * output.activity * shapes / (exposures + self.prior_years)
        return PaperCounts(means, 1 / shapes + self.dispersion)

    def _typical_of(self, output: Output) -> "PaperRates":
        n_papers, exposures = self._faded(output)
        return replace(self, typical_rate=float((n_papers.sum() + 1e-6) / exposures.sum()))

    def _faded(self, output: Output) -> tuple[Floats, Floats]:
        weights = 0.5 ** (np.arange(output.n_papers.shape[1])[::-1] / self.memory)
        return output.n_papers @ weights, output.exposures @ weights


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


def output_of(careers: Careers, last_year: int, shares: tuple[float, ...]) -> Output:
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
    return Output(n_papers * weights[:, None], has_begun * all_shares)


def _log_probabilities(counts: PaperCounts, observed: Floats) -> Floats:
    """Return those of the negative binomial distribution, less a constant."""
    from scipy.special import gammaln, xlogy

    shapes = 1 / counts.dispersions
    odds = counts.means * counts.dispersions
    of_gammas = gammaln(observed + shapes) - gammaln(shapes)
    return of_gammas + xlogy(observed, odds) - (observed + shapes) * np.log1p(odds)
