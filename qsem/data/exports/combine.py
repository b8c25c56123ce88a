"""Downloads to papers by researcher, with every record accounted for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qsem.data.exports import ownership, people
from qsem.data.exports.authors import commonest, identified
from qsem.data.exports.download import ERRATUM, RETRACTED, Download
from qsem.data.exports.formats import OPENALEX, PUBLISH_OR_PERISH
from qsem.data.exports.matching import paper_ids
from qsem.data.exports.names import is_id
from qsem.data.exports.structured import ANNOUNCED
from qsem.data.records import Records
from qsem.data.selection import Everyone, People
from qsem.errors import DataError, counted, first_and_more, listing

_KEPT = ["document_type", "n_authors", "title", "journal", "subject"]
_LONGEST_OPENALEX_LIST = 100


def combine(
    downloads: Sequence[Download],
    persons: Sequence[str],
    select: People | Everyone | None,
    in_folder: bool,
) -> tuple[Records, bool]:
    """`persons` is whose each file would be. Also whether `select` is still to be applied."""
    database = _one_database(downloads)
    records = pd.concat(
        [own.papers.assign(file=place) for place, own in enumerate(downloads)], ignore_index=True
    )
    records["paper"], doubts = paper_ids(records, database)
    starts = np.cumsum([0, *(len(own.papers) for own in downloads)])
    authorships = pd.concat(
        [
            own.authorships.assign(record=own.authorships["record"] + start)
            for own, start in zip(downloads, starts, strict=False)
        ],
        ignore_index=True,
    )
    authorships = identified(authorships.join(records[["paper", "file"]], on="record"))
    names = [own.table.name for own in downloads]
    source = names[0] if len(names) == 1 else f"Each of these {len(names)} exports"

    notes = [note for own in downloads for note in own.table.notes] + doubts
    by_file = database == PUBLISH_OR_PERISH or (select is None and in_folder)
    by_author = downloads[0].owners is None and not by_file
    if not by_author:
        links = pd.DataFrame({"researcher": _owners(downloads, persons), "paper": records["paper"]})
        if downloads[0].owners is None and database == PUBLISH_OR_PERISH:
            ownership.check_one_person_a_name(records, names, persons)
        elif downloads[0].owners is None:
            cut = (records["n_authors"] == _LONGEST_OPENALEX_LIST) & (database == OPENALEX)
            unseen = cut | ~records.index.isin(authorships["record"][authorships["author"] != ""])
            theirs, said = ownership.owned(records, authorships, names, persons, unseen)
            links, notes = links[theirs], notes + said
    elif select is None:
        raise people.no_selection(authorships, source)
    else:
        links, said = _by_author(authorships, select)
        notes += said
    papers, changed = _one_record_a_paper(records)
    rows = links.drop_duplicates(["researcher", "paper"]).join(papers, on="paper")
    rows = rows[rows["left_out"] == ""].sort_values(["researcher", "year", "paper"])
    account = _account(
        database,
        len(downloads),
        records,
        papers,
        rows,
        set(authorships["paper"][authorships["author"] != ""]),
    )
    if rows.empty:
        raise DataError(
            " ".join(["No paper is left.", *account, *notes])
            + (f"\n{people.no_selection(authorships, source)}" if by_author else "")
        )
    notes = (
        account
        + changed
        + notes
        + (_openalex_notes(downloads, papers) if database == OPENALEX else [])
    )
    kept = [
        name
        for name in [*_KEPT, "name"]
        if name in rows and (name in _KEPT[:2] or (rows[name] != "").any())
    ]
    frame = rows[["researcher", "citations"]].assign(impact=np.log1p(rows["citations"]))
    frame = pd.concat([frame, rows[["year", "paper"]], rows[kept].replace("", np.nan)], axis=1)
    frame = frame.drop(columns=["year"] * bool(frame["year"].isna().all())).reset_index(drop=True)
    name = first_and_more(names)
    table = replace(downloads[0].table, frame=frame, name=name, notes=tuple(notes), format=database)
    return Records(table, window=None, database=database), not by_author


def _openalex_notes(downloads: Sequence[Download], papers: pd.DataFrame) -> list[str]:
    notes, given = [], Counter[int]()
    if cut := int((papers["n_authors"] == _LONGEST_OPENALEX_LIST).sum()):
        notes.append(
            f"OpenAlex cuts author lists at 100, as for {counted(cut, 'paper')}; who stands later is "
            "missed."
        )
    for own in downloads:
        given[own.table.frame.attrs.get(ANNOUNCED, 0)] += len(own.papers)
    return notes + [
        f"Only {found:,} of a search's {announced:,} works were given. Give the other pages too."
        for announced, found in given.items()
        if found < announced
    ]


def _one_database(downloads: Sequence[Download]) -> str:
    files = {own.database: own.table.name for own in downloads}
    if len(files) > 1:
        raise DataError(
            "These exports are from different databases "
            f"({'; '.join(f'{file}: {name}' for name, file in files.items())}), "
            "which count citations differently. Compare people within one."
        )
    return downloads[0].database


def _owners(downloads: Sequence[Download], persons: Sequence[str]) -> list[str]:
    owners = []
    for own, person in zip(downloads, persons, strict=True):
        if own.owners is None and not person:
            raise DataError(
                f"{own.table.name} does not say whose papers it holds. Add a column for researcher=."
            )
        if own.owners is not None and (own.owners == "").any():
            raise DataError(
                f"{own.table.where(int((own.owners == '').argmax()))}: the researcher's id is missing. "
                "Fill it in."
            )
        owners += [person] * len(own.papers) if own.owners is None else list(own.owners)
    return owners


def person_of(path: object) -> str:
    """A file's name without its endings. Initials keep their dots."""
    if not isinstance(path, str | Path):
        return ""
    stem = Path(path).stem
    return Path(stem).stem if Path(path).suffix.lower() in (".gz", ".bz2", ".xz") else stem


