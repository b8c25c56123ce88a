"""Q that drifts: how it weighs a career's papers, and what they say of it.

A paper's impact is Q + D(year) + covariates @ slopes + luck. The drift D is a stationary
Ornstein-Uhlenbeck process. It has the variance `ratio * luck`, and its values of two years have the
correlation `persistence ** gap`.

Given the ratio and the persistence, a career reduces to what it does under a constant Q: a mean,
which measures the lasting Q with some error, and a scatter around that mean. Each is the plain one
plus a correction from the cells. Variances are in units of luck.

A paper without a year is as if from a random year of its author's. It has the mean drift of their
dated papers, and the rest of its drift adds to its luck, so that it has a smaller weight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.regression import shrinkage
from qsem.engine.within.cells import Cells, Chain, Step, in_steps
from qsem.engine.within.evidence import Evidence
from qsem.engine.within.papers import PaperRows
from qsem.grouping import Owners

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class DriftPapers:
    """The papers of one outcome. Their columns are impact and then the x covariates."""

    cells: Cells
    dated: PaperRows
    undated: PaperRows
    is_dated: Flags  # (papers,)

    @classmethod
    def of(cls, papers: PaperRows, years: Floats, every_year: bool = False) -> "DriftPapers":
        """Split papers by whether their year is known. `every_year` is as for `Cells.of`."""
        is_dated = ~np.isnan(years)
        whole_years = years[is_dated].astype(np.intp)
        cells = Cells.of(papers.owners[is_dated], whole_years, len(papers.counts), every_year)
        return cls.in_cells(papers, cells, is_dated)

    @classmethod
    def in_cells(cls, papers: PaperRows, cells: Cells, is_dated: Flags) -> "DriftPapers":
        """Take papers whose cells are known already, though their values and weights may be new."""
        dated = papers if is_dated.all() else papers.only(is_dated)
        if dated.weights is not None:
            cells = cells.with_weights(dated.weights)
        return cls(cells, dated, papers.only(~is_dated), is_dated)

    @property
    def can_show_drift(self) -> bool:
        """Whether there are three lags, which two variances and a persistence need."""
        return int(np.count_nonzero(self.cells.lag_shares)) >= 3

    @cached_property
    def cell_sums(self) -> "csr_array":
        """The sums (cells, 1 + x) of the columns."""
        from scipy.sparse import csr_array, hstack

        blocks = [csr_array(self.impact_sums[:, None])]
        if self.dated.covariates is not None:
            cells = self.cells
            covariates = self.dated.covariates
            blocks.append(covariates.sparse_sums(cells.paper_cells, len(cells), self.dated.weights))
        return csr_array(hstack(blocks, format="csr"))

    @cached_property
    def steps(self) -> list[Step]:
        """The same sums, for a pass along all careers at once."""
        return in_steps(self.cells, self.cell_sums)

    @cached_property
    def dated_means(self) -> Floats:
        """The means (researchers, 1 + x) of the dated papers."""
        return np.hstack([self.dated.outcome_means, self.dated.covariate_means])

    @cached_property
    def with_undated(self) -> Ints:
        """The researchers who have a paper without a year."""
        return np.flatnonzero(self.undated.counts)

    @cached_property
    def differences(self) -> Floats:
        """The undated papers' means less the dated ones', with a row for each of `with_undated`."""
        people = self.with_undated
        means = (self.undated.outcome_means[people], self.undated.covariate_means[people])
        return np.hstack(means) - self.dated_means[people]

    @cached_property
    def impact(self) -> "Residuals":
        """Impact itself, for papers whose effects have been taken out."""
        return Residuals(self, np.zeros(0))

    @cached_property
    def impact_sums(self) -> Floats:
        """The sums (cells,) of impact."""
        return self.cells.sums(self.dated.weighted(self.dated.outcomes[:, 0]))


class Residuals:
    """Impact less the effects of some slopes (x,). Means and squares are (researchers,)."""

    def __init__(self, papers: DriftPapers, slopes: Floats) -> None:
        self._slopes = slopes
        self._rows = (papers.dated, papers.undated)
        self.column_weights = np.append(1.0, -slopes)
        self.dated_means = papers.dated_means @ self.column_weights
        # These are the undated means less the dated ones.
        self.differences = np.zeros(len(self.dated_means))
        self.differences[papers.with_undated] = papers.differences @ self.column_weights
        sums = papers.cell_sums @ self.column_weights if len(slopes) else papers.impact_sums
        # These are the sums (cells,) of the deviations from the dated means.
        self.cell_sums = sums - papers.cells.counts * papers.cells.spread(self.dated_means)

    @property
    def dated_total(self) -> float:
        """The sum of the `dated_squares`, which takes no pass over the papers."""
        return float(self.column_weights @ self._rows[0].scatter @ self.column_weights)

    @property
    def dated_squares(self) -> Floats:
        """The squares of the dated papers around their means. No drift changes these."""
        return self._squares_of(self._rows[0])

    @cached_property
    def undated_squares(self) -> Floats:
        """The squares of the undated papers around their own means."""
        return self._squares_of(self._rows[1])

    @cached_property
    def products(self) -> list[Floats]:
        """The same deviations' products (researchers, x) with the covariates."""
        return [rows.covariate_products(self._of(rows)) for rows in self._rows]

    def _squares_of(self, rows: PaperRows) -> Floats:
        return Owners(rows.owners, len(rows.counts)).sums(rows.weighted(self._of(rows) ** 2))

    def _of(self, rows: PaperRows) -> Floats:
        return rows.residuals(self._slopes[None])[:, 0]


