"""Hold a table as the user gave it, so that a message can say where each row came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.cells import BadValueError
from qsem.errors import DataError, listing, quote
from qsem.notes import merge_alike

Where = Callable[[int], str]  # says where the cell at a position stands, for a message
OWN_FORMATS = ("table", "JSON")  # in which the columns are whatever the user has chosen


@dataclass(frozen=True)
class Table:
    """The cells of a file or a DataFrame, with what is known about their origin.

    Attributes
    ----------
    frame
        The cells, indexed by the row numbers or labels that the user sees.
    name
        What messages call the table.
    is_file
        Whether the table came from a file.
    is_typed
        Whether the source declares its columns' types. In a CSV file, text may stand for numbers.
    short_rows
        The rows of a text file that have fewer fields than its header.
    point_is_decimal
        False where 1.234 could as well be written for 1234.
    notes
        What the user should know about how the table was read.
    format
        "table", or the name of a format whose columns are fixed and so need no note.
    rows_go_by
        The column of researchers, if the rows have lost their numbers. Messages then name a row by
        its researcher.
    kind_of_paper_ids
        The key of the name that the column of paper ids had, once it has been renamed.
    list_columns
        The columns that held lists, whose values now have pipes between them.
    stated
        What the source says of the list that each row is in, if anything: a number that tells its
        lists apart, and the list's numbers of papers and of citations, or NaN. Shape (rows, 3).
    """

    frame: pd.DataFrame
    name: str
    is_file: bool = True
    is_typed: bool = False
    short_rows: tuple[int, ...] = ()
    point_is_decimal: bool = True
    notes: tuple[str, ...] = ()
    format: str = "table"
    rows_go_by: str | None = None
    kind_of_paper_ids: str = ""
    list_columns: tuple[str, ...] = ()
    stated: Floats | None = None

    def __post_init__(self) -> None:
        columns = self.frame.columns
        if columns.has_duplicates:
            repeated_names = columns[columns.duplicated()].unique()
            raise DataError(
                f"{self.name} has more than one column named {listing(repeated_names)}. "
                "Rename or remove the others."
            )

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return self.frame.columns.tolist()

    def where(self, position: int) -> str:
        """Return the table's name and the label of the row at this position, for a message."""
        if self.rows_go_by is None:
            return f"{self.name}, row {self.frame.index[position]}"
        researcher = self.frame[self.rows_go_by].iloc[position]
        return self.name if pd.isna(researcher) else f"{self.name}, researcher {quote(researcher)}"

    def holds_collections(self, column: str) -> bool:
        """Return whether a column's cells are lists, dictionaries or the like."""
        cells = self.frame[column]
        if cells.dtype != object and not isinstance(cells.dtype, pd.ArrowDtype):
            return False
        return not all(map(pd.api.types.is_hashable, cells.dropna().head(1_000)))

    def check_single_values(self, columns: Iterable[str]) -> None:
        """Refuse any of these columns whose cells are collections."""
        for column in filter(self.holds_collections, columns):
            raise DataError(
                f"Column {quote(column)} of {self.name} holds lists. Give each row one value. Authors "
                "may stand in one text, with semicolons between them."
            )

    def bad_cell(self, position: int, column: str, problem: str) -> DataError:
        """Return an error that names a cell and its value. `problem` completes the sentence."""
        value = quote(self.frame[column].iloc[position])
        return DataError(f"{self.where(position)}, column {quote(column)}: {value} {problem}")

    @contextmanager
    def checking(self, column: str) -> Iterator[None]:
        """Turn a bad value of this column into an error that names its cell."""
        try:
            yield
        except BadValueError as bad:
            raise self.bad_cell(bad.position, column, bad.problem) from None


@contextmanager
def locating(where: Where) -> Iterator[None]:
    """Turn a bad id into an error that says where it stands."""
    try:
        yield
    except BadValueError as bad:
        raise DataError(f"{where(bad.position)}: {bad.problem}") from None


def where(tables: Sequence[Table], position: int) -> str:
    """Return the origin of the row at this position, when the tables are laid end to end."""
    for table in tables[:-1]:
        if position < len(table.frame):
            return table.where(position)
        position -= len(table.frame)
    return tables[-1].where(position)


def table_of_rows(tables: Sequence[Table]) -> Ints:
    """Return for each row the position of its table, when the tables are laid end to end."""
    return np.repeat(np.arange(len(tables)), [len(table.frame) for table in tables])


def notes_of(tables: Sequence[Table]) -> list[str]:
    """Return the tables' notes. One that many tables have stands once."""
    return merge_alike(note for table in tables for note in table.notes)


def from_data_frame(frame: pd.DataFrame, name: str) -> Table:
    """Return a DataFrame as a table. The named levels of its index count as columns."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError(f"{name} has several levels of column names. Flatten them to one.")
    cells = frame.rename(columns=lambda column: str(column).strip())
    for level, label in reversed(list(enumerate(frame.index.names))):
        if label is not None and str(label) not in cells:
            cells.insert(0, str(label), frame.index.get_level_values(level))
    row_labels = frame.index.to_flat_index().rename(None)
    return Table(cells.set_axis(row_labels), name, is_file=False, is_typed=True)


def numbered_from_one(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with its rows numbered as people count them."""
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
