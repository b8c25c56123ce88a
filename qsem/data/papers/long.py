"""A long table: a row a paper."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import DATABASE_ATTRIBUTE, TYPES_ATTRIBUTE, WINDOW_ATTRIBUTE
from qsem.data.cells import BadValueError, blank_rows, parse_numbers, reject
from qsem.data.columns import AMOUNT, CITATIONS, IMPACT, PAPER, PUBMED_ID, RESEARCHER, TITLE, YEAR
from qsem.data.options import ReadOptions
from qsem.data.papers.researcher_column import (
    ResearcherColumn,
    columns_of_work_ids,
    commonest_name_of_id,
)
from qsem.data.records import CitationCounts, Records, read_counts, read_years, total
from qsem.data.table import Table
from qsem.data.variables import OWN_COLUMNS, id_column, other_columns
from qsem.errors import DataError, listing, quote
from qsem.notes import Note

_TITLES_OF_TOTALS = ("Total", "total", "TOTAL", "Total:", "Subtotal", "Sum")
_ROLES_IN_WORDS = {"impact": "impact (already a logarithm)", "paper": "paper id"}
# A program that keeps gaps among numbers writes 123 as 123.0.
_PUBMED_NUMBER = r"^\s*(?:PMID:? ?|https?://pubmed[\w.]+/)?([1-9][0-9]*)(?:\.0+|/)?\s*$"


def read_long(table: Table, who: ResearcherColumn | None, options: ReadOptions) -> Records:
    """Check a long table, and put its columns under qsem's own names."""
    roles = roles_of(table, who, options)
    table.check_single_values(roles.values())
    check_rows_whole(table, roles["researcher"])
    for name in columns.matching(TITLE, table.names):
        is_total = table.frame[name].astype(str).isin(_TITLES_OF_TOTALS).to_numpy()
        with table.checking(name):
            reject(is_total, "marks a row of totals. Remove it.")

    # The columns are copied, so that later edits of the user's frame cannot reach them.
    papers: dict[str, object] = {"researcher": id_column(table, roles["researcher"]).array.copy()}
    papers["citations"], papers["impact"], findings = read_outcome(table, roles, options)
    if "year" in roles:
        papers["year"], year_findings = read_years(table.frame[roles["year"]], table.where)
        findings = total([findings, year_findings])
    if "paper" in roles:
        papers["paper"] = id_column(table, roles["paper"]).array.copy()
    others, notes = other_columns(table, set(roles.values()), options)
    if who and who.names and (who.names == "name" or "name" not in others):
        others["name"] = commonest_name_of_id(table.frame[who.ids], table.frame[who.names])
    for name, column in others.items():
        papers[name] = column.array.copy()

    if table.format == "table":
        notes.insert(0, Note(f"a row a paper, with {described(roles)}.", source=table.name))
    count_name = roles.get("citations") or roles["impact"]
    frame = pd.DataFrame(papers, index=table.frame.index, copy=False)
    rows_go_by = table.rows_go_by and "researcher"
    return Records(
        papers=replace(
            table,
            frame=frame,
            notes=(*table.notes, *notes),
            rows_go_by=rows_go_by,
            kind_of_paper_ids=columns.key(roles.get("paper", "")),
        ),
        window=columns.fixed_window(count_name) or table.frame.attrs.get(WINDOW_ATTRIBUTE),
        findings=findings,
        has_chosen_types=TYPES_ATTRIBUTE in table.frame.attrs,
        database=table.frame.attrs.get(DATABASE_ATTRIBUTE),
    )


def roles_of(table: Table, who: ResearcherColumn | None, options: ReadOptions) -> dict[str, str]:
    """Return the columns of researcher, of citations or impact, and perhaps of year and paper."""
    outcome_role, outcome = _outcome_column(table, options)
    if who is None:
        raise columns.not_found(table, RESEARCHER)

    roles = {"researcher": who.ids, outcome_role: outcome}
    for role, chosen in ((YEAR, options.year), (PAPER, options.paper)):
        name = columns.find(table, role, chosen)
        if name:
            roles[role.option] = name
    work_ids = [name for name in columns_of_work_ids(table) if name != who.ids]
    if work_ids and not options.paper:
        roles["paper"] = work_ids[0]
    if len(set(roles.values())) < len(roles):
        raise DataError(f"One column of {table.name} is given two roles: {described(roles)}.")
    return roles


