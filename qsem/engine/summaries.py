"""Papers reduced to a row a researcher: their counts, their means, and one scatter matrix."""

from dataclasses import dataclass, replace

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.papers import CovariateMatrix, PaperRows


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
    units: Ints | None = None  # (researchers,) numbered from 0, without gaps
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

    def resampled(self, researchers: Ints) -> "Summaries":
        """Return these researchers, each as often as they are named."""
        times = np.bincount(researchers, minlength=self.n_researchers).astype(float)
        sets = tuple(
            replace(
                works,
                counts=works.counts[researchers],
                means=works.means[researchers],
                scatter=works.papers.scatter(times),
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
            set_covariates = covariates.of_papers(rows)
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
    return WorkSet(outcomes, places, papers.counts, means, papers.scatter(), papers)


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