class WeighedResiduals(NamedTuple):
    """One column's means, with the terms that its scatter and its derivatives use again."""

    residuals: Residuals
    means: Floats  # (researchers,)
    shifts: Floats  # (researchers,) of the dated papers' means by the weighing
    solved: Floats  # (cells,) from the sums around the plain means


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
        lost_to_drift = ratio * cells.weighted_totals(cells.counts, self.solved_counts)
        self.dated_weights = self._n_dated - lost_to_drift

        self.correlation = Polynomial(
            papers.cells.lag_shares if correlation is None else [correlation]
        )
        mean_correlation = self.correlation(persistence)
        self.undated_weight = 1 / (1 + ratio * (1 - mean_correlation))  # of one paper
        totals = cells.n_papers + self.undated_weight * papers.undated.counts
        self.totals = np.where(totals > 0, totals, 1.0)
        self.undated_shares = self.undated_weight * papers.undated.counts / self.totals

        drift_errors = 1 / self.dated_weights - 1 / self._n_dated
        drift_errors = np.where(
            self.has_dated, drift_errors, ratio * mean_correlation * (totals > 0)
        )
        self.errors = 1 / self.totals + drift_errors  # the variances of the means
        self.weights = (totals > 0) / self.errors

    @property
    def log_determinants(self) -> Floats:
        """The log-determinant of the covariance matrix of each career's papers, given Q."""
        factors = self.errors * self.totals * self.dated_weights / self._n_dated
        undated_terms = self.papers.undated.counts * np.log(self.undated_weight)
        return self.chain.log_determinants + np.log(factors) - undated_terms

    @cached_property
    def gains(self) -> Floats:
        """What each paper's deviation adds to its author's mean, by cell."""
        return -self.ratio * self.solved_counts / self.papers.cells.spread(self.dated_weights)

    @property
    def means(self) -> Floats:
        """The weighed means (researchers, 1 + x) of all columns."""
        people = self.papers.with_undated
        means = self._dated_means.copy()
        means[people] += self.undated_shares[people, None] * self.papers.differences
        return means

    def evidence(self, has_scatter: bool = True) -> Evidence:
        """Return what the papers say about the lasting Q, in units of luck."""
        rows = self.papers.dated
        if rows.covariates is None:  # one column needs no matrices
            weighed = self.weigh(self.papers.impact)
            squares = rows.scatter + self.added_squares(weighed).sum()
            return rows.weighed_evidence(self.weights, weighed.means[:, None], squares)
        scatter = self.scatter() if has_scatter else np.zeros((0, 0))
        return rows.weighed_evidence(self.weights, self.means, scatter)

    def scatter(self) -> Floats:
        """Return the weighed scatter (1 + x, 1 + x) of all columns around those means."""
        papers = self.papers
        n_dated = papers.cells.n_papers
        between_both = (n_dated * self.undated_shares)[papers.with_undated]
        scatter = self._plain_scatter + _products(papers.differences, between_both)
        scatter += _products(papers.dated_means, n_dated)
        scatter -= _products(self._dated_means, self.dated_weights)
        return scatter - self.ratio * self.chain.products(papers.steps, len(scatter))

    def weigh(self, residuals: Residuals) -> WeighedResiduals:
        """Return each researcher's mean of one column."""
        cells = self.papers.cells
        solved = self.chain.solve(residuals.cell_sums)
        shifts = -self.ratio * cells.weighted_totals(cells.counts, solved) / self.dated_weights
        means = residuals.dated_means + shifts + self.undated_shares * residuals.differences
        return WeighedResiduals(residuals, means, shifts, solved)

    def drifts(self, weighed: WeighedResiduals, pulls: Floats) -> Floats:
        """Return the estimate of the drift in each cell.

        The `pulls` (researchers,) are the means' departures from Q's estimate, times their weights.
        """
        shifts = self.papers.cells.spread(weighed.shifts - pulls / self.dated_weights)
        return self.ratio * (weighed.solved - shifts * self.solved_counts)

    def added_squares(self, weighed: WeighedResiduals) -> Floats:
        """Return each researcher's scatter of that column, less the residuals' `dated_squares`."""
        cells = self.papers.cells
        residuals = weighed.residuals
        between_both = cells.n_papers * self.undated_shares * residuals.differences**2
        of_drift = self.ratio * cells.weighted_totals(residuals.cell_sums, weighed.solved)
        of_drift += self.dated_weights * weighed.shifts**2
        return self.undated_weight * residuals.undated_squares + between_both - of_drift

    def slope_gradients(self, weighed: WeighedResiduals, pulls: Floats) -> Floats:
        """Return luck times each researcher's gradient by the slopes, (researchers, x).

        That is their weighed scatter of the residuals with the covariates, plus their weighed means of
        the covariates times the `pulls` (researchers,).
        """
        papers = self.papers
        of_differences, of_cells = self._factors(weighed, pulls)
        columns = pulls[:, None] * papers.dated_means
        columns[papers.with_undated] += of_differences[:, None] * papers.differences
        columns += papers.cells.contrasts(of_cells, papers.cell_sums)
        dated, undated = weighed.residuals.products
        return columns[:, 1:] + dated + self.undated_weight * undated

    def slope_gradient(self, weighed: WeighedResiduals, pulls: Floats) -> Floats:
        """Return the sum (x,) of those, which takes no pass over the papers."""
        papers = self.papers
        of_differences, of_cells = self._factors(weighed, pulls)
        columns = self._plain_scatter @ weighed.residuals.column_weights
        columns += pulls @ papers.dated_means + of_differences @ papers.differences
        return (columns + papers.cells.centred(of_cells) @ papers.cell_sums)[1:]

    def _factors(self, weighed: WeighedResiduals, pulls: Floats) -> tuple[Floats, Floats]:
        """Return what the papers' `differences` and `cell_sums` count in those gradients."""
        cells = self.papers.cells
        of_differences = self.undated_shares * (
            pulls + cells.n_papers * weighed.residuals.differences
        )
        return of_differences[self.papers.with_undated], -self.drifts(weighed, pulls)

    @property
    def _plain_scatter(self) -> Floats:
        """The scatter of the dated and of the undated papers, each around their own plain means."""
        return self.papers.dated.scatter + self.undated_weight * self.papers.undated.scatter

    @cached_property
    def _dated_means(self) -> Floats:
        papers = self.papers
        means = papers.cells.contrasts(self.gains, papers.cell_sums)
        means += papers.dated_means
        return means


