"""The papers that bear on a ranking: those with a count, with their years, categories and teams.

Co-authors have the same count for a paper. So the errors of two researchers' Q have the correlation
R = shared papers / sqrt(the product of their numbers of papers), where papers count by their weights.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats, Ints
from qsem.data import columns
from qsem.data.careers import Careers, distinct_papers, labels_of, only, years_of
from qsem.data.cells import BadValueError, parse_numbers, spelling_key, tidy_text
from qsem.data.columns import FIELD, MIN_AUTHORS, PERHAPS_FIELD, TEAM_SIZE, UNIT, ColumnRole
from qsem.data.dataset import PAPERS
from qsem.data.variables import value_per_person
from qsem.engine.within.cells import Cells
from qsem.engine.within.papers import CovariateMatrix
from qsem.errors import DataError, listing, quote
from qsem.grouping import career_order
from qsem.model.terms import MISSING, check_plain
from qsem.model.variables import paper_values
from qsem.ranking.model.families import Citations

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LARGEST_CORRELATION = 0.999  # so that people with the very same papers still come in some order
_ROUNDING_ERROR = 1e-12
_MOST_PEOPLE_FACTORED = 2_000
_PRODUCTS_FOR_A_DRAW = 200  # in a dense matrix, they take as long as one normal number
_FEWEST_TEAMS_SAVED = 10

LARGEST_WHOLE_TEAM = 10  # authors
MOST_ITEMS = 10  # of one paper's list
_MOST_ITEMS_OF_A_GAP = 4
_FEWEST_PAPERS_OF_A_MIX = 2


class Discounts(NamedTuple):
    """How much the data count, against data without any shared paper."""

    within: float = 1.0  # the deviations of papers from their researcher's mean
    between: float = 1.0  # the researchers' means


@dataclass(frozen=True, eq=False)
class Sharing:
    """R is `loadings @ loadings.T`, with 1 on its diagonal."""

    loadings: "csr_array"  # (researchers, teams)
    distinct_share: float = 1.0  # of the authorships, if each paper counts once

    def correlations(self, rows: Ints, columns: Ints) -> Floats:
        """Return R between these researchers, (rows, columns)."""
        correlations = (self.loadings[rows] @ self.loadings[columns].T).toarray()
        return np.where(rows[:, None] == columns, 1.0, correlations)

    def in_parts(self, shares: Floats) -> "Sharing":
        """Return the correlations if only these shares of the researchers' variances can be shared."""
        factors = np.sqrt(np.clip(shares, 0, 1))[:, None]
        return replace(self, loadings=self.loadings.multiply(factors).tocsr())

    @property
    def discounts(self) -> Discounts:
        """A paper with k of the researchers is one observation of the variances, and not k."""
        n_researchers = self.loadings.shape[0]
        # The sum of R's squares is that of the smaller of these two products.
        is_tall = n_researchers > self.loadings.shape[1]
        product = self.loadings.T @ self.loadings if is_tall else self.loadings @ self.loadings.T
        squares = product.power(2).sum() + (1 - self.shared_variances**2).sum()
        return Discounts(self.distinct_share, float(n_researchers / squares))

    @property
    def own_deviations(self) -> Floats:
        """The standard deviation of the part of each standardized error that nobody shares."""
        return np.sqrt(1 - self.shared_variances)

    def draw_shared(self, n_draws: int, random: np.random.Generator) -> Floats:
        """Return the shared part of everyone's standardized error, (draws, researchers)."""
        errors = np.zeros((self.loadings.shape[0], n_draws))
        for people, root in self._roots:
            errors[people] = root @ random.standard_normal((root.shape[1], n_draws))
        return errors.T

    @cached_property
    def shared_variances(self) -> Floats:
        """The share of each researcher's variance that is in their teams."""
        return np.asarray(self.loadings.power(2).sum(axis=1))

    @cached_property
    def _roots(self) -> "list[tuple[Ints, csr_array | Floats]]":
        """Return groups of people who share nothing with others, each with a root of its correlations.

        The loadings are such a root, but where people have many teams a square one is quicker.
        """
        from scipy.sparse import block_array
        from scipy.sparse.csgraph import connected_components

        loadings = self.loadings
        blocks: Any = [[None, loadings], [loadings.T, None]]
        graph = block_array(blocks, format="csr")
        n_networks, networks = connected_components(graph, directed=False)
        person_networks, team_networks = np.split(networks, [loadings.shape[0]])
        sizes = np.bincount(person_networks, minlength=n_networks)
        n_teams = np.bincount(team_networks, minlength=n_networks)
        cost_of_square = sizes + sizes**2 / _PRODUCTS_FOR_A_DRAW + _FEWEST_TEAMS_SAVED
        is_squared = (n_teams > cost_of_square) & (sizes <= _MOST_PEOPLE_FACTORED)

        others = np.flatnonzero(~is_squared[person_networks])
        roots: list[tuple[Ints, csr_array | Floats]] = []
        roots.append((others, loadings[others][:, ~is_squared[team_networks]]))
        for network in np.flatnonzero(is_squared):
            people = np.flatnonzero(person_networks == network)
            rows = loadings[people]
            roots.append((people, symmetric_root((rows @ rows.T).toarray())))
        return roots