def _outcome_column(table: Table, options: ReadOptions) -> tuple[str, str]:
    """Return the role and the name of the column of counts, or else of that of logarithms."""
    if options.impact is None:
        chosen = options.citations if isinstance(options.citations, str) else None
        counts = columns.find(table, CITATIONS, chosen)
        if counts:
            return "citations", counts

    chosen = options.impact if isinstance(options.impact, str) else None
    logarithms = columns.find(table, IMPACT, chosen)
    if logarithms:
        return "impact", logarithms
    if not options.amounts:
        advice = " If it holds ln(count + 1), use impact= (--impact)."
        raise columns.not_found(table, CITATIONS, advice)

    amounts = columns.find(table, AMOUNT, None)
    if amounts:
        return "citations", amounts
    raise DataError(
        f"No column of {table.name} is recognised as each work's count or amount. Its columns are "
        f"{listing(table.names, 60)}. Give works= the result of "
        "qsem.read(table, citations=), or use --works-column."
    )


def read_outcome(table: Table, roles: dict[str, str], options: ReadOptions) -> CitationCounts:
    """Read the column that has the role "citations" or "impact"."""
    holds_logarithms = "impact" in roles
    name = roles["impact"] if holds_logarithms else roles["citations"]
    counts = read_counts(table, name, holds_logarithms, options)
    impact = counts.impact

    # Counts and impact factors have at most three decimals, and logarithms have more.
    is_guessed = holds_logarithms and not options.impact and (impact > 0).any()
    if is_guessed and np.allclose(impact, impact.round(3), rtol=0, atol=1e-6, equal_nan=True):
        raise DataError(
            f"Column {quote(name)} of {table.name} has only round numbers. Say whether it holds "
            "counts, with qsem.read(..., citations=) or --citations, or ln(count + 1), with impact= "
            f"or --impact; or name another of {listing(table.names, 60)}."
        )
    return counts


def as_it_was_read(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """If the table is `careers.papers`, drop the column that was derived, and name the others' roles.

    Such a table, perhaps filtered, has both counts and impact. Its empty counts are unknown ones,
    since `qsem.read` has settled them already.
    """
    has_both = {"researcher", "citations", "impact"} <= set(table.names)
    if options.citations or options.impact or not has_both:
        return table, options
    try:
        counts = parse_numbers(table.frame["citations"], point_is_decimal=True)
        impact = parse_numbers(table.frame["impact"], point_is_decimal=True)
    except BadValueError:
        return table, options
    if not np.allclose(counts, np.expm1(np.minimum(impact, 100)), equal_nan=True):
        return table, options

    # Continuous impact below 0 stands for a count below 0, which would be refused.
    frame = table.frame.drop(columns="citations" if (counts < 0).any() else "impact")
    roles: dict[str, Any] = {
        name: getattr(options, name) or name for name in OWN_COLUMNS if name in frame
    }
    return replace(table, frame=frame), replace(options, blank=options.blank or "unknown", **roles)


def check_rows_whole(table: Table, researcher: str) -> None:
    """Refuse a typed-in remark, which would pass for someone's paper, and a row that lost a field."""
    if not table.is_file or table.is_typed:
        return
    only_ids = table.frame.index[blank_rows(table.frame.drop(columns=researcher))]
    if len(only_ids):
        ids = table.frame[researcher]
        stands_once = ~ids.duplicated(keep=False) & ids.notna()
        # With only two columns, a plain id alone in its row is a paper without a count.
        may_be_a_remark = ~ids.astype(str).str.isalnum() | (table.frame.shape[1] > 2)
        remarks = stands_once & may_be_a_remark & ids.index.isin(only_ids)
        if remarks.any():
            problem = "stands alone in its row, like a footnote. Remove it, or fill in the paper."
            raise table.bad_cell(int(remarks.argmax()), researcher, problem)

    if table.short_rows:
        raise DataError(
            f"{table.name}, row {table.short_rows[0]} has fewer fields than the header, so its values "
            "may stand in the wrong columns. Give empty cells their separators, or open the file in "
            "a spreadsheet, check it and save it as .xlsx."
        )


def described(roles: dict[str, str]) -> str:
    """Say which column has which role."""
    parts = (f"{_ROLES_IN_WORDS.get(role, role)} in {quote(name)}" for role, name in roles.items())
    return ", ".join(parts)


def with_usable_pubmed_ids(table: Table, options: ReadOptions) -> Table:
    """Keep only the number of each id, if the table's only ids of papers are PubMed's.

    A stand-in such as 0 is emptied, or it would make one paper of all that PubMed lacks.
    """
    if options.paper is not None:
        return table
    frame = table.frame
    for name in columns.matching(PUBMED_ID, columns.matching(PAPER, table.names)):
        numbers = frame[name].astype(str).str.extract(_PUBMED_NUMBER, expand=False)
        frame = frame.assign(**{name: numbers.array})
    return replace(table, frame=frame)
