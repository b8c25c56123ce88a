"""Deciding whose each file is, and so whose the papers are whose author lists are cut short.

A file's person is the file's name without its ending, and becomes the researcher's id. A file's
owner is the author whose papers it holds. Usually the file is named after its owner.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from qsem.data.careers import titles_of
from qsem.data.cells import grouped, map_distinct
from qsem.data.exports.authors import (
    authors_with_orcid,
    has_author_ids,
    selection_needed,
    with_known_author,
)
from qsem.data.papers.cuts import on_most_rows
from qsem.data.people.names import (
    bare_id,
    label_words,
    loose_key,
    may_be_one_name,
    mentions,
    n_shared_words,
    surname_key,
)
from qsem.errors import DataError, counted, listing, quote

# Two files are copies if they have this share of their papers in common, and at least this many.
_SHARE_IN_COPIES = 0.9
_FEWEST_PAPERS_OF_COPY = 3
# A co-author is frequent if they are on more than this share of a file's papers.
_SHARE_OF_FREQUENT_COAUTHOR = 0.25
# Someone who is on this share of a file's whole lists was searched for.
_SHARE_OF_OWNER = 0.9
# Even where all lists are cut, the owner of a file shows in this share of them.
_SMALLEST_VISIBLE_SHARE = 0.2

_HOW_TO_JOIN = 'join their names with aliases= (--alias "FIRST; SECOND")'


def find_owned_records(
    records: pd.DataFrame,
    authorships: pd.DataFrame,
    files: pd.DataFrame,
    person_of_alias: Mapping[str, str],
) -> tuple[pd.Series, pd.Series, list[str]]:
    """Return whether each record is a paper of its file's owner, each file's owner's name, and notes.

    `files` has each file's `title` and `person`. A record whose list of authors is missing or cut
    short may hide the owner, so it is kept.
    """
    known = with_known_author(authorships)
    researchers = [person_of_alias.get(person, person) for person in files["person"]]
    files = _with_owners(files.assign(researcher=researchers), known)
    _check_one_file_a_person(files, records, has_author_ids(known))

    # A file's name may be an alias too, of an author under another name.
    rows = known.join(files[["owner", "owner_as_listed", "owner_name", "researcher"]], on="file")
    is_owner = (rows["author"] == rows["owner"]) | (rows["author"] == rows["researcher"])
    others = rows[~rows["record"].isin(rows["record"][is_owner])]
    # These seem to be the owner under another id or spelling, unless both have an ORCID.
    orcid_holders = authors_with_orcid(known.assign(author=known["as_listed"]))
    others = others[~others[["as_listed", "owner_as_listed"]].isin(orcid_holders).all(axis=1)]
    similar = others.loc[list(map(may_be_one_name, others["owner_name"], others["name"]))]

    lacks_owner = ~records["is_list_cut"] & records.index.isin(rows["record"])
    lacks_owner &= ~records.index.isin([*rows["record"][is_owner], *similar["record"]])
    notes = _notes_on_files(files, similar, records[lacks_owner])
    missing = _missing_papers(files, records, known, lacks_owner)
    return ~lacks_owner, files["owner_name"], notes + (missing if has_author_ids(known) else [])


def _with_owners(files: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Return the files that list any author, with owner, owner_as_listed, owner_name and likeness.

    The owner is on more than half of a file's papers, counting similar names, since someone's papers
    may be divided among ids and spellings. Of several, the one whose name fits the file's best is
    preferred, then the one on most of its papers, then the one with fewest papers in all files.
    Authors whom aliases join share their papers and their fit. The commonest of them stands for all,
    so that an alias does not change which names are similar to the owner's.
    """
    papers = pd.Series(pd.factorize(known["paper"])[0], known.index)
    file = known["file"]
    as_listed = known["as_listed"]
    alike = map_distinct(known["name"], loose_key).mask(known["name"] == "", as_listed)
    n_own, n_joined, n_alike = (
        papers.groupby([file, key], sort=False).transform("nunique")
        for key in (as_listed, known["author"], alike)
    )
    counted_rows = known[["file", "author", "as_listed", "name"]].assign(
        share=np.maximum(n_joined, n_alike) / papers.groupby(file).transform("nunique"),
        n_own=n_own,
        rarity=-papers.groupby(as_listed, sort=False).transform("nunique"),
    )
    is_frequent = counted_rows["share"] > _SHARE_OF_FREQUENT_COAUTHOR
    frequent = counted_rows[is_frequent].value_counts().reset_index().join(files, on="file")
    frequent["fit"] = list(
        map(_likeness, frequent["person"], frequent["as_listed"], frequent["name"])
    )
    frequent["likeness"] = frequent.groupby(["file", "author"])["fit"].transform("max")
    ranked = frequent[frequent["share"] > 0.5].sort_values(
        ["likeness", "share", "n_own", "rarity", "fit", "count", "as_listed", "name"],
        ascending=False,
    )
    owners = ranked.drop_duplicates("file").set_index("file").sort_index()
    # An alias that joins the owner with the file's name says that the file is theirs.
    is_confirmed = owners["author"] == owners["researcher"]
    owners["likeness"] = np.maximum(owners["likeness"], is_confirmed)

    for title in files["title"].iloc[np.setdiff1d(file.unique(), owners.index)]:
        subject = f"Nobody is on most papers of {title}, so it is not one person's. It"
        raise selection_needed(known, subject)
    misnamed = owners[owners["likeness"] == 0]
    row: Any
    for row in frequent[frequent["file"].isin(misnamed.index)].itertuples():
        if mentions(row.person, row.name):
            raise DataError(
                f"{row.title} seems named after {quote(row.name)}, but most of its papers are by "
                f"{quote(owners['name'][row.file])}. Rename it or download it again, or name the "
                "people with select= (--select)."
            )
    return owners.rename(
        columns={"author": "owner", "as_listed": "owner_as_listed", "name": "owner_name"}
    )


