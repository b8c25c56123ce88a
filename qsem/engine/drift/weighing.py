"""How drift weighs a career's papers, which is generalized least squares.

Given the ratio and the persistence, a career reduces to what it does under a constant Q: a mean,
which measures the lasting Q with some error, and a scatter around that mean. Each is the plain one
plus a correction from the cells. Variances are in units of luck.

A paper without a year is as if from a random year of its author's. It has the mean drift of their
dated papers, and the rest of its drift adds to its luck, so that it has a smaller weight.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from qsem.arrays import Floats
from qsem.engine.drift.chain import Chain
from qsem.engine.drift.papers import DriftPapers, Residuals

_ENTRIES_AT_ONCE = 2_000_000


class WeighedResiduals(NamedTuple):
    """One column's means and scatter, with the terms that its derivatives use again."""

    means: Floats  # (researchers,)
    squares: Floats  # (researchers,)
    sums: Floats  # (cells,) of the deviations from the weighed mean of the dated papers
    solved: Floats  # (cells,) inv(P) @ sums; times the ratio, it is the estimate of the drift


class Weighing:
    """The weights of some papers at one ratio and persistence. Arrays go by researcher."""

    def __init__(
        self,
        papers: DriftPapers,
        ratio: float,
        persistence: float,
        correlation: float | None = None,
    ) -> None:
        """`correlation` is the mean one of the drift of two papers of one researcher.

        It weighs the papers without a year. By default it is that of these careers.
        """
        cells = papers.cells
        self.papers = papers
        self.ratio = ratio
        self.persistence = persistence
        self.chain = Chain(cells, ratio, persistence)
        self.solved_counts = self.chain.solve(cells.counts)

        # Where there are no papers, 1 stands in for their number. It then cancels.
        self.has_dated = cells.n_papers > 0
        self._n_dated = np.where(self.has_dated, cells.n_papers, 1.0)
        self.dated_weights = self._n_dated - ratio * cells.totals(cells.counts * self.solved_counts)

        self.correlation = Polynomial(
            papers.cells.lag_shares if correlation is None else [correlation]
        )
        mean_correlation = self.correlation(persistence)
        self.undated_weight = 1 / (1 + ratio * (1 - mean_correlation))  # of one paper
        totals = cells.n_papers + self.undated_weight * papers.undated.counts
        self.totals = np.where(totals > 0, totals, 1.0)
        self.undated_shares = self.undated_weight * papers.undated.counts / self.totals

        of_drift = 1 / self.dated_weights - 1 / self._n_dated
        of_drift = np.where(self.has_dated, of_drift, ratio * mean_correlation * (totals > 0))
        self.errors = 1 / self.totals + of_drift  # the variances of the means
        self.weights = (totals > 0) / self.errors

    @property
    def log_determinants(self) -> Floats:
        """The log-determinant of the covariance matrix of each career's papers, given Q."""
        factors = self.errors * self.totals * self.dated_weights / self._n_dated
        of_undated = self.papers.undated.counts * np.log(self.undated_weight)
        return self.chain.log_determinants + np.log(factors) - of_undated

    @cached_property
    def gains(self) -> Floats:
        """What each paper's deviation adds to its author's mean, by cell."""
        return -self.ratio * self.solved_counts / self.papers.cells.spread(self.dated_weights)

    @cached_property
    def means(self) -> Floats:
        """The weighed means (researchers, 1 + x) of all columns."""
        return self._dated_means + self.undated_shares[:, None] * self.papers.differences

    def scatter(self) -> Floats:
        """Return the weighed scatter (1 + x, 1 + x) of all columns around those means."""
        papers = self.papers
        of_dated, of_undated = papers.scatters
        n_dated = papers.cells.n_papers
        scatter = of_dated + self.undated_weight * of_undated
        scatter += _products(papers.differences, n_dated * self.undated_shares)
        scatter += _products(papers.dated_means, n_dated)
        scatter -= _products(self._dated_means, self.dated_weights)
        return scatter - self.ratio * self._solved_products()

    def of_residuals(self, residuals: Residuals) -> WeighedResiduals:
        """Return the means and each researcher's scatter, for one column."""
        cells = self.papers.cells
        solved = self.chain.solve(residuals.cell_sums)
        shifts = -self.ratio * cells.totals(cells.counts * solved) / self.dated_weights
        differences = residuals.undated_means - residuals.dated_means
        means = residuals.dated_means + shifts + self.undated_shares * differences

        squares = residuals.dated_squares + self.undated_weight * residuals.undated_squares
        squares += cells.n_papers * self.undated_shares * differences**2
        squares -= self.ratio * cells.totals(residuals.cell_sums * solved)
        squares -= self.dated_weights * shifts**2

        cell_shifts = cells.spread(shifts)
        sums = residuals.cell_sums - cell_shifts * cells.counts
        return WeighedResiduals(means, squares, sums, solved - cell_shifts * self.solved_counts)

    @cached_property
    def _dated_means(self) -> Floats:
        papers = self.papers
        return papers.dated_means + papers.cells.contrasts(self.gains, papers.cell_sums)

    def _solved_products(self) -> Floats:
        """Return sums' inv(P) sums. The solutions are dense, so only some are held at a time."""
        sums = self.papers.cell_sums.tocsc()
        n_cells, n_columns = sums.shape
        step = max(_ENTRIES_AT_ONCE // n_cells, 1)
        blocks = []
        for first in range(0, n_columns, step):
            solved = self.chain.solve(sums[:, first : first + step].toarray())
            blocks.append(sums.T @ solved)
        return np.hstack(blocks)


def _products(rows: Floats, weights: Floats) -> Floats:
    weighted = rows * np.sqrt(weights)[:, None]
    return weighted.T @ weighted
