"""From papers to what each career says about its Q, which is all that a posterior needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.engine.regression import shrinkage
from qsem.engine.within.drift import DriftPapers
from qsem.engine.within.papers import CovariateMatrix, PaperRows
from qsem.ranking.model.adjustments import Adjustments, baselines_of
from qsem.ranking.model.effects import columns_of
from qsem.ranking.model.families import (
    ExactCounts,
    Family,
    Guesses,
    NormalPapers,
    log_multiples_for,
)
from qsem.ranking.model.papers import CountedPapers, Sharing

_LARGEST_CHANGE = 3.0  # far from the estimates, the counts ask for far too long a step in luck
_NO_SQUARES = 1e-9
_MOST_STEPS = 100
_LONGEST_STEP = 1.0
_SHORTEST_STEP = 1e-3  # Newton's method then errs by about its square


class Parameters(NamedTuple):
    """One value of the parameters, around which the papers are taken to be normal."""

    family: Family
    coefficients: Floats  # the mean of Q, and then the effects on ln m
    luck: float
    ratio: float  # the variance of Q / luck


class LuckCount(NamedTuple):
    """How much the papers say about luck."""

    n_papers: float  # the sum of their weights
    # A value lies farther from Q than its count shows luck to be. This is by how much, in squares.
    inflation: float = 1.0
    n_prior_papers: float = 0.0


@dataclass(frozen=True, eq=False)
class AdjustedPapers:
    """Papers with the columns from which their multiples m follow."""

    counted: CountedPapers
    adjustments: Adjustments
    shares: Floats  # (papers,) how much of a paper each counts as

    @cached_property
    def are_whole(self) -> bool:
        """Whether each counts as one paper."""
        return bool((self.shares == 1).all())

    @property
    def covariates(self) -> CovariateMatrix | None:
        """The columns of all effects. A fit, its ranking and its forecast have the same."""
        known = self.counted.columns_by_effects
        effects = self.adjustments.effects
        if effects not in known:
            known[effects] = columns_of(effects, self.counted)
        return known[effects]

    def effects(self, coefficients: Floats) -> Floats:
        """Return what the effects among these coefficients add to each paper's ln m."""
        if self.covariates is None:
            return np.zeros(len(self.counted.rows))
        return self.covariates.times(coefficients[1:])

    def log_multiples(self, parameters: Parameters) -> Floats:
        """Return each paper's ln m."""
        log_multiples = self.effects(parameters.coefficients)
        mean = self.adjustments.mean_baseline
        if mean is not None and not isinstance(parameters.family, ExactCounts):
            variance = parameters.luck * (1 + parameters.ratio)
            log_multiples += log_multiples_for(parameters.family, self._baselines, mean, variance)
        return log_multiples

    def observer(self, parameters: Parameters) -> Callable[[Guesses], "Observed"]:
        """Return the function that gives the normal observations for some guesses of Q."""
        log_multiples = self.log_multiples(parameters)
        observe = parameters.family.observer(self.counted.citations, log_multiples, parameters.luck)
        return lambda guesses: Observed(self, parameters, guesses, observe(guesses))

    @cached_property
    def _baselines(self) -> Floats:
        assert self.adjustments.mean_baseline is not None
        return baselines_of(self.counted, self.adjustments.mean_baseline)


@dataclass(frozen=True, eq=False)
class Observed:
    """The papers as weighted normal observations, near some parameters and guesses of their Q."""

    papers: AdjustedPapers
    parameters: Parameters
    guesses: Guesses
    normal: NormalPapers

    @cached_property
    def weights(self) -> Floats:
        """The papers' weights, in which those of large teams count as a share of one."""
        if self.papers.are_whole:
            return self.normal.weights
        return self.normal.weights * self.papers.shares

    @cached_property
    def adjusted_rows(self) -> PaperRows:
        """The values alone, as observations of Q."""
        return self._rows(self.normal.values, None)

    @property
    def rows(self) -> PaperRows:
        """The values with their effects put back, so that those can be estimated again."""
        effects = self.papers.effects(self.parameters.coefficients)
        return self._rows(self.normal.values + effects, self.papers.covariates)

    @property
    def drifting(self) -> DriftPapers:
        """The `rows` in their years."""
        return self._in_years(self.rows)

    @property
    def adjusted_drifting(self) -> DriftPapers:
        """The `adjusted_rows` in their years."""
        return self._in_years(self.adjusted_rows)

    @cached_property
    def luck_count(self) -> LuckCount:
        """How much these papers say about luck."""
        values, weights, luck_scores = self.normal
        shares = self.papers.shares
        n_papers = float(self.weights.sum())
        squares = self.weights * (values - self.guesses.paper_means) ** 2 / self.parameters.luck
        total = float(squares.sum()) + _NO_SQUARES
        # The new luck will be this many times the old, before the estimates of Q are allowed for.
        if luck_scores is None:
            change = squares @ weights / n_papers
        else:  # Fisher's scoring, in which those estimates have been allowed for already
            change = 1 + shares @ luck_scores / (shares @ luck_scores**2 + 1)
            change *= total / (total + self.weights @ self.guesses.paper_variances)
        change = np.clip(change, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        inflation = float(total / (change * n_papers))
        return LuckCount(n_papers, inflation, self.parameters.family.n_prior_papers)

    @cached_property
    def sharing(self) -> Sharing | None:
        """The correlations between co-authors, if there are any."""
        teams = self.papers.counted.teams
        return None if teams is None else teams.sharing(self.weights)

    def with_shares(self, shares: Floats) -> "Observed":
        """Return the same observations, of papers that count as these shares of one."""
        if np.array_equal(shares, self.papers.shares):
            return self
        return replace(self, papers=replace(self.papers, shares=shares))

    def constant_q(self) -> Guesses:
        """Return the posterior of each researcher's Q, as far as these observations go."""
        rows = self.adjusted_rows
        mean = self.parameters.coefficients[0]
        shares, variances = shrinkage(rows.counts, self.parameters.ratio)
        means = mean + shares * (rows.outcome_means[:, 0] - mean)
        return Guesses(means, variances, rows.owners)

    def _in_years(self, rows: PaperRows) -> DriftPapers:
        counted = self.papers.counted
        return DriftPapers.in_cells(rows, counted.cells, counted.is_dated)

    def _rows(self, values: Floats, covariates: CovariateMatrix | None) -> PaperRows:
        counted = self.papers.counted
        size = counted.n_researchers
        return PaperRows.of(counted.owners, size, values[:, None], covariates, self.weights)


def settled(
    papers: AdjustedPapers,
    parameters: Parameters,
    better_guesses: Callable[[Observed], Guesses],
    start: Guesses | None = None,
) -> Observed:
    """Return the observations at everyone's most probable Q, which Newton's method finds.

    Any `start` must have the groups of the better guesses.
    """
    observe = papers.observer(parameters)
    guesses = start
    if guesses is None:
        # All papers begin in one group, whose mean then stands for that of each better group.
        one_group = np.zeros(len(papers.counted.rows), dtype=np.intp)
        guesses = Guesses(parameters.coefficients[:1], np.zeros(1), one_group)
    for _ in range(_MOST_STEPS):
        better = better_guesses(observe(guesses))
        steps = (better.means - guesses.means).clip(-_LONGEST_STEP, _LONGEST_STEP)
        guesses = better._replace(means=guesses.means + steps)
        if np.abs(steps).max(initial=0) < _SHORTEST_STEP:
            break
    return observe(guesses)
