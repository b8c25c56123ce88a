"""The papers that bear on a ranking: those with a count, with their shares, years and categories."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.careers import Careers, years_of
from qsem.data.columns import FIELD, PERHAPS_FIELD, TEAM_SIZE, UNIT, ColumnRole
from qsem.data.dataset import PAPERS
from qsem.data.labels import spelling_key, tidy_text
from qsem.data.numbers import BadValueError, parse_numbers
from qsem.engine.drift.cells import Cells
from qsem.errors import DataError, listing, quote
from qsem.model.encodings import MISSING
from qsem.model.variables import paper_values
from qsem.ranking.sharing import Teams, teams_of

LARGEST_WHOLE_TEAM = 10  # authors
MOST_ITEMS = 10  # of one paper's list


class Items(NamedTuple):
    """A column of categories. A paper with a list such as "Chemistry; Physics" has a share in each."""

    names: list[str]  # sorted, with MISSING for a gap
    codes: Ints  # (places in a list, papers)
    shares: Floats  # (places in a list, papers) which are 0 past the end of a list
    n_researchers: Ints  # (names,) who have a paper with each

    @property
    def totals(self) -> Floats:
        """How many papers each item has, (names,)."""
        return np.bincount(self.codes.ravel(), self.shares.ravel(), len(self.names)).astype(float)


@dataclass(frozen=True, eq=False)
class CountedPapers:
    """The papers of some careers that have a count. The others bear on nothing."""

    careers: Careers
    last_year: int | None  # of the data, if they have years
    _items: dict[str, Items] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Ints:
        """Their rows among all papers."""
        return np.flatnonzero(self.careers.papers["impact"].notna().to_numpy())

    @cached_property
    def owners(self) -> Ints:
        """Each one's researcher."""
        return self.careers.owners[self.rows]

    @cached_property
    def impact(self) -> Floats:
        """Each one's ln(citations + 1)."""
        return self.careers.papers["impact"].to_numpy()[self.rows]

    @property
    def n_researchers(self) -> int:
        return len(self.careers.researchers)

    @cached_property
    def years(self) -> Floats:
        """Their years. One after the data's last is in press, but a later one is unknown."""
        years = years_of(self.careers)[self.rows]
        return np.where(years > (self.last_year or np.inf) + 1, np.nan, years)

    @cached_property
    def shares(self) -> Floats:
        """How much of a paper each counts as: 10 / n of one, if it has n authors past ten."""
        names = paper_columns(self.careers, TEAM_SIZE)
        if not names:
            return np.ones(len(self.rows))
        values = self.values(names[0])
        try:
            n_authors = parse_numbers(values, point_is_decimal=False)
        except BadValueError as bad:
            raise DataError(
                f"A ranking weighs papers by {quote(names[0])}, but for a paper of "
                f"{quote(values.index[bad.position])} the value {quote(values.iloc[bad.position])} "
                f"{bad.problem} If the column is no number of authors, rename it."
            ) from None
        return LARGEST_WHOLE_TEAM / np.fmax(n_authors, LARGEST_WHOLE_TEAM)

    @cached_property
    def teams(self) -> Teams | None:
        """Who has written which papers together, if any have."""
        return teams_of(self.careers, self.rows)

    @cached_property
    def cells(self) -> Cells:
        """The researchers' years, for drift. A paper in press is in the last."""
        return self.cells_of(every_year=False)

    def cells_of(self, every_year: bool) -> Cells:
        """Return those cells, or with `every_year` also those between two papers."""
        is_dated = ~np.isnan(self.years)
        years = np.minimum(self.years[is_dated], self.last_year or 0).astype(np.intp)
        return Cells.of(self.owners[is_dated], years, self.n_researchers, every_year)

    def remarks_on_years(self) -> list[str]:
        """List the papers that are too late to be in press."""
        years = years_of(self.careers)[self.rows]
        is_late = ~np.isnan(years) & np.isnan(self.years)
        if not is_late.any():
            return []
        ids = self.careers.researchers.index[self.owners[is_late]]
        late = [f"{id_}: {year:.0f}" for id_, year in zip(ids, years[is_late], strict=True)]
        return [
            f"The data end in {self.last_year}, so these years are taken for errors, and count as "
            f"unknown: {listing(late)}."
        ]

    def values(self, name: str) -> pd.Series:
        """Return their values in a column of papers or of people, indexed by researcher."""
        values = paper_values(self.careers, PAPERS, name)
        return values if len(values) == len(self.rows) else values.iloc[self.rows]

    def items(self, name: str) -> Items:
        """Return a column as categories."""
        if name not in self._items:
            self._items[name] = _items_in(self.values(name), self.owners, _stays_with_author(name))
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


def _items_in(values: pd.Series, owners: Ints, fills_gaps: bool) -> Items:
    from scipy.sparse import csr_array

    try:
        cells, distinct = pd.factorize(values)
    except TypeError:
        cells, distinct = pd.factorize(values.map(_joined))
    texts = tidy_text(pd.Series(distinct))
    if fills_gaps and cells.min(initial=0) < 0 < len(distinct):
        cells = _with_gaps_filled(cells, texts, owners)
    lists = [items_of(text) or [MISSING] for text in texts]
    if cells.min(initial=0) < 0:
        cells = np.where(cells < 0, len(lists), cells)
        lists.append([MISSING])

    spellings = sorted({item for items in lists for item in items}, reverse=True)
    names = sorted({spelling_key(item): item for item in spellings}.values())
    code_of_key = {spelling_key(name): code for code, name in enumerate(names)}
    code_of = {item: code_of_key[spelling_key(item)] for item in spellings}
    codes = np.zeros((max(map(len, lists), default=1), len(lists)), dtype=np.intp)
    shares = np.zeros(codes.shape)
    for cell, items in enumerate(lists):
        codes[: len(items), cell] = [code_of[item] for item in items]
        shares[: len(items), cell] = 1 / len(items)

    places, of_cells = np.nonzero(shares)
    has_item = csr_array((shares[places, of_cells], (codes[places, of_cells], of_cells)))
    has_cell = csr_array((np.ones(len(cells)), (cells, owners)))
    n_researchers = np.diff((has_item @ has_cell).indptr)
    return Items(names, codes[:, cells], shares[:, cells], n_researchers)


def _with_gaps_filled(cells: Ints, texts: pd.Series, owners: Ints) -> Ints:
    """Give a gap its author's commonest value. Of equally common ones the first by text is taken."""
    known = pd.DataFrame({"owner": owners, "cell": cells})[cells >= 0]
    tallies = known.value_counts().reset_index()
    tallies["text"] = texts.to_numpy()[tallies["cell"]]
    tallies = tallies.sort_values(["count", "text"], ascending=[False, True])
    commonest = tallies.drop_duplicates("owner")
    cell_of_owner = np.full(owners.max() + 1, -1)
    cell_of_owner[commonest["owner"]] = commonest["cell"]
    return np.where(cells < 0, cell_of_owner[owners], cells)


def _joined(value: Any) -> Any:
    if not types.is_list_like(value):
        return value
    return "; ".join(map(str, value)) or None