def _by_author(
    authorships: pd.DataFrame, select: People | Everyone
) -> tuple[pd.DataFrame, list[str]]:
    if isinstance(select, Everyone):
        persons = authorships["author"][authorships["author"] != ""]
        lost = int(((authorships["author"] == "") & (authorships["name"] != "")).sum())
        notes = [f"Set aside {counted(lost, 'authorship')} without an author id."] * (lost > 0)
    else:
        persons, notes = people.chosen(authorships, select)
    links = authorships.loc[persons.index, ["paper", "name"]].assign(researcher=persons)
    names = commonest(links["name"], links["researcher"])
    links["name"] = (
        links["researcher"].map(names).fillna("") if names.index.map(is_id).any() else ""
    )
    return links, notes


def _one_record_a_paper(records: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The record with most citations, which is the latest, whatever the order of the files."""
    ordered = records.sort_values(["citations", "year", *_KEPT], na_position="first")
    papers = ordered.drop_duplicates("paper", keep="last").set_index("paper")
    papers["left_out"] = records.sort_values("left_out").groupby("paper")["left_out"].last()
    differing = papers[records.groupby("paper")["citations"].nunique()[papers.index] > 1]
    note = (
        f"Counts differ between the records of {counted(len(differing), 'paper')} "
        f"({listing(_titles(differing), 3)}); the highest was taken. For a fair comparison, "
        "download everything on one day."
    )
    return papers, [note] * (len(differing) > 0)


def _titles(papers: pd.DataFrame) -> list[str]:
    return sorted(title or str(paper) for paper, title in papers["title"].items())


def _account(
    database: str,
    n_files: int,
    records: pd.DataFrame,
    papers: pd.DataFrame,
    rows: pd.DataFrame,
    with_authors: set[str],
) -> list[str]:
    unused = papers[(papers["left_out"] == "") & ~papers.index.isin(rows["paper"])]
    anonymous = int((~unused.index.isin(with_authors)).sum())
    fates = {
        "merged as repeats": len(records) - len(papers),
        "left out as errata or notices": int((papers["left_out"] == ERRATUM).sum()),
        "left out as retracted": int((papers["left_out"] == RETRACTED).sum()),
        "without a known author": anonymous,
        "by none of the selected people": len(unused) - anonymous,
    }
    said = "".join(f"{number:,} {fate}, " for fate, number in fates.items() if number)
    notes = [
        f"{database}: {counted(len(records), 'record')} in {counted(n_files, 'file')}, with "
        f"{papers['citations'].sum():,.0f} citations to date. Of the records, {said}"
        f"{rows['paper'].nunique():,} kept: {counted(len(rows), 'authorship')} of "
        f"{counted(rows['researcher'].nunique(), 'researcher')}."
    ]
    if len(dropped := _titles(papers[papers["left_out"] != ""])):
        notes.append(f"Left out as errata or retracted: {listing(dropped, 10)}.")
    return notes