def symmetric_root(covariance: Floats) -> Floats:
    """Return the root for seeded draws. Other roots can jump with a rounding error in the matrix."""
    values, vectors = np.linalg.eigh(covariance)
    is_noise = values < _ROUNDING_ERROR * values.max()
    return vectors * np.sqrt(np.where(is_noise, 0.0, values)) @ vectors.T


@dataclass(frozen=True, eq=False)
class Teams:
    """Who has written which papers together. Papers have one team if they have the same researchers."""

    owners: Ints  # (papers,)
    teams: Ints  # (papers,) or -1 for a paper that is not shared
    sizes: Ints  # (papers,) how many of the researchers have each
    n_researchers: int

    def sharing(self, weights: Floats) -> Sharing:
        """Return the correlations for papers of these weights, (papers,)."""
        from scipy.sparse import csr_array

        is_shared = self.teams >= 0
        totals = np.bincount(self.owners, weights, self.n_researchers)
        shares = (LARGEST_CORRELATION * weights / totals[self.owners])[is_shared]
        places = (self.owners[is_shared], self.teams[is_shared])
        loadings = csr_array((shares, places), (self.n_researchers, self.teams.max() + 1))
        loadings.data **= 0.5  # once the papers of each team have been added up
        return Sharing(loadings, float((weights / self.sizes).sum() / weights.sum()))


def teams_of(careers: Careers, rows: Ints) -> Teams | None:
    """Return the teams of these rows of the papers, or None if the researchers share none."""
    papers = distinct_papers(careers, rows)
    if papers is None:
        return None
    sizes = np.bincount(papers)[papers]
    is_shared = sizes > 1

    # A sum of random marks shows which papers have the same researchers.
    owners = careers.owners[rows]
    marks = np.random.default_rng(0).integers(0, 2**63, owners.max() + 1, dtype=np.uint64)
    sums = np.zeros(papers.max() + 1, dtype=np.uint64)
    np.add.at(sums, papers[is_shared], marks[owners[is_shared]])
    teams = np.full(len(rows), -1)
    _, teams[is_shared] = np.unique(sums[papers[is_shared]], return_inverse=True)
    return Teams(owners, teams, sizes, len(careers.researchers))


class Items(NamedTuple):
    """A column of categories. A paper with a list such as "Chemistry; Physics" has a share in each."""

    names: list[str]  # sorted, with MISSING for a gap
    codes: Ints  # (places in a list, papers)
    shares: Floats  # (places in a list, papers) which are 0 past the end of a list
    n_papers: "csr_array"  # (names, researchers) in which each paper counts by its share
    has_lists: bool

    @property
    def n_researchers(self) -> Ints:
        """How many researchers have each item, (names,)."""
        return np.diff(self.n_papers.indptr).astype(np.intp)

    @property
    def totals(self) -> Floats:
        """How many papers each item has, (names,)."""
        return self.n_papers.sum(axis=1)


