"""One file a person: whose each file is, and which of its records are theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import pandas as pd

from qsem.data.exports import people
from qsem.data.exports.authors import commonest, with_orcids
from qsem.data.exports.names import bare_id, loose_key, may_be_one_name, mentions, n_shared_words
from qsem.errors import DataError, counted, listing, quote

_SAME_DOWNLOAD = 0.9  # of two files' papers in common
_FEWEST_TO_TELL = 3
_OFTEN = 0.25  # of a file's papers


@dataclass(frozen=True)
class _Owner:
    file: str
    person: str  # as the file is named
    author: str
    name: str
    named: set[str]  # the papers that have them, by id or name
    papers: set[str]  # all of the file's


def check_one_person_a_name(
    records: pd.DataFrame, files: Sequence[str], persons: Sequence[str]
) -> None:
    """For files whose author lists are too short to show whose they are."""
    papers = records.groupby("file")["paper"].agg(set)
    for one, other in combinations(range(len(files)), 2):
        common = len(papers[one] & papers[other])
        if persons[one] != persons[other] and common >= max(
            _SAME_DOWNLOAD * len(papers[one] | papers[other]), _FEWEST_TO_TELL
        ):
            raise DataError(
                f"{files[one]} and {files[other]} hold the same papers. Remove the copy, or download "
                "it again."
            )
        fewer = min(len(papers[one]), len(papers[other]))
        if persons[one] == persons[other] and common < _SAME_DOWNLOAD * fewer:
            raise DataError(
                f"{files[one]} and {files[other]} have one name, but different papers. Name each "
                "file after its person; select= (--select) joins two names as aliases."
            )


def owned(
    records: pd.DataFrame,
    authorships: pd.DataFrame,
    files: Sequence[str],
    persons: Sequence[str],
    uncertain: pd.Series,
) -> tuple[pd.Series, list[str]]:
    """Which records are their file's owner's, and notes. `uncertain` ones may lack them unseen."""
    known = authorships[authorships["author"] != ""]
    by_id = bool((known["id"] != "").any())
    known = known.assign(who=known["author"] if by_id else known["name"].map(loose_key))
    totals, notes = known.drop_duplicates(["paper", "who"])["who"].value_counts(), []
    theirs, owners, orcid_holders = uncertain.copy(), [], with_orcids(known)
    for place, own in known.groupby("file"):
        file, person = files[int(str(place))], persons[int(str(place))]
        author, name = _owner(own, person, totals)
        if not author:
            raise people.no_selection(
                authorships, f"Nobody is on most papers of {file}, so it is not one person's. It"
            )
        _check_name_fits(own, file, person, author, name)
        alike = own["name"].map(
            {other: may_be_one_name(name, other) for other in own["name"].unique()}
        )
        alike &= ~own["paper"].isin(own["paper"][own["author"] == author])
        if author in orcid_holders:
            alike &= ~own["author"].isin(orcid_holders)
        rows, in_file = own[alike | (own["author"] == author)], records["file"] == place
        theirs |= in_file & records["paper"].isin(rows["paper"])
        owners.append(
            _Owner(file, person, author, name, set(rows["paper"]), set(records["paper"][in_file]))
        )
        if len(further := sorted(set(rows["author"]) - {author})):
            notes.append(
                f"{file}: counted {counted(own['paper'][alike].nunique(), 'paper')} of "
                f"{listing(further, 5)} for its owner, {quote(author)}, since the names are alike. "
                "Remove those of a namesake."
            )
        if len(
            lacking := records["title"].where(records["title"] != "", records["paper"])[
                in_file & ~theirs
            ]
        ):
            notes.append(
                f"{file}: set aside {counted(len(lacking), 'record')} without {quote(name)} among the "
                f"authors: {listing(lacking, 3)}. If they have another name, list it as an alias in "
                "select= (--select)."
            )
    _check_one_each(owners, by_id, authorships)
    if unlike := [
        f"{own.person}: {own.name}"
        for own in owners
        if not _likeness(own.person, own.author, own.name)
    ]:
        notes.append(f"Check the owners of the files not named after them: {listing(unlike, 100)}.")
    notes += _only_elsewhere(owners, known, records) if by_id else []
    return theirs, notes


def _owner(own: pd.DataFrame, person: str, totals: pd.Series) -> tuple[str, str]:
    """Of those on most papers: whom the file's name mentions, or who is on most, or least elsewhere."""
    half, counts = own["paper"].nunique() / 2, own["paper"].groupby(own["who"]).nunique()
    # Someone with several ids may be on most papers only by name.
    by_name = own["paper"].groupby(own["key"]).transform("nunique").where(own["key"] != "", 0)
    frequent = own[(own["who"].map(counts) > half) | (by_name > half)]
    authors = commonest(frequent["author"], frequent["who"])
    names = commonest(frequent["name"], frequent["who"]).reindex(authors.index).fillna(authors)
    likeness = {who: _likeness(person, authors[who], names[who]) for who in authors.index}
    order = sorted(
        (who for who in authors.index if counts[who] > half or likeness[who]),
        key=lambda who: (
            -likeness[who],
            -counts[who],
            not mentions(person, names[who]),
            totals[who],
            who,
        ),
    )
    return (authors[order[0]], names[order[0]]) if order else ("", "")