def _products(rows: Floats, weights: Floats) -> Floats:
    weighted = rows * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


class PredictedDrift(NamedTuple):
    """The first step in predicting some drifts, with a row for each.

    Drift is known in two steps. The deviations of a researcher's papers from their mean give an
    estimate, whatever Q is. The mean itself then measures Q, with an error that covaries with that of
    the estimate. Variances are in units of luck.
    """

    estimates: Floats  # (rows, 1 + x) as if each column were impact
    variances: Floats  # (rows,) of their errors
    covariances: Floats  # (rows,) of those errors with that of the researcher's mean
    prior_variances: Floats | float  # without any paper
    new_variances: Floats | float = 0.0  # the part that arises after the last paper


class Future(NamedTuple):
    """The correlations of each researcher's mean drift over some later years."""

    with_last: Floats  # (researchers,) with the drift of their last cell
    with_itself: Floats  # (researchers,) the mean over all pairs of those years

    @classmethod
    def for_years(cls, weighing: Weighing, years: range) -> "Future":
        """Return that of the same years for everyone."""
        cells = weighing.papers.cells
        persistence = weighing.persistence
        waits = years.start - cells.years[cells.lasts]
        with_last = persistence**waits * np.mean(persistence ** np.arange(len(years)))
        with_itself = np.full(len(waits), mean_correlation(persistence, len(years)))
        return cls(with_last * weighing.has_dated, with_itself)

    @classmethod
    def for_papers(cls, weighing: Weighing, later: Cells) -> "Future":
        """Return that of the years of some later papers, of which everyone must have one."""
        cells = weighing.papers.cells
        waits = later.years - cells.years[cells.lasts][later.owners]
        shares = later.counts / later.spread(later.n_papers)
        correlated = Chain(later, 0.0, weighing.persistence).solve(shares)
        with_last = later.totals(shares * weighing.persistence**waits)
        return cls(with_last, later.totals(shares * correlated))


