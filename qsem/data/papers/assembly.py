"""The papers of one or several tables to careers: ids, what counts, and person variables."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Ints
from qsem.data import columns
from qsem.data.careers import (
    DATABASE_ATTRIBUTE,
    TYPES_ATTRIBUTE,
    WINDOW_ATTRIBUTE,
    Careers,
    all_set_aside,
    labels_of,
    n_gaps,
    years_of,
)
from qsem.data.cells import identify_and_compare
from qsem.data.options import ALL, PAPER_TYPES, ReadOptions
from qsem.data.papers.cuts import (
    ALLOWED_CUT,
    CUT,
    MAY_BE_CUT,
    cut_at_a_page,
    cut_lists_notes,
    without_stale_suspicions,
)
from qsem.data.papers.doubts import DOUBT, doubts_of
from qsem.data.papers.kinds import check_types_found, type_columns
from qsem.data.papers.sifting import (
    IdentifiedRows,
    check_unnamed_sources_differ,
    sift,
)
from qsem.data.people.second_tables import PersonData, join_person_data
from qsem.data.records import Blanks, Findings, Records, check_findings, findings_notes, total
from qsem.data.table import OWN_FORMATS, Table, locating, notes_of, where
from qsem.data.variables import (
    DERIVED_COLUMNS,
    OWN_COLUMNS,
    coded,
    tidy_categories,
    value_per_person,
)
from qsem.errors import DataError, first_and_more, listing, quote

_FEWEST_CATEGORIES_TIDIED = 5_000


def assemble(
    parts: list[Records],
    options: ReadOptions,
    files: list[Path],
    person_data: PersonData | None = None,
) -> Careers:
    """Return the careers in these tables, which are all the data, with notes on how they were read."""
    careers, _, findings = careers_of(parts, options, person_data)
    papers = careers.papers
    source = first_and_more([part.papers.name for part in parts])
    check_whole(findings, options, source, len(papers))
    notes = findings_notes(findings, n_gaps(papers, "impact"), n_gaps(papers, "year"))
    return replace(
        careers, notes=careers.notes + notes, files=tuple(path.absolute() for path in files)
    )


def check_whole(findings: Findings, options: ReadOptions, source: str, n_papers: int) -> None:
    """Make the checks that only all tables or chunks together allow."""
    check_findings(findings, source)
    check_types_found(options.types, findings, source)
    if n_papers == 0:
        raise DataError(
            " ".join([f"No paper of {source} is left.", *findings_notes(findings, 0, 0)])
        )


def check_has_counts(name: str, n_counts: int) -> None:
    """Refuse a table whose counts are all empty."""
    if n_counts == 0:
        raise DataError(
            f"{name} has no citation counts: every cell for them is empty. Uncited papers need a 0."
        )


def careers_of(
    parts: list[Records], options: ReadOptions, person_data: PersonData | None = None
) -> tuple[Careers, pd.Index, Findings]:
    """Join the tables' papers, find their researchers, keep what counts, and add the variables.

    Return also the position of each paper among the tables' rows, and what was found in those.
    """
    _check_same_window(parts)
    rows, notes = _identified_rows(parts)
    # Other sources have examined their own lists, or hold whole careers by their nature.
    are_lists = all(part.papers.format in OWN_FORMATS and not part.is_wide for part in parts)
    if MAY_BE_CUT in rows.papers:
        rows = replace(rows, papers=without_stale_suspicions(rows.papers, rows.owners))
    if are_lists and not options.amounts and "simulated" not in rows.papers:
        counts = rows.papers["citations"].to_numpy()
        cuts = cut_at_a_page(counts, rows.by_owner, rows.ids)
        notes += cuts.notes
        if cuts.reasons or cuts.suspicions:
            rows = replace(rows, papers=cuts.marked_in(rows.papers))
    # A table of other works, or one that was sifted before, keeps all types.
    keeps_all = options.amounts or all(part.has_chosen_types for part in parts)
    types = options.types or (ALL if keeps_all else (PAPER_TYPES,))
    rows, findings = sift(rows, types, parts[0].database)
    careers = Careers(
        papers=rows.papers.drop(columns="log_n", errors="ignore").reset_index(drop=True),
        researchers=_researchers(rows),
        notes=notes,
        window=parts[0].window,
        formats=frozenset(part.papers.format for part in parts),
        owners=rows.owners,
        database=parts[0].database,
        absent=tuple(person for part in parts for person in part.absent),
        set_aside=all_set_aside([*(part.set_aside for part in parts), rows.set_aside]),
    )
    if person_data is not None and len(rows.papers):
        careers = _with_person_data(careers, person_data, options)
    papers = careers.papers
    researchers = careers.researchers

    careers.notes.extend(cut_lists_notes(careers, CUT))
    if options.allow_cut and CUT in papers:
        papers[ALLOWED_CUT] = papers.pop(CUT)
        if CUT in researchers:
            del researchers[CUT]
    doubts = doubts_of(careers, rows.periods if "year" in rows.papers else None)
    labels = labels_of(researchers.iloc[list(doubts)])
    findings = findings._replace(doubts=list(map("{}: {}".format, labels, doubts.values())))

    for name in options.categories:
        if columns.lookup(name, papers.columns.difference(OWN_COLUMNS)) is None:
            raise DataError(f"There is no column {quote(name)}, given as categories= (--category).")
    if careers.window:
        papers.attrs[WINDOW_ATTRIBUTE] = careers.window
    if careers.database:
        papers.attrs[DATABASE_ATTRIBUTE] = careers.database
    if types != (PAPER_TYPES,) and type_columns(papers):
        papers.attrs[TYPES_ATTRIBUTE] = True

    if "academic_age" in researchers or "academic_age" in papers:
        careers.notes.append("academic_age is taken from the data.")
    elif "year" in papers:
        spans = np.full(len(researchers), np.nan)
        spans[rows.periods["owner"]] = rows.periods["span"]
        researchers.insert(2, "academic_age", spans)
    findings = total([*(part.findings for part in parts), findings])
    if findings.n_unexplained_blanks:
        findings = _with_owners_of_blanks(findings, careers)
    return careers, rows.papers.index, findings


def _with_owners_of_blanks(findings: Findings, careers: Careers) -> Findings:
    """Add who has empty counts and no 0, and how many such counts the others have."""
    counts = careers.papers["citations"].to_numpy()
    years = years_of(careers)
    is_empty = np.isnan(counts)
    # After the last year that has any count, a blank is of a window that is still open. So is one
    # of that year, unless most counts are of it.
    last_year = np.nanmax(years[~is_empty], initial=-np.inf)
    is_open = years > last_year
    if 2 * np.count_nonzero(years[~is_empty] == last_year) <= np.count_nonzero(~is_empty):
        is_open |= years == last_year
    n_empty, n_known, n_zeros = (
        np.bincount(careers.owners[rows], minlength=len(careers.researchers))
        for rows in (is_empty & ~is_open, ~is_empty, counts == 0)
    )
    has_no_zero = (n_known > 0) & (n_zeros == 0)
    suspects = np.flatnonzero(has_no_zero & (n_empty > 0))

    def blanks_of(people: Any) -> Blanks:
        return Blanks(int(n_empty[people].sum()), int(n_known[people].sum()))

    names = labels_of(careers.researchers.iloc[suspects])
    return findings._replace(
        never_zero=list(zip(names, map(blanks_of, suspects), strict=True)),
        without_zeros=blanks_of(has_no_zero),
        beside_zeros=blanks_of(n_zeros > 0),
    )


def _identified_rows(parts: list[Records]) -> tuple[IdentifiedRows, list[str]]:
    """Lay the tables end to end, identify their researchers, and tidy their categories."""
    tables = [part.papers for part in parts]
    notes = notes_of(tables)
    papers = _concatenate(tables)
    with locating(partial(where, tables)):
        owners, ids, is_tidy = identify_and_compare(papers["researcher"])
    if len(parts) > 1:
        _check_wide_careers_whole(parts, owners, ids)
        check_unnamed_sources_differ([part.papers for part in parts if part.has_made_up_ids])
    if not is_tidy:
        papers["researcher"] = ids.take(owners)

    most_categories = max(2 * len(ids), _FEWEST_CATEGORIES_TIDIED)
    for name in papers.columns.difference(OWN_COLUMNS):
        papers[name], spelling_notes = tidy_categories(papers[name], name, most_categories)
        notes += spelling_notes
    return IdentifiedRows(papers, owners, ids, tables), notes


def _with_person_data(careers: Careers, table: PersonData, options: ReadOptions) -> Careers:
    """Add the table's variables to the researchers, and to the papers, so that filters keep them."""
    researchers, join_notes = join_person_data(careers.researchers, table, options)
    papers = careers.papers
    for name, values in researchers.drop(columns=DERIVED_COLUMNS).items():
        if name not in careers.researchers and columns.lookup(str(name), papers.columns):
            raise DataError(
                f"{quote(name)} is in person_data, and also varies between a researcher's papers. "
                "Rename one of the two columns."
            )
        papers[name] = values.array.take(careers.owners)
    return replace(
        careers,
        researchers=researchers,
        notes=careers.notes + join_notes,
        person_data_columns=tuple(researchers.columns.difference(careers.researchers.columns)),
    )


