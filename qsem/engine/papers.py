"""The only sums over papers: to means, to scatter, and to each researcher's residual products."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qsem.arrays import Flags, Floats, Ints
from qsem.grouping import Owners

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class CovariateMatrix:
    """Paper covariates, which are `matrix - centres`. Kept apart, the dummies stay sparse.

    The matrix is a sum of parts that have one entry for each paper. A number is a part, and so are
    all dummies of one variable together.
    """

    covariates: Ints  # (x,) their places among the model's paper covariates
    columns: Ints  # (parts, papers) where each entry stands
    entries: Floats  # (parts, papers)
    centres: Floats  # (x,)

    @classmethod
    def of_numbers(cls, covariates: Ints, values: Floats, centres: Floats) -> "CovariateMatrix":
        """Return the covariates whose matrix is `values` (papers, x)."""
        columns = np.broadcast_to(np.arange(len(covariates)), values.shape)
        return cls(covariates, columns.T, np.ascontiguousarray(values.T), centres)

    @cached_property
    def matrix(self) -> "csr_array":
        """The matrix (papers, x), for products with it."""
        from scipy.sparse import csr_array

        n_parts, n_papers = self.entries.shape
        starts = np.arange(0, self.entries.size + 1, n_parts)
        contents = (self.entries.T.flatten(), self.columns.T.flatten(), starts)
        return csr_array(contents, (n_papers, len(self.covariates)))

    def of_papers(self, rows: Flags | Ints) -> "CovariateMatrix":
        """Return the covariates of some of the papers."""
        return replace(self, columns=self.columns[:, rows], entries=self.entries[:, rows])

    def sums(self, owners: Ints, n_owners: int, weights: Floats | None = None) -> Floats:
        """Return the sums (owners, x) of the matrix's rows. The arrays have a value a paper."""
        n_columns = len(self.covariates)
        sums = np.zeros(n_owners * n_columns)
        starts = owners * n_columns
        for columns, entries in zip(self.columns, self.entries, strict=True):
            np.add.at(sums, starts + columns, entries if weights is None else entries * weights)
        return sums.reshape(n_owners, n_columns)

    def weighted_sums(self, weights: Floats) -> Floats:
        """Return the sum (x,) of the matrix's rows, each times its weight (papers,)."""
        sums = np.zeros(len(self.covariates))
        for columns, entries in zip(self.columns, self.entries, strict=True):
            np.add.at(sums, columns, entries * weights)
        return sums

    def cross_product(self, weights: Floats | None = None) -> Floats:
        """Return the matrix's cross product (x, x), with these weights (papers,) for its rows."""
        size = len(self.covariates)
        squares = np.zeros(size)
        one_side = np.zeros((size, size))
        for part, (columns, entries) in enumerate(zip(self.columns, self.entries, strict=True)):
            weighted = entries if weights is None else entries * weights
            np.add.at(squares, columns, weighted * entries)
            if part > 0:
                earlier = replace(self, columns=self.columns[:part], entries=self.entries[:part])
                one_side += earlier.sums(columns, size, weighted)
        return one_side + one_side.T + np.diag(squares)

    def times(self, slopes: Floats) -> Floats:
        """Return what these slopes (x,) add to each paper."""
        return self.matrix @ slopes - self.centres @ slopes


