"""Researchers with the same numbers of papers and the same gaps, gathered into patterns.

A researcher is a row: the constant 1, the person covariates, the person variables, and the means of
each work set. The likelihood needs only the cross product of a pattern's rows. So a large pattern
is kept as the triangular factor of its rows, and never costs more than its researchers do.

The patterns of separate chunks of researchers add up with `+`.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.regression import Scatter
from qsem.engine.within.papers import Summaries, distinct_rows
from qsem.grouping import stable_order

_MOST_ROWS_LEFT_AS_THEY_ARE = 16


@dataclass(frozen=True)
class SetScatter:
    """A work set's columns, and their scatter around each researcher's own means."""

    outcomes: Ints  # (o,)
    covariates: Ints  # (x,)
    scatter: Floats  # (o + x, o + x)

    @property
    def key(self) -> tuple[int, ...]:
        """What tells this set from the others, in any chunk of researchers."""
        return tuple(self.outcomes.tolist())


@dataclass(frozen=True)
class Patterns:
    """All that the Gaussian likelihood needs to know of some researchers."""

    n_outcomes: int
    n_person_covariates: int
    n_paper_covariates: int
    sets: tuple[SetScatter, ...]
    sizes: Ints  # (patterns,) how many researchers each has
    n_papers: Ints  # (patterns, sets) how many papers each of those researchers has
    known: Flags  # (patterns, z) which person variables they have
    pattern: Ints  # (rows,) each row's pattern, in rising order
    rows: Floats  # (rows, columns), with 0 for a gap

    @property
    def n_researchers(self) -> int:
        return int(self.sizes.sum())

    @property
    def constant(self) -> Floats:
        """The column that holds the 1 of each researcher."""
        return self.rows[:, 0]

    @property
    def covariate_columns(self) -> Ints:
        """The columns of the person covariates."""
        return 1 + np.arange(self.n_person_covariates)

    @property
    def variable_columns(self) -> Ints:
        """The columns of the person variables."""
        return 1 + self.n_person_covariates + np.arange(self.known.shape[1])

    @property
    def set_columns(self) -> list[Ints]:
        """For each work set, the columns of its means: outcomes first, and then covariates."""
        first = 1 + self.n_person_covariates + self.known.shape[1]
        ends = first + np.cumsum([0, *(len(works.scatter) for works in self.sets)])
        return [np.arange(start, end) for start, end in pairwise(ends)]

    def sets_with(self, outcome: int) -> list[int]:
        """Return the places of the work sets that have this outcome."""
        return [place for place, works in enumerate(self.sets) if outcome in works.outcomes]

    def __add__(self, other: "Patterns") -> "Patterns":
        """Return the patterns of both chunks of researchers together."""
        sets = {works.key: works for works in self.sets}
        for works in other.sets:
            earlier = sets[works.key].scatter if works.key in sets else 0.0
            sets[works.key] = replace(works, scatter=works.scatter + earlier)
        first = _with_sets(self, tuple(sets.values()))
        second = _with_sets(other, tuple(sets.values()))
        stacked = replace(
            first,
            sizes=np.concatenate([first.sizes, second.sizes]),
            n_papers=np.vstack([first.n_papers, second.n_papers]),
            known=np.vstack([first.known, second.known]),
            pattern=np.concatenate([first.pattern, second.pattern + len(first.sizes)]),
            rows=np.vstack([first.rows, second.rows]),
        )
        return _compressed(_equal_patterns_joined(stacked)[0])


def patterns_of(summaries: Summaries) -> Patterns:
    """Gather these researchers into patterns."""
    return _compressed(by_researcher(summaries)[0])


def by_researcher(summaries: Summaries) -> tuple[Patterns, Ints]:
    """Return patterns in which each researcher still has a row, and whose row each one is."""
    n_researchers = summaries.n_researchers
    known = ~np.isnan(summaries.person_variables)
    n_papers = np.zeros((n_researchers, len(summaries.sets)), dtype=np.intp)
    for place, works in enumerate(summaries.sets):
        n_papers[:, place] = works.counts
    columns = [
        np.ones((n_researchers, 1)),
        summaries.person_covariates,
        np.where(known, summaries.person_variables, 0.0),
        *(works.means for works in summaries.sets),
    ]
    sets = (SetScatter(works.outcomes, works.covariates, works.scatter) for works in summaries.sets)
    one_each = Patterns(
        n_outcomes=summaries.n_outcomes,
        n_person_covariates=summaries.person_covariates.shape[1],
        n_paper_covariates=summaries.n_paper_covariates,
        sets=tuple(sets),
        sizes=np.ones(n_researchers, dtype=np.intp),
        n_papers=n_papers,
        known=known,
        pattern=np.arange(n_researchers),
        rows=np.hstack(columns),
    )
    return _equal_patterns_joined(one_each)


def _equal_patterns_joined(patterns: Patterns) -> tuple[Patterns, Ints]:
    """Join the patterns that have the same papers and gaps. Also return the rows' new order."""
    examples, joined = distinct_rows(np.hstack([patterns.n_papers, patterns.known]))
    pattern = joined[patterns.pattern]
    order = stable_order(pattern)
    result = replace(
        patterns,
        sizes=np.bincount(joined, patterns.sizes).astype(np.intp),
        n_papers=patterns.n_papers[examples],
        known=patterns.known[examples],
        pattern=pattern[order],
        rows=patterns.rows.take(order, axis=0),
    )
    return result, order