def _likeness(person: str, author: str, name: str) -> int:
    """Return how well a file's name fits an author: 1 for their id, or else the words shared."""
    if bare_id(person) == author:
        return 1
    return n_shared_words(person, name)


def _check_one_file_a_person(files: pd.DataFrame, records: pd.DataFrame, with_ids: bool) -> None:
    """Refuse any two files whose names and owners contradict each other."""
    for first, second in _pairs(files, "person"):
        if first.owner != second.owner:
            raise DataError(
                f"{first.title} and {second.title} have one name, but are of {quote(first.owner)} and "
                f"{quote(second.owner)}. Rename one."
            )

    for first, second in _pairs(files, "owner"):
        papers = records["paper"][records["file"] == first.Index]
        share_a_paper = papers.isin(records["paper"][records["file"] == second.Index]).any()
        # Names that differ only in a number are those of one person's pages.
        are_named_apart = label_words(first.person) - {""} != label_words(second.person) - {""}
        may_be_namesakes = first.likeness and second.likeness and are_named_apart
        is_one_person = with_ids or share_a_paper or not may_be_namesakes
        if is_one_person and first.researcher != second.researcher:
            raise DataError(
                f"{first.title} and {second.title} are both of {quote(first.owner_name)}. Remove the "
                f"copy. If they are parts of one list, {_HOW_TO_JOIN}. If the folder does not have "
                "one file a person, name the people with select= (--select)."
            )

    misnamed: list[Any] = list(files[files["likeness"] == 0].itertuples())
    file_of_surname = {surname_key(file.owner_name): file for file in misnamed}
    for first in misnamed:
        for second in filter(None, map(file_of_surname.get, label_words(first.person))):
            raise DataError(
                f"{first.title} holds the papers of {quote(first.owner_name)}, and {second.title} "
                f"those of {quote(second.owner_name)}. Rename them."
            )


def _pairs(files: pd.DataFrame, column: str) -> list[tuple[Any, Any]]:
    """Return the rows of each two files that agree in this column."""
    groups = grouped(files[column], files.itertuples()).values()
    return [pair for group in groups for pair in combinations(group, 2)]


