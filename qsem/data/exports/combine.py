"""Joining downloads into one table of papers by researcher, with every record accounted for.

The steps pass on these tables:

records      a row for each record of each file, with the id of its paper
authorships  a row for each author of each record. Aliases change the column author, and leave the
             column as_listed, its copy
papers       a row for each paper, indexed by its id
files        a row for each file, with its title for messages and the person whom it is named after
links        the columns researcher, record and paper, which say whose each paper is. The column
             is_theirs is false where a file's owner is not among a paper's authors
rows         the links that are kept, each once and with the columns of its paper
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import set_aside, titles_of
from qsem.data.cells import grouped
from qsem.data.columns import MIN_AUTHORS
from qsem.data.exports.authors import (
    commonest_names,
    identify_authors,
    selection_needed,
    with_known_author,
)
from qsem.data.exports.downloads import Downloads
from qsem.data.exports.matching import MADE_UP_ID, first_authors, paper_ids
from qsem.data.exports.ownership import (
    check_files_are_careers,
    check_files_by_overlap,
    find_owned_records,
    hidden_links,
)
from qsem.data.exports.selected import near_miss_notes, select_authorships
from qsem.data.formats.databases import AUTHOR_LIST_TABLE, Format
from qsem.data.papers.cuts import Cuts, cut_at_a_page, cut_by_source, marked
from qsem.data.papers.doubts import DOUBT, split_careers
from qsem.data.papers.kinds import ERRATUM, RETRACTED
from qsem.data.papers.sifting import check_careers_not_doubled, check_sources_differ
from qsem.data.people.names import is_id
from qsem.data.people.selection import Choice, only_selected
from qsem.data.records import Records
from qsem.data.table import notes_of
from qsem.data.variables import OWN_COLUMNS
from qsem.errors import DataError, counted, first_and_more, listing
from qsem.grouping import Owners

NOT_AN_AUTHOR = "not found among its authors"
_ALWAYS_KEPT = ["document_type", "n_authors"]
_KEPT_IF_FILLED = ["title", "journal", "subject", "doi", MIN_AUTHORS]


def combine(
    downloads: Downloads,
    persons: Sequence[str],
    choice: Choice,
    in_folder: bool,
) -> Records:
    """Return the papers of the selected researchers.

    `persons` holds the name of each export's file, or "" for a frame. `in_folder` says whether the
    user gave a folder.
    """
    form = downloads.form
    file_names = [table.name for table in downloads.tables]
    ids, split_dois = paper_ids(downloads)
    records = downloads.records.assign(paper=ids)
    authorships = downloads.authorships.join(records[["paper", "file"]], on="record")
    authorships = identify_authors(authorships)
    authorships["as_listed"] = authorships["author"]
    notes = notes_of(downloads.tables)
    if split_dois:
        notes.append(
            f"Records with one DOI and different titles count apart: {listing(split_dois, 5)}. If "
            "they are one paper, give them one title."
        )

    # The researchers come from the author lists, or else from a column or from the files' names.
    is_selecting = choice.is_closed or choice.has_all_authors
    by_file = len(downloads.stated) > 0 or downloads.are_careers or (in_folder and not is_selecting)
    subject = file_names[0] if len(file_names) == 1 else f"Each of these {len(file_names)} exports"
    if not by_file and not is_selecting:
        raise selection_needed(authorships, subject)
    named = pd.Series(dtype=str)  # the person of each authorship whom the user has named
    if choice.people and not (by_file and choice.is_closed):
        named, naming_notes = select_authorships(authorships, choice.people)
        notes += naming_notes
        if not by_file:  # the notes on a file say what was counted for its owner
            notes += near_miss_notes(authorships, named, choice.people)
        authorships.loc[named.index, "author"] = named
    files = pd.DataFrame({"title": file_names, "person": persons})
    owner_names = pd.Series(dtype=str)
    if by_file:
        links, owner_names, link_notes = _links_by_file(
            downloads, files, records, authorships, choice
        )
    else:
        choice.check_aliases_used(named)
        _check_no_copies(records, authorships, file_names)
        chosen = authorships.loc[named.index] if choice.is_closed else authorships
        links, link_notes = _links_by_author(records, authorships, chosen, files, choice)
    cuts = _cut_lists(downloads, links, choice, by_file)
    notes += link_notes + cuts.notes

    papers = _one_record_a_paper(records)
    linked = links.drop(columns="record").sort_values("is_theirs", ascending=False)
    linked = linked.drop_duplicates(["researcher", "paper"]).join(papers, on="paper")
    linked = linked.sort_values(["researcher", "year", "paper"], ignore_index=True)
    reasons = linked["left_out"].where(linked["is_theirs"], NOT_AN_AUTHOR)
    rows = linked[reasons == ""].reset_index(drop=True)
    joined_rows = rows.assign(researcher=choice.persons_of(rows["researcher"]))
    joined_rows = joined_rows.drop_duplicates(["researcher", "paper"])
    account = _account(downloads, records, authorships, papers, joined_rows)
    if rows.empty:
        advice = "" if by_file else f"\n{selection_needed(authorships, subject)}"
        raise DataError(" ".join(["No paper is left.", *account, *notes]) + advice)

    doubts = split_careers(rows[["researcher", "paper", "domain"]], with_known_author(authorships))
    table = replace(
        downloads.tables[0],
        frame=marked(cuts.marked_in(_output_frame(rows, downloads)), doubts, DOUBT),
        name=first_and_more(file_names),
        notes=(*account, *_notes_on_records(form, records, papers), *notes),
        format=form.database,
        rows_go_by="researcher",
    )
    combined = Records(
        papers=table,
        window=columns.fixed_window(downloads.findings.count_columns[0]),
        findings=downloads.findings,
        database=None if form.database == AUTHOR_LIST_TABLE else form.database,
        set_aside=set_aside(linked[reasons != ""], reasons[reasons != ""]),
        owner_names=grouped(choice.persons_of(files["person"][owner_names.index]), owner_names),
    )
    return only_selected([combined], choice, named)[0] if by_file else combined


def _check_no_copies(
    records: pd.DataFrame, authorships: pd.DataFrame, file_names: Sequence[str]
) -> None:
    """Refuse a copy among the records that have neither an id nor a title to be matched by."""
    unmatched = records[records["paper"].str.contains(MADE_UP_ID, regex=False)]
    if unmatched.empty:
        return
    teams, _ = pd.factorize(first_authors(authorships, unmatched.index))
    check_sources_differ(unmatched, teams, unmatched["file"].to_numpy(), file_names)
    # Teams have too few papers each, so the table is searched as if it were one career.
    everyone = np.zeros(len(unmatched), dtype=np.intp)
    check_careers_not_doubled(
        unmatched, everyone, pd.Index(["everyone"]), first_and_more(file_names)
    )


def _links_by_file(
    downloads: Downloads,
    files: pd.DataFrame,
    records: pd.DataFrame,
    authorships: pd.DataFrame,
    choice: Choice,
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Link each record to the researcher that its row or its file names.

    Return also the names of the owners who were found, by file, and notes.
    """
    links = records[["record", "paper"]].assign(
        researcher=records["file"].map(files["person"]), name="", is_theirs=True
    )
    links.update(downloads.stated)
    named_files = files.loc[records["file"].drop(downloads.stated.index).unique()]
    for title in named_files["title"][named_files["person"] == ""]:
        raise DataError(
            f"{title} does not say whose papers it holds. Add a column for researcher=."
        )

    authorships = authorships[authorships["file"].isin(named_files.index)]
    if downloads.are_careers and len(named_files):
        notes = check_files_are_careers(records, authorships, files)
        check_files_by_overlap(records, files)
        return links, pd.Series(dtype=str), notes
    if with_known_author(authorships).empty:
        return links, pd.Series(dtype=str), []
    is_owned, names, notes = find_owned_records(records, authorships, files, choice.person_of_alias)
    return links.assign(is_theirs=is_owned), names, notes