def mean_correlation(persistence: float, n_years: int) -> float:
    """Return the mean correlation of drift over all pairs of so many successive years."""
    steps = np.arange(n_years)
    return float(np.mean(persistence ** np.abs(steps[:, None] - steps)))


def q_of_cells(weighing: Weighing, prior_means: Floats | float, ratios: Floats | float) -> Floats:
    """Return the mean of Q with its drift in every cell, for adjusted papers.

    The numbers, or arrays (researchers,), are the mean and the variance of the lasting part's prior.
    """
    cells = weighing.papers.cells
    weighed = weighing.weigh(weighing.papers.impact)
    shares, _ = shrinkage(weighing.weights, ratios)
    lasting = prior_means + shares * (weighed.means - prior_means)
    pulls = weighing.weights * (weighed.means - lasting)
    return cells.spread(lasting) + weighing.drifts(weighed, pulls)


def variances_of_cells(weighing: Weighing, ratio: float) -> Floats:
    """Return the variance of that Q in every cell, if the lasting part's prior has this one."""
    weights = weighing.papers.cells.spread(weighing.weights)
    return shrinkage(weights, ratio, -weighing.gains, _variances(weighing))[1]


def future_drift(weighing: Weighing, future: Future) -> PredictedDrift:
    """Predict each researcher's mean drift in the future, from that of their last cell."""
    papers = weighing.papers
    cells = papers.cells
    is_last = np.zeros(len(cells))
    is_last[cells.lasts] = 1.0
    last_weights = weighing.chain.solve(is_last)
    last_weights -= cells.spread(weighing.solved_counts[cells.lasts]) * weighing.gains
    weights = weighing.ratio * cells.spread(future.with_last) * last_weights

    new_variances = weighing.ratio * (future.with_itself - future.with_last**2)
    return PredictedDrift(
        estimates=cells.contrasts(weights, papers.cell_sums),
        variances=future.with_last**2 * _variances(weighing)[cells.lasts] + new_variances,
        covariances=-future.with_last * weighing.gains[cells.lasts],
        prior_variances=weighing.ratio * future.with_itself,
        new_variances=new_variances,
    )


def _variances(weighing: Weighing) -> Floats:
    from_unknown_q = weighing.gains**2 * weighing.papers.cells.spread(weighing.dated_weights)
    return weighing.ratio * weighing.chain.inverse_diagonal + from_unknown_q