def _notes_on_files(
    files: pd.DataFrame, similar: pd.DataFrame, set_aside: pd.DataFrame
) -> list[str]:
    """Collect the notes on similar names, on records set aside, and on owners to be checked."""
    notes = []
    similar_authors = grouped(similar["file"], similar["author"])
    n_similar = similar.groupby("file")["record"].nunique()
    titles = grouped(set_aside["file"], titles_of(set_aside))
    file: Any
    for file in files.itertuples():
        if file.Index in similar_authors:
            notes.append(
                f"{file.title}: counted {counted(n_similar[file.Index], 'paper')} of "
                f"{listing(sorted(set(similar_authors[file.Index])), 5)} for its owner, "
                f"{quote(file.owner)}, since the names are alike. Remove those of a namesake."
            )
        if file.Index in titles:
            notes.append(
                f"{file.title}: set aside {counted(len(titles[file.Index]), 'record')} without "
                f"{quote(file.owner_name)} among the authors: {listing(titles[file.Index], 3)}. If "
                f'they have another name, give aliases= (--alias "{file.person}; OTHER NAME").'
            )
    unconfirmed = files[files["likeness"] == 0]
    if len(unconfirmed):
        owners = unconfirmed["person"] + ": " + unconfirmed["owner_name"]
        notes.append(f"Check the owners of the files not named after them: {listing(owners, 100)}.")
    return notes


def _missing_papers(
    files: pd.DataFrame, records: pd.DataFrame, known: pd.DataFrame, lacks_owner: pd.Series
) -> list[str]:
    """Name each file that lacks papers which other people's files give to its owner.

    These papers are not added, since they may have been taken out of the file on purpose. But if
    such papers are a large part of a file, and not its owner's either, the folder is refused.
    """
    held = records[["file", "paper"]].join(files["researcher"], on="file")
    only_files = files.drop_duplicates("owner", keep=False)
    by_owners = known[["author", "paper", "record"]].merge(
        only_files[["owner", "owner_name", "researcher", "title"]],
        left_on="author",
        right_on="owner",
    )
    found = by_owners.merge(held, how="left", on=["researcher", "paper"])
    missing = found[found["file"].isna() & (found["record"].map(records["left_out"]) == "")]
    strays = missing[missing["record"].map(lacks_owner).astype(bool)]
    strays = strays.assign(file=strays["record"].map(records["file"]))
    shares = strays["file"].map(strays["file"].value_counts() / records["file"].value_counts())
    row: Any
    for row in strays[shares > _SHARE_OF_FREQUENT_COAUTHOR].itertuples():
        raise selection_needed(
            known,
            f"{files['title'][row.file]} and {row.title} both hold papers of "
            f"{quote(row.owner_name)}, so the folder does not have one file a person. Each file",
        )
    return [
        f"{title} lacks {counted(papers.nunique(), 'paper')} that other files give to {quote(name)}, "
        f"not counted: {listing(sorted(set(papers)), 3)}. If it is incomplete, download it again."
        for (title, name), papers in missing.groupby(["title", "owner_name"])["paper"]
    ]


def check_files_by_overlap(records: pd.DataFrame, files: pd.DataFrame) -> None:
    """Refuse copies under different names, and different people's files under the same name.

    This check is for files whose author lists are too short to show whose they are.
    """
    from scipy.sparse import csr_array

    held = records[["file", "paper"]].drop_duplicates()
    holdings = csr_array((np.ones(len(held)), (held["file"], pd.factorize(held["paper"])[0])))
    shared = holdings @ holdings.T
    sizes = shared.diagonal()
    for first, second in _pairs(files, "person"):
        # A later download has nearly all papers of an earlier one.
        both = first.Index, second.Index
        if shared[both] < _SHARE_IN_COPIES * sizes[list(both)].min():
            raise DataError(
                f"{first.title} and {second.title} have one name, but different papers. Name each file "
                f"after its person. If both are one person's, name them apart, and {_HOW_TO_JOIN}."
            )

    pairs = shared.tocoo()
    n_in_either = sizes[pairs.row] + sizes[pairs.col] - pairs.data
    is_copy = pairs.data >= np.maximum(_FEWEST_PAPERS_OF_COPY, _SHARE_IN_COPIES * n_in_either)
    persons = files["person"].to_numpy()
    for pair in np.flatnonzero(is_copy & (persons[pairs.row] != persons[pairs.col])):
        raise DataError(
            f"{files['title'][pairs.row[pair]]} and {files['title'][pairs.col[pair]]} hold the same "
            "papers. Remove the copy, or download it again."
        )