def _links_by_author(
    records: pd.DataFrame,
    authorships: pd.DataFrame,
    chosen: pd.DataFrame,
    files: pd.DataFrame,
    choice: Choice,
) -> tuple[pd.DataFrame, list[str]]:
    """Link each of the `chosen` authorships to its author. Return notes too.

    If any person is known by an id, the column `name` gives everyone's name. Otherwise it is "".
    """
    notes = []
    n_without_id = ((chosen["author"] == "") & (chosen["name"] != "")).sum()
    if n_without_id:
        notes.append(f"Set aside {counted(n_without_id, 'authorship')} without an author id.")
    links = with_known_author(chosen).rename(columns={"author": "researcher"})
    links = links[["record", "paper", "id", "name", "researcher"]]
    names = commonest_names(links["name"], links["researcher"])
    if choice.is_closed:
        hidden, notes = hidden_links(records, authorships, links, files)
        links = pd.concat([links, *hidden])

    go_by_ids = any(map(is_id, names.index)) or (links["researcher"] == links["id"]).any()
    links["name"] = links["researcher"].map(names) if go_by_ids else ""
    return links.assign(is_theirs=True), notes


def _cut_lists(downloads: Downloads, links: pd.DataFrame, choice: Choice, by_file: bool) -> Cuts:
    """Return whose lists are cut, or may be."""
    counts = downloads.records["citations"].to_numpy()
    linked = links.set_index("record")["researcher"]
    limits = downloads.form.export_limits
    reasons, whose = cut_by_source(
        downloads.tables, counts, linked, choice.persons_of(linked), limits
    )
    # A file may hold several profiles. Files that are joined by an alias are one.
    stated = downloads.stated["researcher"].reindex(whose.index).astype(object)
    owners, ids = pd.factorize(np.where(stated.isna(), whose, stated))
    is_owned = owners >= 0
    at_a_page, suspicions, notes = cut_at_a_page(
        counts[is_owned], Owners(owners[is_owned], len(ids)), pd.Index(ids)
    )
    if reasons:
        notes = []  # the weaker sign would only repeat it

    if choice.is_closed and not by_file and 0 < is_owned.mean() < 1:
        unowned = downloads.records["file"][~is_owned].unique()
        titles = listing([Path(downloads.tables[file].name).name for file in unowned], 20)
        notes.append(
            f"Nobody in select= is on most papers of {titles}. To add an alias and keep "
            "everyone else, give aliases= (--alias) in place of select=."
        )
    for alias, person in choice.person_of_alias.items():
        for signs in (at_a_page, suspicions):
            if person in signs:
                signs[alias] = signs[person]
    return Cuts(at_a_page | reasons, suspicions, notes)