def _compressed(patterns: Patterns) -> Patterns:
    """Replace the rows of each large pattern by their triangular factor."""
    most_rows = max(patterns.rows.shape[1], _MOST_ROWS_LEFT_AS_THEY_ARE)
    ends = np.cumsum(np.bincount(patterns.pattern)).tolist()
    blocks = []
    for start, end in pairwise([0, *ends]):
        block = patterns.rows[start:end]
        if len(block) > most_rows:
            block = np.asarray(np.linalg.qr(block, mode="r"))
        blocks.append(block)
    pattern = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return replace(patterns, pattern=pattern, rows=np.vstack(blocks))


def _with_sets(patterns: Patterns, sets: tuple[SetScatter, ...]) -> Patterns:
    """Lay the patterns out for these work sets, which include their own."""
    places = {works.key: place for place, works in enumerate(patterns.sets)}
    n_person_columns = 1 + patterns.n_person_covariates + patterns.known.shape[1]
    columns = [patterns.rows[:, :n_person_columns]]
    n_papers = np.zeros((len(patterns.sizes), len(sets)), dtype=np.intp)
    for new_place, works in enumerate(sets):
        if works.key in places:
            place = places[works.key]
            columns.append(patterns.rows[:, patterns.set_columns[place]])
            n_papers[:, new_place] = patterns.n_papers[:, place]
        else:
            columns.append(np.zeros((len(patterns.rows), len(works.scatter))))
    return replace(patterns, sets=sets, n_papers=n_papers, rows=np.hstack(columns))


def scatter_between(patterns: Patterns, columns: Ints, weights: Ints | Flags) -> Scatter:
    """Return the scatter of these columns over researchers, who count by their pattern's weight."""
    rows = patterns.rows.take(columns, axis=1)
    return Scatter.of(rows, weights[patterns.pattern], patterns.constant)


def scatter_over_papers(patterns: Patterns, work_set: int, places: Ints) -> Scatter:
    """Return the scatter, over all of a work set's papers, of the columns at these places in it."""
    columns = patterns.set_columns[work_set][places]
    between = scatter_between(patterns, columns, patterns.n_papers[:, work_set])
    within = patterns.sets[work_set].scatter[np.ix_(places, places)]
    return replace(between, matrix=between.matrix + within)


def observed_moments(patterns: Patterns) -> tuple[Floats, Floats, Floats]:
    """Return how often each observed variable is known, its mean, and its variance."""
    scatters = []
    for outcome in range(patterns.n_outcomes):
        total = Scatter.of(np.zeros((0, 1)))
        for work_set in patterns.sets_with(outcome):
            places = np.flatnonzero(patterns.sets[work_set].outcomes == outcome)
            total += scatter_over_papers(patterns, work_set, places)
        scatters.append(total)
    for column, known in zip(patterns.variable_columns, patterns.known.T, strict=True):
        scatters.append(scatter_between(patterns, np.array([column]), known))

    counts = np.array([round(scatter.count) for scatter in scatters], dtype=float)
    means = np.array([scatter.means[0] for scatter in scatters])
    variances = np.array([scatter.covariance[0, 0] for scatter in scatters])
    return counts, means, variances


def covariate_moments(patterns: Patterns) -> tuple[Floats, Floats]:
    """Return the means and covariances of the person covariates and then the paper covariates.

    Paper covariates are taken over their papers. Covariances across the levels, and across tables
    of works, are 0.
    """
    n_person = patterns.n_person_covariates
    size = n_person + patterns.n_paper_covariates
    means = np.zeros(size)
    covariance = np.zeros((size, size))

    everyone = np.ones(len(patterns.sizes), dtype=bool)
    scatters = defaultdict(list)  # by the covariates' places
    if n_person:
        person_scatter = scatter_between(patterns, patterns.covariate_columns, everyone)
        scatters[tuple(range(n_person))].append(person_scatter)
    for work_set, works in enumerate(patterns.sets):
        if len(works.covariates):
            in_set = len(works.outcomes) + np.arange(len(works.covariates))
            paper_scatter = scatter_over_papers(patterns, work_set, in_set)
            scatters[tuple((n_person + works.covariates).tolist())].append(paper_scatter)

    for places, parts in scatters.items():
        total = reduce(add, parts)
        means[list(places)] = total.means
        covariance[np.ix_(places, places)] = total.covariance
    return means, covariance


def quantile_of_counts(values: Floats, counts: Floats | Ints, level: float) -> float:
    """Return np.quantile of a sample in which each of the sorted `values` occurs `counts` times."""
    place = level * (counts.sum() - 1)
    neighbours = np.searchsorted(np.cumsum(counts), [np.floor(place), np.ceil(place)], side="right")
    below, above = values[neighbours]
    return float(below + (above - below) * (place % 1))
