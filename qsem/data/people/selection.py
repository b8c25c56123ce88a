"""The options select= and aliases=, which say whose careers to keep, and under which names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import pandas as pd

from qsem.data.cells import grouped, tidy_text
from qsem.data.options import Everything
from qsem.data.people.lists import People
from qsem.data.people.names import name_key
from qsem.data.records import Records
from qsem.data.table import Table
from qsem.errors import DataError, counted, listing, quote
from qsem.notes import Note


@dataclass(frozen=True)
class Choice:
    """The people whom the user has named, with their aliases, and what becomes of all others.

    With `is_closed`, the others are left out. With `has_all_authors`, they include an export's
    co-authors. With neither, they are whoever a table or a folder is about.
    """

    people: People = field(default_factory=dict)
    is_closed: bool = False
    has_all_authors: bool = False

    @classmethod
    def of(cls, select: People | Everything | None, aliases: People | Everything) -> "Choice":
        """Join the two options. Aliases of someone in select= are added to theirs."""
        if isinstance(aliases, Everything) or any(len(names) < 2 for names in aliases.values()):
            raise DataError(
                'aliases= (--alias) takes two or more names or ids of each person, as in "Example, Ab; '
                'Sample, Ab". To choose people, use select= (--select).'
            )
        if not isinstance(select, dict):
            return cls(aliases, has_all_authors=select is not None)
        people = dict(select)
        person_of_key = {name_key(alias): person for person in people for alias in people[person]}
        for names in aliases.values():
            person = next(filter(None, map(person_of_key.get, map(name_key, names))), None)
            if person is None:
                raise DataError(f"aliases= has {listing(names)}, but select= has none of them.")
            people[person] = list(dict.fromkeys(people[person] + names))
        return cls(people, is_closed=True)

    @cached_property
    def person_of_alias(self) -> dict[str, str]:
        """The person of each alias. An alias that two people have is refused."""
        persons: dict[str, str] = {}
        for person, aliases in self.people.items():
            for alias in aliases:
                first = persons.setdefault(alias, person)
                if first != person:
                    raise DataError(
                        f"{quote(alias)} is given to both {quote(first)} and {quote(person)}."
                    )
        return persons

    def persons_of(self, ids: pd.Series) -> pd.Series:
        """Return the ids, with each alias replaced by its person."""
        return ids.map(self.person_of_alias).fillna(ids) if self.people else ids

    def check_aliases_used(self, found: Iterable[object]) -> None:
        """Refuse aliases= of which none fits anyone. `found` has the people who were found."""
        unused = [] if self.is_closed else sorted(self.people.keys() - set(found))
        if unused:
            raise DataError(
                f"Nobody in the data has any of the aliases of {listing(unused)}. Write one of them as "
                "the data do, or as the person's file is named."
            )


def only_selected(parts: list[Records], choice: Choice, found: Iterable[str] = ()) -> list[Records]:
    """Apply the choice to tables that have a researcher on each row.

    `found` has the people whose aliases have been of use already.
    """
    if not choice.people:
        return parts
    notes = [] if choice.is_closed else _notes_on_unused_aliases(parts, choice, set(found))
    parts = [_selected_rows(part, choice) for part in parts]
    parts[-1] = parts[-1].with_papers(parts[-1].papers.frame, *notes)
    researchers = (part.papers.frame["researcher"].unique() for part in parts)
    choice.check_aliases_used(chain(found, *researchers))
    if all(part.papers.frame.empty for part in parts):
        raise DataError(
            f"Nobody in select= ({listing(choice.people, 5)}) has a paper. Write the ids as the "
            "data do."
        )
    return parts


def _notes_on_unused_aliases(parts: list[Records], choice: Choice, found: set[str]) -> list[str]:
    """Name the aliases that join nothing, as a typing error does. A first one may be a new name."""
    in_data: set[str] = set()
    for part in parts:
        for _, column in part.papers.frame.filter(["researcher", "name"]).items():
            in_data.update(tidy_text(column.dropna().drop_duplicates()))
    unused = []
    for person, aliases in choice.people.items():
        if person not in found:
            unused += [alias for alias in aliases[1:] if alias not in in_data]
    if not unused:
        return []
    return [f"Nobody in the data has the alias {listing(unused, 100)}. Check the spelling."]


def _selected_rows(records: Records, choice: Choice) -> Records:
    """Keep the selected people's rows of a table that has a researcher on each row.

    Ids match as text. Rows under an alias get the id of its person. Where the table has names beside
    its ids, an alias that is no id may be a name.
    """
    person_of_alias = choice.person_of_alias
    table = records.papers
    codes, distinct_ids = pd.factorize(table.frame["researcher"])
    ids = tidy_text(distinct_ids)
    persons = ids.map(person_of_alias)
    if "name" in table.frame:
        unmatched = person_of_alias.keys() - set(ids)
        persons = ids.map(_persons_by_name(table, person_of_alias, unmatched) | person_of_alias)
    if not choice.is_closed:
        persons = persons.astype(object).fillna(ids)
    is_selected = persons.notna()
    if records.is_wide and persons[is_selected].duplicated().any():
        raise DataError(
            f"{table.name} holds whole careers, so aliases cannot join two of its rows."
        )

    # A row without an id stays, so that a later check can report it.
    is_kept = (codes < 0) | is_selected.to_numpy()[codes]
    frame = table.frame[is_kept]
    if (persons[is_selected] != ids[is_selected]).any():
        frame = frame.assign(researcher=persons.array.take(codes[is_kept], allow_fill=True))
    if is_kept.all():
        return records.with_papers(frame)
    statement = (
        f"set aside {counted(len(table.frame) - len(frame), 'paper')} of "
        f"{counted((~is_selected).sum(), 'researcher')} not selected: {listing(ids[~is_selected], 5)}."
    )
    return records.with_papers(frame, Note(statement, source=table.name))


def _persons_by_name(
    table: Table, person_of_alias: dict[str, str], names: set[str]
) -> dict[str, str]:
    """Return the person of each id that goes with one of these names. Refuse namesakes."""
    pairs = table.frame[["researcher", "name"]].dropna().drop_duplicates()
    ids_by_name = grouped(tidy_text(pairs["name"]), tidy_text(pairs["researcher"]))
    persons = {}
    for name in sorted(names & ids_by_name.keys()):
        ids_of_name = ids_by_name[name]
        person = person_of_alias[name]
        if person in map(person_of_alias.get, ids_of_name):
            continue
        if len(ids_of_name) > 1:
            raise DataError(
                f"{quote(name)} fits several researchers: {listing(ids_of_name)}. Select by id."
            )
        persons[ids_of_name[0]] = person
    return persons