def _one_record_a_paper(records: pd.DataFrame) -> pd.DataFrame:
    """Return for each paper the record with most citations, which is taken to be the latest.

    A paper is left out if any of its records is.
    """
    # The further columns break ties, so that the order of the files does not matter.
    order = ["citations", "year", *_ALWAYS_KEPT, *_KEPT_IF_FILLED]
    ordered = records.sort_values(order, na_position="first")
    papers = ordered.drop_duplicates("paper", keep="last").set_index("paper")
    flagged = records[records["left_out"] != ""]
    reasons = flagged.groupby("paper")["left_out"].max()
    return papers.assign(left_out=reasons.reindex(papers.index, fill_value=""))


def _output_frame(rows: pd.DataFrame, downloads: Downloads) -> pd.DataFrame:
    """Return the columns that the user gets to see, with NaN for unknown text."""
    variables = pd.DataFrame(index=rows.index)
    details = [*_ALWAYS_KEPT, *_KEPT_IF_FILLED, "name"]
    if downloads.variables:  # someone's own table keeps its own columns, under their names
        variables = pd.concat(downloads.variables).iloc[rows["record"]].set_axis(rows.index)
        details = [name for name in ("n_authors", "name") if name not in variables]
    known = rows[details].mask(rows[details] == "")
    is_kept = known.notna().any() | known.columns.isin(_ALWAYS_KEPT)
    frame = pd.concat([rows[OWN_COLUMNS], known.loc[:, is_kept], variables], axis=1)
    return frame.drop(columns="year") if frame["year"].isna().all() else frame


def _account(
    downloads: Downloads,
    records: pd.DataFrame,
    authorships: pd.DataFrame,
    papers: pd.DataFrame,
    rows: pd.DataFrame,
) -> list[str]:
    """Say how many records were read, and how many were dropped for each reason."""
    reasons = papers["left_out"]
    is_unused = (reasons == "") & ~papers["record"].isin(rows["record"])
    has_known_author = papers["record"].isin(with_known_author(authorships)["record"])
    n_dropped = {
        "merged as repeats": len(records) - len(papers),
        "left out as errata or notices": (reasons == ERRATUM).sum(),
        "left out as retracted": (reasons == RETRACTED).sum(),
        "without a known author": (is_unused & ~has_known_author).sum(),
        "by none of the selected people": (is_unused & has_known_author).sum(),
    }
    dropped = "".join(f"{number:,} {reason}, " for reason, number in n_dropped.items() if number)
    notes = [
        f"{downloads.form.database}: {counted(len(records), 'record')} in "
        f"{counted(len(downloads.tables), 'file')}, with {papers['citations'].sum():,.0f} citations "
        f"to date. Of the records, {dropped}{rows['record'].nunique():,} kept: "
        f"{counted(len(rows), 'authorship')} of {counted(rows['researcher'].nunique(), 'researcher')}."
    ]
    left_out = papers[reasons != ""]
    if len(left_out):
        notes.append(f"Left out as errata or retracted: {_titles(left_out, 10)}.")
    return notes


def _notes_on_records(form: Format, records: pd.DataFrame, papers: pd.DataFrame) -> list[str]:
    """Say which papers have records with different counts, and how many a cut list of authors."""
    notes = []
    n_counts = records.groupby("paper")["citations"].nunique()
    differing = papers.loc[n_counts.index[n_counts > 1]]
    if len(differing):
        notes.append(
            f"Counts differ between the records of {counted(len(differing), 'paper')} "
            f"({_titles(differing, 3)}); the highest was taken. For a fair comparison, download "
            "everything on one day."
        )
    n_cut = papers["is_list_cut"].sum()
    if n_cut:
        notes.append(
            f"{form.database} cuts author lists at {form.longest_list}, as for "
            f"{counted(n_cut, 'paper')}. Who stands later is missed, unless the file is theirs."
        )
    return notes


def _titles(papers: pd.DataFrame, limit: int) -> str:
    """List the papers' titles in alphabetical order. The id stands in for a missing title."""
    return listing(sorted(titles_of(papers.reset_index())), limit)