def _likeness(person: str, author: str, name: str) -> int:
    """How well a file's name fits an author."""
    return int(bare_id(person) == author) or n_shared_words(person, name)


def _check_name_fits(own: pd.DataFrame, file: str, person: str, author: str, name: str) -> None:
    if any(_likeness(person, author, other) for other in set(own["name"][own["author"] == author])):
        return
    counts = own["paper"].groupby(own["name"].map(loose_key)).transform("nunique")
    often = set(own["name"][counts > _OFTEN * own["paper"].nunique()])
    if meant := sorted(other for other in often if mentions(person, other)):
        raise DataError(
            f"{file} seems named after {quote(meant[0])}, but most of its papers are by {quote(name)}. "
            "Rename it or download it again, or name the people with select= (--select)."
        )


def _only_elsewhere(owners: list[_Owner], known: pd.DataFrame, records: pd.DataFrame) -> list[str]:
    """Not added, since a paper may have been taken out of a person's file on purpose."""
    usable = known[known["record"].map(records["left_out"]) == ""]
    theirs = usable[usable["author"].isin([own.author for own in owners])]
    papers, notes = theirs.groupby("author")["paper"].agg(set), []
    for own in owners:
        given = (other.papers for other in owners if other.person == own.person)
        if lacking := papers.get(own.author, set()).difference(*given):
            notes.append(
                f"{own.file} lacks {counted(len(lacking), 'paper')} that other files give to "
                f"{quote(own.name)}, not counted: {listing(sorted(lacking), 3)}. If it is incomplete, "
                "download it again."
            )
    return notes


def _check_one_each(owners: list[_Owner], by_id: bool, authorships: pd.DataFrame) -> None:
    for one, other in permutations(owners, 2):
        both = f"{one.file} and {other.file}"
        if one.person == other.person:
            if one.author != other.author:
                raise DataError(
                    f"{both} have one name, but are of {quote(one.author)} and {quote(other.author)}. "
                    "Rename one."
                )
            continue
        namesakes = not (by_id or one.named & other.named) and all(
            mentions(own.person, own.name) for own in (one, other)
        )
        if one.author == other.author and not namesakes:
            raise DataError(
                f"{both} are both of {quote(one.name)}. Remove the copy; or, if the folder does not "
                "have one file a person, name the people with select= (--select)."
            )
        if (
            mentions(one.person, other.name)
            and not mentions(one.person, one.name)
            and not mentions(other.person, other.name)
        ):
            raise DataError(
                f"{one.file} holds the papers of {quote(one.name)}, and {other.file} those of "
                f"{quote(other.name)}. Rename them."
            )
        strays = (
            authorships[authorships["paper"].isin(one.papers - one.named - other.papers)]
            if one.papers - one.named
            else authorships[:0]
        )
        if (strays["author"] == other.author).any():
            raise people.no_selection(
                authorships,
                f"{both} both hold papers of {quote(other.name)}, so the folder does not have one file "
                "a person. Each file",
            )
