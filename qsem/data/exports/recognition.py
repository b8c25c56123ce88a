"""Telling which tables list each paper with all its authors, and in which format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.data import columns
from qsem.data.columns import DOI, JOURNAL, TITLE, TYPE
from qsem.data.exports.cells import cell_text, text_by_table
from qsem.data.formats.databases import (
    AUTHOR_LISTS,
    DATABASE_OF_MARK,
    Format,
    format_of,
)
from qsem.data.list_cells import list_separator
from qsem.data.long import roles_of
from qsem.data.names import is_id
from qsem.data.options import ReadOptions, as_names
from qsem.data.researcher_column import ResearcherColumn
from qsem.data.table import Table
from qsem.errors import DataError, listing


def export_formats(tables: Sequence[Table]) -> Iterator[Format | None]:
    """Yield for each table the format of the database that it was exported from, if there is one."""
    for form, run in groupby(tables, lambda table: format_of(table.frame.columns)):
        alike = list(run)
        if form is None:
            yield from [None] * len(alike)
        else:
            yield from _confirmed_formats(alike, form)


def _confirmed_formats(tables: list[Table], form: Format) -> Iterator[Format | None]:
    """Yield the format of each table that has the columns of `form`, as its cells show it."""
    authors_by_table = text_by_table(tables, form.authors)
    marks_by_column = [text_by_table(tables, (name,)) for name in form.database_marks]
    for table, authors, *marks in zip(tables, authors_by_table, *marks_by_column, strict=True):
        if table.format == "table" and (
            _has_other_separator(authors, form) or _is_long(table, form)
        ):
            yield None  # someone's own table has the same names for its columns
        else:
            yield replace(form, database=_database_of_records(table, marks) or form.database)


def list_format(table: Table, lists: ResearcherColumn, options: ReadOptions) -> Format:
    """Describe a table that is no known export, but has a column of author lists."""
    roles = roles_of(table, lists, options)
    names = list(table.frame.columns)
    first_entries = cell_text([table], (lists.ids,)).str.replace(r"[;|,].*", "", regex=True)
    holds_ids = columns.is_named_as_ids(lists.ids)
    holds_ids = holds_ids or first_entries.head(100).map(is_id).mean() > 0.5
    return Format(
        AUTHOR_LISTS,
        signatures=((lists.ids,),),
        authors=as_names(lists.names if holds_ids else lists.ids),
        author_ids=as_names(lists.ids if holds_ids else None),
        separator=lists.separator or ";",
        # A name may have a comma too, so such lists cannot say for sure who is on a paper.
        is_one_career=lists.separator == ",",
        year=as_names(roles.get("year")),
        citations=as_names(roles.get("citations")),
        paper=as_names(roles.get("paper")),
        document_type=tuple(columns.all_matching(TYPE, names)),
        title=tuple(columns.matching(TITLE, names)),
        journal=tuple(columns.matching(JOURNAL, names)),
        doi=tuple(columns.matching(DOI, names)),
        roles=roles,
    )


def _has_other_separator(authors: pd.Series, form: Format) -> bool:
    """Return whether a tenth of the author lists have a semicolon or pipe that the format has not."""
    for separator in {";", "|"} - {form.separator}:
        has_separator = authors.str.contains(separator, regex=False).to_numpy(dtype=bool)
        if has_separator.mean() >= 0.1 and list_separator(authors) == separator:
            return True
    return False


def _is_long(table: Table, form: Format) -> bool:
    """Return whether a table whose columns have such common names has a person on each row."""
    if not form.has_common_names:
        return False
    if "researcher" in table.frame and not form.is_one_career:
        return True
    authors = cell_text([table], (*form.author_ids, *form.authors))
    authors = authors[authors != ""]
    # One person who always writes alone has no lists either.
    is_one_person = authors.empty or authors.value_counts().max() > len(authors) / 2
    has_lists = list_separator(authors) is not None
    return not has_lists and not is_one_person


def _database_of_records(table: Table, columns_of_marks: list[pd.Series]) -> str | None:
    """Return the database that the first telling column says the records are from. Refuse a mix."""
    found: list[str] = []
    for column in columns_of_marks:
        marks = pc.utf8_upper(pa.array(column, pa.large_string()))
        databases = set()
        for mark, database in DATABASE_OF_MARK.items():
            if pc.any(pc.starts_with(marks, mark)).as_py():
                databases.add(database)
        if len(databases) > 1:
            raise DataError(
                f"{table.name} merges records of different databases ({listing(sorted(databases))}), "
                "which count citations differently. Compare people within one."
            )
        found += databases
    return found[0] if found else None
