"""Reading the text of an export's cells, from columns that may have one of several names."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import pandas as pd
import pyarrow as pa

from qsem.data import columns
from qsem.data.formats.databases import ColumnNames
from qsem.data.labels import as_texts, tidy_text
from qsem.data.numbers import GAP_MARKS
from qsem.data.table import Table


def present_columns(table: Table, names: ColumnNames) -> list[str]:
    """Return those of the columns that the table has, as the table spells them."""
    headers = table.frame.columns.tolist()
    spellings = [columns.lookup(name, headers) for name in names]
    return [spelling for spelling in spellings if spelling]


def cell_text(
    tables: Sequence[Table], names: ColumnNames, gap_marks: tuple[str, ...] = GAP_MARKS
) -> pd.Series:
    """Return each row's text in the first of these columns that is filled, or else "".

    The tables are laid end to end, and their rows are numbered from 0. A cell that holds one of the
    `gap_marks` counts as empty.
    """
    any_gap_mark = "|".join(map(re.escape, gap_marks))
    text = None
    for name in names:
        cells = _stacked_column(tables, name)
        if cells is None:
            continue
        column_text = _unquoted(tidy_text(cells))
        is_gap = column_text.str.fullmatch(f"(?:{any_gap_mark})", case=False)
        if is_gap.any():
            column_text = column_text.mask(is_gap, "")
        text = column_text if text is None else text.mask(text == "", column_text)
        if (text != "").all():
            break
    if text is None:
        return _empty_text(sum(len(table.frame) for table in tables))
    return text


def text_by_table(tables: Sequence[Table], names: ColumnNames) -> list[pd.Series]:
    """Return the `cell_text` of each table. It is read for all at once, which is much quicker."""
    text = cell_text(tables, names)
    return [text.iloc[rows] for rows in rows_by_table(tables)]


def rows_by_table(tables: Sequence[Table]) -> list[slice]:
    """Return where each table's rows stand, when the tables are laid end to end."""
    bounds = accumulate((len(table.frame) for table in tables), initial=0)
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _stacked_column(tables: Sequence[Table], name: str) -> pd.Series | None:
    """Return the column of all tables as text, with "" for gaps, or None if no table has it."""
    spellings = [present_columns(table, (name,)) for table in tables]
    if not any(spellings):
        return None
    parts = []
    for table, spelling in zip(tables, spellings, strict=True):
        column = table.frame[spelling[0]] if spelling else _empty_text(len(table.frame))
        if column.dtype != "str":
            column = as_texts(column.astype(object).where(column.notna(), ""))
        parts.append(pa.table({name: pa.array(column, pa.large_string())}))
    # Arrow joins many short columns ten times as fast as pandas does.
    stacked = pa.concat_tables(parts)[name].combine_chunks()
    return pd.Series(stacked.fill_null(""), dtype=str)


def _unquoted(text: pd.Series) -> pd.Series:
    """Remove the quotation marks around whole cells."""
    if not text.str.startswith('"').any():
        return text
    return text.str.replace(r'^"(.*)"$', r"\1", regex=True)


def _empty_text(n_rows: int) -> pd.Series:
    return pd.Series("", index=range(n_rows), dtype=str)