def _concatenate(tables: list[Table]) -> pd.DataFrame:
    """Lay the tables end to end. Columns whose names are written alike are one, under the first."""
    if len(tables) == 1:
        return tables[0].frame.reset_index(drop=True)

    frames = []
    seen = OWN_COLUMNS.copy()
    for table in tables:
        names = table.names
        unmatched = [name for name in seen if name not in names and name not in OWN_COLUMNS]
        earlier_names = {}
        for name in names:
            if name in seen:
                continue
            earlier = columns.lookup(name, unmatched)
            if earlier is None:
                seen.append(name)
            else:
                earlier_names[name] = earlier
        frames.append(table.frame.rename(columns=earlier_names))

    papers = pd.concat(frames, ignore_index=True)
    for name in papers.columns.difference(OWN_COLUMNS):
        is_declared = any(frame[name].dtype == "category" for frame in frames if name in frame)
        if is_declared and papers[name].dtype != "category":
            papers[name] = coded(papers[name])
    return papers


def _check_same_window(parts: list[Records]) -> None:
    lengths = {"".join(filter(str.isdigit, part.window or "")) for part in parts}
    if len(lengths) > 1:
        windows = (f"{part.papers.name}: {part.window or 'no fixed window'}" for part in parts)
        raise DataError(
            f"These sources seem to count citations over different times ({'; '.join(windows)}). "
            "If they do not, give the columns one name."
        )


