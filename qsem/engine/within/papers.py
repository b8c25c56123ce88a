"""Papers reduced to a row a researcher: their counts, their means, and one scatter matrix.

These are the only sums over papers that the plain model needs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.within.evidence import Evidence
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
    def from_numbers(cls, covariates: Ints, values: Floats, centres: Floats) -> "CovariateMatrix":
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

    def only(self, rows: Flags | Ints | slice) -> "CovariateMatrix":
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

    def sparse_sums(self, owners: Ints, n_owners: int, weights: Floats | None) -> "csr_array":
        """Return the `sums` as a sparse matrix, for owners that each have few of the columns."""
        from scipy.sparse import csr_array

        sums: Any = csr_array((n_owners, len(self.covariates)))
        for columns, entries in zip(self.columns, self.entries, strict=True):
            rows = np.flatnonzero(entries)
            weighted = entries[rows] if weights is None else entries[rows] * weights[rows]
            places = (owners[rows].astype(np.int32), columns[rows].astype(np.int32))
            sums += csr_array((weighted, places), sums.shape)
        return sums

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
        effects = self.product(slopes)
        effects -= self.centres @ slopes
        return effects

    def product(self, slopes: Floats) -> Floats:
        """Return the product (papers,) of the matrix, which is not centred, and these slopes."""
        product = np.zeros(self.entries.shape[1])
        for columns, entries in zip(self.columns, self.entries, strict=True):
            product += slopes.take(columns) * entries
        return product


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
        n_covariates = 0 if covariates is None else len(covariates.covariates)
        covariate_means: Floats = np.broadcast_to(0.0, (n_researchers, n_covariates))
        if covariates is not None and len(owners):
            covariate_means = covariates.sums(owners, n_researchers, weights)
            covariate_means /= divisor
        return cls(
            owners, outcomes, covariates, counts, outcome_means, covariate_means, weights=weights
        )

    def evidence(self, has_scatter: bool = True) -> Evidence:
        """Return what the papers' one outcome says about a constant Q, in units of luck."""
        means = np.hstack([self.outcome_means, self.covariate_means])
        scatter = self.scatter if has_scatter else np.zeros((0, 0))
        return self.weighed_evidence(self.counts.astype(float), means, scatter)

    def weighed_evidence(self, weights: Floats, means: Floats, scatter: Floats) -> Evidence:
        """Return the evidence of any means (researchers, 1 + x) of the outcome and the covariates."""
        centres = np.zeros(0) if self.covariates is None else self.covariates.centres
        regressors = means - np.append(0.0, centres)
        regressors[weights == 0] = 0.0
        regressors[:, 0] = 1.0
        return Evidence(weights, means[:, 0].copy(), regressors=regressors, scatter=scatter)

    def only(self, is_kept: Flags | Ints) -> "PaperRows":
        """Return some of the papers, of the same researchers."""
        covariates = None if self.covariates is None else self.covariates.only(is_kept)
        weights = None if self.weights is None else self.weights[is_kept]
        return PaperRows.of(
            self.owners[is_kept], len(self.counts), self.outcomes[is_kept], covariates, weights
        )

    def weighted(self, values: Floats) -> Floats:
        """Return these values (papers,), each times its paper's weight."""
        return values if self.weights is None else values * self.weights

    def deviations(self) -> Floats:
        """Return the outcomes less their researcher's means, as (papers, o)."""
        deviations = self.outcome_means.take(self.owners, axis=0)
        return np.subtract(self.outcomes, deviations, out=deviations)

    @cached_property
    def scatter(self) -> Floats:
        """The scatter (o + x, o + x) around the researchers' own means."""
        return self.resampled_scatter(None)

    def resampled_scatter(self, times: Floats | None) -> Floats:
        """Return that scatter if each researcher counts so many times, or else once."""
        deviations = self.deviations()
        weights = self.weights if times is None else self.weighted(times[self.owners])
        weighted = deviations if weights is None else deviations * weights[:, None]
        outcome_scatter = deviations.T @ weighted
        if self.covariates is None:
            return outcome_scatter

        n_papers = self.counts if times is None else self.counts * times
        means = self.covariate_means * np.sqrt(n_papers)[:, None]
        covariate_scatter = self.covariates.cross_product(weights) - means.T @ means
        crossed = np.column_stack([self.covariates.weighted_sums(column) for column in weighted.T])
        return np.block([[outcome_scatter, crossed.T], [crossed, covariate_scatter]])

    def uses_covariates(self) -> Flags:
        """Return (researchers, x): whether any of their papers has another value than 0."""
        if self.covariates is None:
            return self.covariate_means != 0
        sizes = replace(self.covariates, entries=np.abs(self.covariates.entries))
        return sizes.sums(self.owners, len(self.counts)) > 0

    def residuals(self, slopes: Floats) -> Floats:
        """Return the residuals (papers, o) of these slopes (o, x), around each researcher's means."""
        residuals = (self.covariate_means @ slopes.T - self.outcome_means).take(self.owners, axis=0)
        residuals += self.outcomes
        if self.covariates is not None:
            for column, its_slopes in zip(residuals.T, slopes, strict=True):
                column -= self.covariates.product(its_slopes)
        return residuals

    def covariate_products(self, values: Floats) -> Floats:
        """Return each researcher's sums (researchers, x) of the covariates times these values."""
        if self.covariates is None:
            return self.covariate_means
        return self.covariates.sums(self.owners, len(self.counts), values)

    def covariate_squares(self, slopes: Floats) -> Floats:
        """Return each researcher's scatter of what these slopes (x,) add to their papers."""
        assert self.covariates is not None
        squares = Owners(self.owners, len(self.counts)).sums(self.covariates.product(slopes) ** 2)
        return np.maximum(squares - self.counts * (self.covariate_means @ slopes) ** 2, 0)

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