def check_files_are_careers(
    records: pd.DataFrame, authorships: pd.DataFrame, files: pd.DataFrame
) -> list[str]:
    """Refuse a file that is meant to be one person's, but in which nobody is on most papers.

    Return a note on each file of which many papers seem to be someone else's.
    """
    named = authorships[authorships["name"] != ""]
    appearances = named[["file", "record"]].assign(
        person=map_distinct(named["name"], loose_key),
        is_whole=named["record"].map(records["n_listed"]).notna(),
    )

    notes = []
    for title, rows in appearances.drop_duplicates().groupby(named["file"].map(files["title"])):
        lists = rows.drop_duplicates("record")
        n_papers = rows["person"].value_counts()
        owner = n_papers.index[0]
        # A cut list may hide the owner, so only the whole lists speak against them.
        n_without = lists["is_whole"].sum() - rows["is_whole"][rows["person"] == owner].sum()
        n_visible = n_papers.iloc[0]
        if n_visible <= n_without or n_visible < _SMALLEST_VISIBLE_SHARE * len(lists):
            raise DataError(
                f"Nobody is on most papers of {title} (at most {n_visible:,} of "
                f"{len(lists):,}), so it is not one person's career, but perhaps a search for a "
                "topic. Its lists of authors have commas between them, and may be cut short, so "
                "people cannot be selected from them. Save one file a person, or add a column "
                "named researcher, or put semicolons between the authors."
            )
        if n_without > (1 - _SHARE_OF_OWNER) * len(lists):
            notes.append(
                f"{title}: {counted(n_without, 'paper')} of {len(lists):,} lack its commonest "
                f"author, {quote(owner.title())}. They count all the same, so remove any that are "
                "someone else's."
            )
    return notes


def hidden_links(
    records: pd.DataFrame, authorships: pd.DataFrame, links: pd.DataFrame, files: pd.DataFrame
) -> tuple[list[pd.DataFrame], list[str]]:
    """Link the papers on which a selected person stands past the end of the list. Return notes too.

    A search returns such papers too. So they belong to whoever is on all other papers of their file.
    """
    cut_records = records[records["is_list_cut"]]
    if cut_records.empty:
        return [], []
    authors = with_known_author(authorships).set_index("record")["author"]
    linked = links.set_index("record")["researcher"]
    whole = records["file"][~records["is_list_cut"] & records.index.isin(authors.index)]
    owners = on_most_rows(whole, linked, _SHARE_OF_OWNER)
    usual_authors = on_most_rows(whole, authors, _SHARE_OF_OWNER)
    share_linked = whole.index.to_series().isin(linked.index).groupby(whole).mean()
    authors = authors[authors.index.isin(cut_records.index)]

    new_links = []
    notes = []
    file: Any
    for file, cut in cut_records.groupby("file"):
        own = owners[owners.index == file].tolist()
        if len(own) == 1:
            # A paper that shows another author who may be the file's owner is not hidden.
            showing = authors.index[authors.isin(usual_authors[usual_authors.index == file])]
            hidden = cut[~cut.index.isin([*showing, *linked.index[linked == own[0]]])]
            new_links.append(hidden[["record", "paper"]].assign(researcher=own[0]))
            if len(hidden):
                notes.append(
                    f"{files['title'][file]}: counted for {quote(own[0])}, whose papers it holds, "
                    f"{counted(len(hidden), 'paper')} whose list of authors stops before them."
                )
            continue
        unclaimed = cut[~cut.index.isin(linked.index)]
        if len(unclaimed) and share_linked.get(file, 0) > 0.5:
            raise DataError(
                f"In {files['title'][file]}, the list of authors of {listing(titles_of(unclaimed), 3)} "
                f"stops at {cut['n_listed'].max():.0f} before any of the selected people, so it is not "
                "known whose paper that is. Download one file a person."
            )
    return new_links, notes