def _check_wide_careers_whole(parts: list[Records], owners: Ints, ids: pd.Index) -> None:
    """A row of a wide table is a whole career, so no other source may add papers to it."""
    totals = np.bincount(owners)
    ends = np.cumsum([len(part.papers.frame) for part in parts])
    for part, part_owners in zip(parts, np.split(owners, ends[:-1]), strict=True):
        if not part.is_wide:
            continue
        counts = np.bincount(part_owners, minlength=len(ids))
        split_ids = ids[(counts > 0) & (counts < totals)]
        if len(split_ids):
            raise DataError(
                f"{part.papers.name} holds whole careers, yet {listing(split_ids, 5)} also stand in "
                "another source. Keep each researcher in one, or give different people different ids."
            )


def _researchers(rows: IdentifiedRows) -> pd.DataFrame:
    """Return a row a researcher, with every column that has one value for each of them."""
    papers = rows.papers
    n_papers = rows.n_papers
    variables: dict[str, object] = {"n_papers": n_papers, "log_n": np.log(n_papers)}
    not_variables = [*OWN_COLUMNS, DOUBT, ALLOWED_CUT, MAY_BE_CUT]
    for name in papers.columns.drop(not_variables, errors="ignore"):
        values = value_per_person(papers[name], rows.owners, len(rows.ids))
        if values is None:
            continue
        if name == "log_n":  # from a wide table, which may state it for only some
            variables[name] = np.where(values.isna(), np.log(n_papers), values)
        else:
            variables[name] = values.array
    return pd.DataFrame(variables, index=rows.ids.rename("researcher"))
