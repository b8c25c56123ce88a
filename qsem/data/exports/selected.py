"""Deciding which authorships are of the people in select= or aliases=.

Each person has aliases, which are ids or names. A row is an authorship's label in the index.
"""

import re
from collections.abc import Iterable
from itertools import chain, product

import pandas as pd

from qsem.data.cells import grouped, map_distinct
from qsem.data.exports.authors import authors_with_orcid, has_author_ids, other_ids
from qsem.data.people.lists import People
from qsem.data.people.names import (
    ORCID,
    NameIndex,
    bare_id,
    is_id,
    loose_key,
    may_be_one_name,
    mentions,
    name_key,
)
from qsem.errors import DataError, counted, listing, quote


class _Finder:
    """The authorships, with tables that lead from these people's ids and names to their rows."""

    def __init__(self, authorships: pd.DataFrame, people: People) -> None:
        aliases = list(chain.from_iterable(people.values()))
        ids = pd.concat([authorships["id"], other_ids(authorships)])
        names = pd.concat([authorships["name"], authorships["short_name"]])
        if all(map(is_id, aliases)):
            names = names.iloc[:0]  # making the keys of all names takes time
        self._authorships = authorships
        self.rows_of_id = _rows_by_value(ids, map(bare_id, aliases))
        self._rows_of_name = _rows_by_value(map_distinct(names, name_key), map(name_key, aliases))
        self.authors = authorships["author"].tolist()
        self.names = authorships["name"].tolist()
        self.all_names = NameIndex(names.unique().tolist())
        self._has_author_ids = has_author_ids(authorships)
        # Author ids say more than ORCIDs do.
        self._orcid_holders = set() if self._has_author_ids else authors_with_orcid(authorships)

    def rows_of(self, ids: list[str], names: list[str]) -> list[int]:
        """Return the rows that have one of a person's ids or names.

        If both the export and the person have ids, the names are only labels and find nothing.
        """
        rows = [row for author_id in ids for row in self.rows_of_id.get(author_id, [])]
        if ids and self._has_author_ids:
            return rows
        by_id = {self.authors[row] for row in rows}
        has_orcid = any(re.fullmatch(ORCID, one) for one in ids) or by_id & self._orcid_holders
        for name in names:
            named_rows = self._rows_of_name.get(name_key(name), [])
            by_name = {self.authors[row] for row in named_rows} - {""}
            if has_orcid and self._orcid_holders & (by_name - by_id):
                continue  # A namesake has another ORCID, so this name cannot be trusted.
            if len(by_name) > 1:
                self._check_one_person(name, named_rows, by_id)
            rows += named_rows
        return rows

    def _check_one_person(self, name: str, rows: list[int], by_id: set[str]) -> None:
        """Refuse namesakes, unless the person's ids have found all of them who have an id."""
        namesakes = self._authorships.loc[rows].query("author != ''")
        if by_id and by_id.issuperset(namesakes["author"][namesakes["other_ids"] != ""]):
            return
        n_papers = namesakes.groupby("author")["paper"].nunique().sort_values(ascending=False)
        choices = (f"{author} ({counted(count, 'paper')})" for author, count in n_papers.items())
        raise DataError(
            f"{quote(name)} fits several authors: {', '.join(choices)}. Select the right "
            "one by id; if they are one person, give all their ids as that person's aliases."
        )

    def other_names(self, person: str, ids: list[str], names: list[str]) -> list[str]:
        """Say which of a person's ids go with none of their names.

        Refuse the ids if that holds for all of them, and another author does have such a name.
        """
        name_of_id = {}
        for author_id in ids:
            spellings = {self.names[row] for row in self.rows_of_id[author_id]} - {""}
            pairs = list(product(names, spellings))
            if pairs and not any(mentions(*pair) or may_be_one_name(*pair) for pair in pairs):
                name_of_id[author_id] = min(spellings)
        if ids and len(name_of_id) == len(ids) and any(map(self.all_names.spellings_of, names)):
            raise DataError(
                f"The id given for {quote(person)} is that of {listing(name_of_id.values())}, while "
                f"another author is called {quote(person)}. Check the ids; if it is one person, give "
                "both names as aliases."
            )
        return [f"{person}: {author_id} is {name}" for author_id, name in name_of_id.items()]


def _rows_by_value(values: pd.Series, wanted: Iterable[str]) -> dict[str, list[int]]:
    """Return the rows of each wanted value. The empty text never is wanted."""
    found = values[values.isin(set(wanted) - {""})]
    return grouped(found.tolist(), found.index)


def select_authorships(authorships: pd.DataFrame, people: People) -> tuple[pd.Series, list[str]]:
    """Return the person of each authorship of these people, indexed by its row, and notes.

    Check that each person's ids and names agree.
    """
    finder = _Finder(authorships, people)
    # An authorship without a known author stands for itself.
    authors = [author or row for row, author in enumerate(finder.authors)]
    person_of_author: dict[object, str] = {}
    unused_ids = []
    doubts = []
    for person, aliases in people.items():
        names = [one for one in aliases if not is_id(one) and bare_id(one) not in finder.rows_of_id]
        ids = list(dict.fromkeys(bare_id(alias) for alias in aliases if alias not in names))
        for row in finder.rows_of(ids, names):
            first_person = person_of_author.setdefault(authors[row], person)
            if first_person != person:
                raise DataError(
                    f"{quote(first_person)} and {quote(person)} are the same author, "
                    f"{quote(finder.authors[row])}. List each person once, with their aliases."
                )
        used_ids = [author_id for author_id in ids if author_id in finder.rows_of_id]
        unused_ids += [author_id for author_id in ids if used_ids and author_id not in used_ids]
        doubts += finder.other_names(person, used_ids, names)

    persons = pd.Series(map(person_of_author.get, authors), dtype=object).dropna().astype(str)
    notes = []
    if unused_ids:
        notes.append(f"No record has these ids in select=: {listing(unused_ids, 100)}.")
    if doubts:
        notes.append(f"Check these ids, which have another name: {listing(doubts, 100)}.")
    return persons, notes


def near_miss_notes(authorships: pd.DataFrame, persons: pd.Series, people: People) -> list[str]:
    """Name the unselected authors who have a selected person's first initial and surname."""
    names_of_person = grouped(persons, authorships["name"][persons.index])
    keys_of_person = {
        person: set(map(loose_key, {*aliases, *names_of_person.get(person, [])}))
        for person, aliases in people.items()
    }
    others = authorships.drop(index=persons.index)
    rows_of_key = _rows_by_value(
        map_distinct(others["name"], loose_key), chain(*keys_of_person.values())
    )
    ids = others["id"].where(others["id"] != "", others["other_ids"])
    labels = others["name"] + (" " + ids).str.rstrip()
    notes = []
    for person, keys in keys_of_person.items():
        rows = [row for key in keys for row in rows_of_key.get(key, [])]
        if not rows:
            continue
        alike = others["paper"][rows].groupby(labels[rows]).nunique()
        n_papers = alike.sort_values(ascending=False, kind="stable")
        entries = [f"{label}: {counted(count, 'paper')}" for label, count in n_papers.items()]
        notes.append(
            f"Not counted for {quote(person)}, but alike: {listing(entries, 4)}. "
            "If that is the same person, give aliases= (--alias)."
        )
    return notes