@dataclass(frozen=True, eq=False)
class CountedPapers:
    """The papers of some careers that have a count. The others bear on nothing."""

    careers: Careers
    last_year: int | None  # of the data, if they have years
    columns_by_effects: dict[Hashable, CovariateMatrix | None] = field(default_factory=dict)
    _items: dict[str, Items] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Ints:
        """Their rows among all papers, by researcher and year."""
        order = career_order(self.careers.owners, years_of(self.careers))
        return order[self.careers.papers["impact"].notna().to_numpy()[order]]

    @cached_property
    def owners(self) -> Ints:
        """Each one's researcher."""
        return self.careers.owners[self.rows]

    @cached_property
    def impact(self) -> Floats:
        """Each one's ln(citations + 1)."""
        return self.careers.papers["impact"].to_numpy()[self.rows]

    @cached_property
    def citations(self) -> Citations:
        """Their counts, as the families take them."""
        return Citations(self.impact)

    @property
    def n_researchers(self) -> int:
        return len(self.careers.researchers)

    @cached_property
    def n_papers(self) -> Ints:
        """How many of them each researcher has."""
        return np.bincount(self.owners, minlength=self.n_researchers)

    @cached_property
    def years(self) -> Floats:
        """Their years. One after the data's last is in press, but a later one is unknown."""
        years = years_of(self.careers)[self.rows]
        return np.where(years > (self.last_year or np.inf) + 1, np.nan, years)

    @cached_property
    def is_dated(self) -> Flags:
        """Flags for those whose year is known."""
        return ~np.isnan(self.years)

    @cached_property
    def n_authors(self) -> Floats:
        """Their values in the column of team sizes, which the data must have."""
        names = paper_columns(self.careers, TEAM_SIZE)
        values = self.values(names[0])
        check_plain(values)
        try:
            return parse_numbers(values, point_is_decimal=False)
        except BadValueError as bad:
            raise DataError(
                f"A ranking weighs papers by {quote(names[0])}, but for a paper of "
                f"{quote(values.index[bad.position])} the value {quote(values.iloc[bad.position])} "
                f"{bad.problem} If the column is no number of authors, rename it."
            ) from None

    @cached_property
    def shares(self) -> Floats:
        """How much of a paper each counts as: 10 / n of one, if it has n authors past ten."""
        if not paper_columns(self.careers, TEAM_SIZE):
            return np.broadcast_to(1.0, len(self.rows))
        n_authors = self.n_authors
        if MIN_AUTHORS in self.careers.papers:  # which is nearer to the truth than a small team is
            bounds = pd.to_numeric(self.values(MIN_AUTHORS), errors="coerce").to_numpy(dtype=float)
            n_authors = np.fmax(n_authors, bounds)
        return LARGEST_WHOLE_TEAM / np.fmax(n_authors, LARGEST_WHOLE_TEAM)

    @cached_property
    def fitting_shares(self) -> Floats:
        """The shares, as parts of the typical person's, and at most 1.

        A large team makes a paper count for less, but not scatter more. So where most people write
        in large teams, the shares themselves would leave no variance to Q.
        """
        if (self.shares == 1).all():
            return self.shares
        n_papers = self.n_papers[self.owners]
        typical = np.exp(np.average(np.log(self.shares), weights=1 / n_papers))
        return np.minimum(self.shares / typical, 1)

    @cached_property
    def teams(self) -> Teams | None:
        """Who has written which papers together, if any have."""
        return teams_of(self.careers, self.rows)

    @cached_property
    def cells(self) -> Cells:
        """The researchers' years, for drift. A paper in press is in the last."""
        return self.cells_of(slice(None), every_year=False)

    @cached_property
    def groups_in_time(self) -> Ints:
        """Each one's cell. Those without a year have a further one for each researcher."""
        groups = len(self.cells) + self.owners
        groups[self.is_dated] = self.cells.paper_cells
        return groups

    def cells_of(self, rows: Ints | slice, every_year: bool) -> Cells:
        """Return the cells of some of them, with `every_year` also those between two papers."""
        is_dated = self.is_dated[rows]
        years = np.minimum(self.years[rows][is_dated], self.last_year or 0).astype(np.intp)
        return Cells.of(self.owners[rows][is_dated], years, self.n_researchers, every_year)

    def of_those_with_a_count(self) -> tuple["CountedPapers", list[str]]:
        """Return the same papers without the people who have none of them, and those people's names."""
        has_count = self.n_papers > 0
        others = labels_of(self.careers.researchers[~has_count])
        if not has_count.any():
            raise DataError(
                f"No citation count is known for {listing(others)}, so nobody can be ranked."
            )
        if not others:
            return self, []
        return CountedPapers(only(self.careers, has_count), self.last_year), others

    def remarks_on_years(self) -> list[str]:
        """List the papers that are too late to be in press."""
        years = years_of(self.careers)[self.rows]
        is_late = ~np.isnan(years) & ~self.is_dated
        if not is_late.any():
            return []
        names = labels_of(self.careers.researchers.iloc[self.owners[is_late]])
        late = [f"{name}: {year:.0f}" for name, year in zip(names, years[is_late], strict=True)]
        return [
            f"The data end in {self.last_year}, so these years are taken for errors, and count as "
            f"unknown: {listing(late)}."
        ]

    def values(self, name: str) -> pd.Series:
        """Return their values in a column of papers or of people, indexed by researcher."""
        values = paper_values(self.careers, PAPERS, name)
        return values.iloc[self.rows]

    def varies_within_careers(self, name: str) -> bool:
        """Return whether any researcher has two values of a column."""
        return value_per_person(self.values(name), self.owners, self.n_researchers) is None

    def items(self, name: str) -> Items:
        """Return a column as categories."""
        if name not in self._items:
            self._items[name] = _items_in(self, name)
        return self._items[name]


