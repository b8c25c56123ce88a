"""The authorships of the people who were selected."""

import re
from collections.abc import Iterable

import pandas as pd

from qsem.data.exports.authors import commonest, with_orcids
from qsem.data.exports.names import (
    ORCID,
    bare_id,
    is_id,
    loose_key,
    may_be_one_name,
    mentions,
    n_shared_words,
    name_key,
)
from qsem.data.selection import People
from qsem.errors import DataError, counted, listing, quote

_MOST_SHOWN = 15


def no_selection(authorships: pd.DataFrame, source: str) -> DataError:
    known = authorships[authorships["author"] != ""].drop_duplicates(["paper", "author"])
    names, counts = (
        commonest(known["name"], known["author"]),
        known["author"].value_counts().sort_index(),
    )
    lines = [
        f"  {count:>5,}  {quote(author)}"
        + f" {quote(names.get(author))}" * (names.get(author, author) != author)
        for author, count in counts.sort_values(ascending=False, kind="stable")
        .head(_MOST_SHOWN)
        .items()
    ]
    return DataError(
        f"{source} lists every co-author, but holds whole careers only of the people who were "
        "searched for. Name them with qsem.read(..., select=[...]) or --select, by id or "
        "name. If it really holds everyone's whole career, use select=qsem.ALL (--select ALL). The "
        "most frequent authors, with their records:\n" + "\n".join(lines)
    )


def chosen(authorships: pd.DataFrame, people: People) -> tuple[pd.Series, list[str]]:
    """The person of each authorship that has one, and notes on near misses."""
    by_id = bool((authorships["id"] != "").any())
    short = authorships["short_name"].map(name_key)
    ids = pd.concat([authorships["id"], authorships["other_ids"].str.split().explode().dropna()])
    rows_of_id, rows_of_name = (
        _rows_by_value(own) for own in (ids, pd.concat([authorships["key"], short]))
    )
    rows_of_author = _rows_by_value(authorships["author"])
    orcid_holders = set() if by_id else with_orcids(authorships)
    owners: dict[int, str] = {}
    by_number: dict[str, dict[str, list[int]]] = {}
    for person, aliases in people.items():
        numbers = [
            bare_id(alias) for alias in aliases if is_id(alias) or bare_id(alias) in rows_of_id
        ]
        by_number[person] = {id_: rows_of_id.get(id_, []) for id_ in numbers}
        found = dict(by_number[person])
        given = {authorships["author"][row] for own in found.values() for row in own}
        has_orcid = any(re.fullmatch(ORCID, id_) for id_ in numbers) or given & orcid_holders
        for alias in (
            alias for alias in aliases if bare_id(alias) not in numbers and not (by_id and numbers)
        ):
            named = rows_of_name.get(name_key(alias), [])
            authors = authorships["author"][named].replace("", None).dropna()
            if has_orcid and (set(authors) - given) & orcid_holders:
                continue  # a namesake bears it, so only the ids count
            found[alias] = named
            with_ids = set(authors[authorships["other_ids"][authors.index] != ""])
            if authors.nunique() > 1 and not (given and with_ids <= given):
                counts = (
                    f"{author} ({counted(n, 'paper')})"
                    for author, n in authors.value_counts().items()
                )
                raise DataError(
                    f"{quote(alias)} fits several authors: {', '.join(counts)}. Select the right "
                    "one by id; if they are one person, give all their ids as that person's aliases."
                )
        rows = {row for own in found.values() for row in own}
        rows |= {
            row
            for author in set(authorships["author"][list(rows)])
            for row in rows_of_author.get(author, [])
        }
        for row in rows:
            if owners.setdefault(row, person) != person:
                raise DataError(
                    f"{quote(owners[row])} and {quote(person)} are the same author, "
                    f"{quote(authorships['author'][row])}. List each person once, with their aliases."
                )
    persons = pd.Series(owners, dtype=str)
    _check_not_swapped(authorships["name"][persons.index], persons)
    notes = _checked_ids(authorships["name"], people, by_number)
    return persons, notes + _near_misses(authorships, persons, people)


def _check_not_swapped(names: pd.Series, persons: pd.Series) -> None:
    usual = commonest(names, persons)
    strangers = {
        str(person): name for person, name in usual.items() if not mentions(str(person), name)
    }
    for person, name in strangers.items():
        if any(may_be_one_name(other, name) for other in strangers):
            raise DataError(
                f"The id given for {quote(person)} is that of {quote(name)}, who is on the list too. "
                "Check the ids."
            )


def _checked_ids(
    names: pd.Series, people: People, by_number: dict[str, dict[str, list[int]]]
) -> list[str]:
    """Notes on ids that find nothing, or another name. One that is plainly wrong is an error."""
    unused, strange = [], []
    for person, rows_of_id in by_number.items():
        found = {id_: sorted(set(names[rows]) - {""}) for id_, rows in rows_of_id.items() if rows}
        unused += [id_ for id_ in rows_of_id if found and id_ not in found]
        labels = [alias for alias in people[person] if bare_id(alias) not in rows_of_id]
        others = {
            id_: own[0]
            for id_, own in found.items()
            if labels and own and not any(mentions(label, name) for label in labels for name in own)
        }
        strange += [f"{person}: {id_} is {name}" for id_, name in others.items()]
        if others and len(others) == len(found) and _names_another(labels, others.values(), names):
            raise DataError(
                f"The id given for {quote(person)} is that of {listing(others.values())}, while "
                f"another author is called {quote(person)}. Check the ids; if it is one person, give "
                "both names as aliases."
            )
    notes = [f"No record has these ids in select=: {listing(unused, 100)}."] * bool(unused)
    return notes + [f"Check these ids, which have another name: {listing(strange, 100)}."] * bool(
        strange
    )


def _names_another(labels: list[str], found: Iterable[str], names: pd.Series) -> bool:
    """A label that shares a word with the name found may be another spelling of it."""
    shares = any(n_shared_words(label, name) for name in found for label in labels)
    return any(
        name_key(label) == name_key(name) if shares else may_be_one_name(label, name)
        for name in names.unique()
        for label in labels
    )


def _rows_by_value(values: pd.Series) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, value in zip(values.index, values, strict=True):
        if value:
            rows.setdefault(value, []).append(row)
    return rows


def _near_misses(authorships: pd.DataFrame, persons: pd.Series, people: People) -> list[str]:
    others = authorships.drop(index=persons.index).drop_duplicates(["paper", "author", "name"])
    alike = _rows_by_value(others["name"].map(loose_key))
    notes = []
    for person, aliases in people.items():
        names = {
            *(alias for alias in aliases if not is_id(alias)),
            *authorships["name"][persons.index[persons == person]],
        }
        near = others.loc[sorted({row for name in names for row in alike.get(loose_key(name), [])})]
        shown = (
            near["name"]
            + (" " + near["id"].where(near["id"] != "", near["other_ids"])).str.rstrip()
        )
        if len(near):
            counts = shown.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            found = [f"{name}: {counted(n, 'paper')}" for name, n in counts.items()]
            notes.append(
                f"Not counted for {quote(person)}, but alike: {listing(found, 4)}. "
                "Add an alias if that is the same person."
            )
    return notes