@dataclass(frozen=True)
class PaperRows:
    """Papers with o outcomes and x covariates, and their sums by researcher."""

    owners: Ints  # (papers,)
    outcomes: Floats  # (papers, o)
    covariates: CovariateMatrix | None
    counts: NDArray[Any]  # (researchers,) of papers, or the sums of their weights
    outcome_means: Floats  # (researchers, o)
    covariate_means: Floats  # (researchers, x) of the matrix, which is not centred
    years: Floats | None = None  # (papers,) with NaN for a gap; only drift needs them
    weights: Floats | None = None  # (papers,) by which luck's variance is divided; by default 1

    @classmethod
    def of(
        cls,
        owners: Ints,
        n_researchers: int,
        outcomes: Floats,
        covariates: CovariateMatrix | None,
        weights: Floats | None = None,
    ) -> "PaperRows":
        """Sum these papers by researcher. Someone without any has means of 0."""
        by_owner = Owners(owners, n_researchers)
        counts = by_owner.counts() if weights is None else by_owner.sums(weights)
        divisor = np.where(counts > 0, counts, 1)[:, None]
        weighted = outcomes if weights is None else outcomes * weights[:, None]
        outcome_means = _column_sums(by_owner, weighted) / divisor
        covariate_means: Floats = np.zeros((n_researchers, 0))
        if covariates is not None:
            covariate_means = covariates.sums(owners, n_researchers, weights)
            covariate_means /= divisor
        return cls(
            owners, outcomes, covariates, counts, outcome_means, covariate_means, weights=weights
        )

    def weighted(self, values: Floats) -> Floats:
        """Return these values (papers,), each times its paper's weight."""
        return values if self.weights is None else values * self.weights

    def deviations(self) -> Floats:
        """Return the outcomes less their researcher's means, as (papers, o)."""
        deviations = self.outcome_means.take(self.owners, axis=0)
        return np.subtract(self.outcomes, deviations, out=deviations)

    def scatter(self, times: Floats | None = None) -> Floats:
        """Return the scatter (o + x, o + x) around the researchers' own means.

        `times` says how often each researcher counts, as in a bootstrap. By default it is once.
        """
        deviations = self.deviations()
        weights = self.weights if times is None else self.weighted(times[self.owners])
        weighted = deviations if weights is None else deviations * weights[:, None]
        of_outcomes = deviations.T @ weighted
        if self.covariates is None:
            return of_outcomes

        n_papers = self.counts if times is None else self.counts * times
        means = self.covariate_means * np.sqrt(n_papers)[:, None]
        of_covariates = self.covariates.cross_product(weights) - means.T @ means
        crossed = np.column_stack([self.covariates.weighted_sums(column) for column in weighted.T])
        return np.block([[of_outcomes, crossed.T], [crossed, of_covariates]])

    def uses_covariates(self) -> Flags:
        """Return (researchers, x): whether any of their papers has another value than 0."""
        if self.covariates is None:
            return self.covariate_means != 0
        sizes = replace(self.covariates, entries=np.abs(self.covariates.entries))
        return sizes.sums(self.owners, len(self.counts)) > 0

    def residuals(self, slopes: Floats) -> Floats:
        """Return the residuals (papers, o) of these slopes (o, x), around each researcher's means."""
        residuals = self.deviations()
        if self.covariates is not None:
            residuals -= self.covariates.matrix @ slopes.T
            residuals += (self.covariate_means @ slopes.T).take(self.owners, axis=0)
        return residuals

    def covariate_products(self, values: Floats) -> Floats:
        """Return each researcher's sums (researchers, x) of the covariates times these values."""
        if self.covariates is None:
            return self.covariate_means
        return self.covariates.sums(self.owners, len(self.counts), values)

    def residual_products(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Return each researcher's sums of e e' (researchers, o, o) and e x' (researchers, o, x).

        The residuals e are those of these `slopes` (o, x).
        """
        n_researchers = len(self.counts)
        residuals = self.residuals(slopes)
        crossed = np.zeros((n_researchers, *slopes.shape))
        for outcome, column in enumerate(residuals.T):
            crossed[:, outcome] = self.covariate_products(column)
        by_owner = Owners(self.owners, n_researchers)
        squares = [_column_sums(by_owner, residuals * column[:, None]) for column in residuals.T]
        return np.stack(squares, axis=1), crossed


def _column_sums(owners: Owners, values: Floats) -> Floats:
    return np.column_stack([owners.sums(column) for column in values.T])