@dataclass(frozen=True)
class WorkSet:
    """The papers that have the same outcomes. Its columns are o outcomes and then x covariates."""

    outcomes: Ints  # (o,) their places among the model's outcomes
    covariates: Ints  # (x,) their places among the model's paper covariates
    counts: Ints  # (researchers,)
    means: Floats  # (researchers, o + x), without meaning where the count is 0
    scatter: Floats  # (o + x, o + x) around each researcher's own means
    papers: PaperRows


@dataclass(frozen=True)
class Summaries:
    """A row a researcher. The observed variables are the outcomes and then the person variables."""

    n_outcomes: int
    n_paper_covariates: int
    sets: tuple[WorkSet, ...]
    person_variables: Floats  # (researchers, z), with NaN for a gap
    person_covariates: Floats  # (researchers, w)
    unit_shares: "csr_array | None" = None  # (researchers, the units of all groups)
    outcomes_yes: Floats | None = None  # (researchers,) 1, 0 or NaN, of a yes-or-no outcome

    @property
    def n_researchers(self) -> int:
        return len(self.person_variables)

    def paper_counts(self, *outcomes: int) -> Ints:
        """Return how many of each researcher's papers have any of these outcomes."""
        counts = np.zeros(self.n_researchers, dtype=np.intp)
        for works in self.sets:
            if np.isin(outcomes, works.outcomes).any():
                counts += works.counts
        return counts

    def adjusted_means(self, outcome: int, slopes: Floats) -> Floats:
        """Return each researcher's mean outcome, less what these slopes of covariates explain.

        It is NaN for someone who has no paper with that outcome.
        """
        sums = np.zeros(self.n_researchers)
        for works in self.sets:
            if outcome in works.outcomes:
                weights = np.concatenate([works.outcomes == outcome, -slopes[works.covariates]])
                sums += works.counts * (works.means @ weights)
        counts = self.paper_counts(outcome)
        return sums / np.where(counts > 0, counts, np.nan)

    def without_papers(self) -> "Summaries":
        """Return the same researchers with nothing left in their first work set, the papers."""
        works = self.sets[0]
        papers = works.papers.only(np.zeros(len(works.papers.owners), dtype=bool))
        emptied = work_set(
            papers.owners, self.n_researchers, works.outcomes, papers.outcomes, papers.covariates
        )
        return replace(self, sets=(emptied, *self.sets[1:]))

    def resampled(self, researchers: Ints) -> "Summaries":
        """Return these researchers, each as often as they are named."""
        times = np.bincount(researchers, minlength=self.n_researchers).astype(float)
        sets = tuple(
            replace(
                works,
                counts=works.counts[researchers],
                means=works.means[researchers],
                scatter=works.papers.resampled_scatter(times),
            )
            for works in self.sets
        )
        return replace(
            self,
            sets=sets,
            person_variables=self.person_variables[researchers],
            person_covariates=self.person_covariates[researchers],
        )


def summarise_papers(
    owners: Ints,
    n_researchers: int,
    outcomes: Ints,
    values: Floats,
    covariates: CovariateMatrix | None = None,
    years: Floats | None = None,
) -> list[WorkSet]:
    """Split papers by which of their `values` (papers, outcomes) are known, and sum each set."""
    if len(owners) == 0:
        return []
    known = ~np.isnan(values)
    if known.all():
        return [work_set(owners, n_researchers, outcomes, values, covariates, years)]

    examples, kinds = distinct_rows(known)
    sets = []
    for kind, example in enumerate(examples):
        columns = np.flatnonzero(known[example])
        if len(columns) == 0:
            continue
        rows = np.flatnonzero(kinds == kind)
        set_values = values[np.ix_(rows, columns)]
        set_covariates = None
        if covariates is not None:
            set_covariates = covariates.only(rows)
        set_years = None if years is None else years[rows]
        sets.append(
            work_set(
                owners[rows],
                n_researchers,
                outcomes[columns],
                set_values,
                set_covariates,
                set_years,
            )
        )
    return sets


def work_set(
    owners: Ints,
    n_researchers: int,
    outcomes: Ints,
    values: Floats,
    covariates: CovariateMatrix | None,
    years: Floats | None = None,
) -> WorkSet:
    """Sum papers whose `values` (papers, outcomes) are all known."""
    papers = replace(PaperRows.of(owners, n_researchers, values, covariates), years=years)
    places = np.zeros(0, dtype=np.intp)
    means = papers.outcome_means
    if covariates is not None:
        places = covariates.covariates
        means = np.hstack([means, papers.covariate_means])
        means[:, len(outcomes) :] -= covariates.centres
    return WorkSet(outcomes, places, papers.counts, means, papers.scatter, papers)


def distinct_rows(table: np.ndarray) -> tuple[Ints, Ints]:
    """Return an example of each distinct row of small whole numbers, and each row's example.

    It does what np.unique(axis=0) does, many times faster, by packing a row into one number.
    """
    keys = np.zeros(len(table), dtype=np.intp)
    n_keys = 1
    for column in table.T:
        n_values = int(column.max(initial=0)) + 1
        if n_keys * n_values >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
            n_keys = len(keys)
        keys = keys * n_values + column
        n_keys *= n_values
    narrow_keys = keys.astype(np.min_scalar_type(n_keys))  # narrow numbers sort faster
    _, examples, kinds = np.unique(narrow_keys, return_index=True, return_inverse=True)
    return examples, kinds