def paper_columns(careers: Careers, role: ColumnRole) -> list[str]:
    """Return the columns of this role that came with the papers, and not from a table of people."""
    names = [name for name in careers.papers.columns if name not in careers.person_data_columns]
    return columns.all_matching(role, names)


def items_of(text: str) -> list[str]:
    """Return the items of a category such as "Chemistry; Physics", each once."""
    items = {spelling_key(item): item for item in map(str.strip, re.split("[;|]", text)) if item}
    return list(items.values())[:MOST_ITEMS]


def _stays_with_author(name: str) -> bool:
    """Return whether a paper is probably in the category of its author's others, as with a field."""
    return any(columns.matching(role, [name]) for role in (FIELD, PERHAPS_FIELD, UNIT))


def _items_in(papers: CountedPapers, name: str) -> Items:
    from scipy.sparse import csr_array

    values = papers.values(name)
    owners = papers.owners
    try:
        cells, distinct = pd.factorize(values)
    except TypeError:
        cells, distinct = pd.factorize(values.map(_joined))
    lists = [items_of(text) or [MISSING] for text in tidy_text(pd.Series(distinct))]
    mixes = [dict.fromkeys(items, 1.0) for items in lists]
    is_gap = cells < 0
    if is_gap.any():
        authors, places = np.unique(owners[is_gap], return_inverse=True)
        is_telling = ~is_gap & np.isin(owners, authors) & _stays_with_author(name)
        telling = pd.Series(papers.shares[is_telling])
        tallies = telling.groupby([owners[is_telling], cells[is_telling]]).sum()
        mixes += _mixes_of(authors.tolist(), tallies, lists)
        cells[is_gap] = len(lists) + places

    spellings = sorted({item for mix in mixes for item in mix}, reverse=True)
    names = sorted({spelling_key(item): item for item in spellings}.values())
    code_of_key = {spelling_key(name): code for code, name in enumerate(names)}
    code_of = {item: code_of_key[spelling_key(item)] for item in spellings}
    codes = np.zeros((max(map(len, mixes), default=1), len(mixes)), dtype=np.intp)
    shares = np.zeros(codes.shape)
    for cell, mix in enumerate(mixes):
        codes[: len(mix), cell] = [code_of[item] for item in mix]
        shares[: len(mix), cell] = list(mix.values())
    shares /= shares.sum(axis=0)

    is_entry = shares > 0
    _, their_cells = np.nonzero(is_entry)
    has_item = csr_array(
        (shares[is_entry], (codes[is_entry], their_cells)), (len(names), len(mixes))
    )
    has_cell = csr_array((papers.shares, (cells, owners)), (len(mixes), papers.n_researchers))
    has_lists = any(len(items) > 1 for items in lists)
    return Items(names, codes[:, cells], shares[:, cells], (has_item @ has_cell).tocsr(), has_lists)


def _mixes_of(
    authors: list[int], tallies: pd.Series, lists: list[list[str]]
) -> list[dict[str, float]]:
    """Return how often each author has their commonest items, from the papers by author and list."""
    totals: dict[int, dict[str, float]] = {author: {} for author in authors}
    for (author, cell), n_papers in zip(tallies.index, tallies, strict=True):
        for item in lists[cell]:
            totals[author][item] = totals[author].get(item, 0.0) + n_papers / len(lists[cell])
    mixes = []
    for mix in totals.values():
        # One paper must not speak for many, so papers of an unknown category make up the number.
        n_lacking = _FEWEST_PAPERS_OF_A_MIX - sum(mix.values())
        if round(n_lacking, 9) > 0:
            mix[MISSING] = mix.get(MISSING, 0.0) + n_lacking
        in_order = sorted(mix, key=lambda item: (-round(mix[item], 9), item))
        mixes.append({item: mix[item] for item in in_order[:_MOST_ITEMS_OF_A_GAP]})
    return mixes


def _joined(value: Any) -> Any:
    if not types.is_list_like(value):
        return value
    return "; ".join(map(str, value)) or None
