"""Large CSV and Parquet files, which Arrow reads in batches."""

import json
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from qsem.data import columns
from qsem.data.columns import YEAR, check_years_not_in_folders
from qsem.data.engines.engine import Engine
from qsem.data.formats.databases import papers_score
from qsem.data.formats.delimited import (
    TextLayout,
    column_names,
    find_layout,
    plain_batches,
    skipped_rows_notes,
)
from qsem.data.formats.files import check_files
from qsem.data.options import ReadOptions
from qsem.errors import DataError, first_and_more, listing, quote

# The bytes from which a file counts as large, which is at about five million papers.
LARGE_BYTES = {
    ".csv": 100e6,
    ".tsv": 100e6,
    ".csv.gz": 25e6,
    ".tsv.gz": 25e6,
    ".parquet": 20e6,
    ".pq": 20e6,
}
TIMES_LARGE_TO_LOAD = 10  # files up to so many times that size are loaded if they must be
OTHER_COLUMNS = "(other columns)"  # true where a row of text has a value that was not asked for

_PAPERS_IN_A_LARGE_FILE = 5_000_000
_HEAD_BYTES = 1_000_000


class FormError(DataError):
    """These files cannot be read in batches, though they might be read whole."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} To load the files whole, use qsem.read or --in-memory.")


def times_large(paths: Sequence[object]) -> float:
    """Return the files' size, in which 1 is large. It is 0 unless all are CSV or Parquet files."""
    size = 0.0
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            return 0.0
        file = Path(path).expanduser()
        ending = _ending_of(file)
        if not ending or not file.is_file():
            return 0.0
        size += file.stat().st_size / LARGE_BYTES[ending]
    return size


def large_files(paths: Sequence[Any], options: ReadOptions | None = None) -> "Files | None":
    """Return the engine for these sources if they are large files with a row a paper."""
    size = times_large(paths)
    if size < 1:
        return None
    may_be_loaded = size <= TIMES_LARGE_TO_LOAD
    try:
        files = Files(paths, options or ReadOptions(), may_be_loaded)
    except FormError:
        if may_be_loaded:
            return None
        raise
    return files if files.is_long else None


class Files(Engine):
    """CSV files or Parquet files that have the same columns, in any order."""

    def __init__(
        self, paths: Sequence[Any], options: ReadOptions, may_be_loaded: bool = False
    ) -> None:
        self.paths = [Path(path).expanduser() for path in paths]
        check_files(self.paths)
        self._layouts = {path: _layout_of(path, options) for path in self.paths}
        first = self.paths[0]
        super().__init__(self._layouts[first].names, options)
        self.attrs = _attrs_of(first)
        self.may_be_loaded = may_be_loaded
        self.title = first_and_more(self.paths)
        self.is_typed = _is_parquet(first)

        # The files may spell a column in different ways. That of the first file counts.
        spellings = {columns.key(name): name for name in self.names}
        for path, layout in self._layouts.items():
            names = [
                name if name in self.names else spellings.get(columns.key(name), name)
                for name in layout.names
            ]
            self._layouts[path] = replace(layout, names=names)
            differing = sorted(set(self.names) ^ set(names))
            if differing:
                raise FormError(
                    f"Only one of {first} and {path} has {listing(differing)}. Give them the same "
                    "columns."
                )
            if _is_parquet(path) != self.is_typed:
                raise FormError("CSV and Parquet files are not streamed together.")
            if _attrs_of(path) != self.attrs:
                raise FormError(f"{first} and {path} count citations differently.")
            self.point_is_decimal &= layout.separator in ("", ",")
        if not options.year and not columns.matching(YEAR, self.names):
            check_years_not_in_folders(self.paths)

    def count_rows(self) -> int:
        """Parquet states the number. Counting rows of text would take a pass, so size decides."""
        if self.is_typed:
            from pyarrow import parquet

            return sum(parquet.read_metadata(path).num_rows for path in self.paths)
        return round(times_large(self.paths) * _PAPERS_IN_A_LARGE_FILE)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        schema = self._common_schema(names) if self.is_typed else None
        empty_rows: list[int] = []
        n_rows = n_above = 0
        for path, layout in self._layouts.items():
            if schema is None:
                batches = _text_batches(path, layout, names, empty_rows.append)
            else:
                batches = _parquet_batches(path, layout, schema)
            with _reading(path):
                for batch in batches:
                    n_rows += len(batch)
                    yield batch
            n_above += layout.header_row
            self.file_ends[str(path.absolute())] = n_rows
        self.notes = skipped_rows_notes(self.title, n_above, sum(empty_rows))

    def _common_schema(self, names: list[str]) -> pa.Schema:
        """Return types that hold the columns of all files, such as floats for floats and integers."""
        fields = []
        for name in names:
            files = {}
            for path, layout in self._layouts.items():
                files[_parquet_schema(path).types[layout.names.index(name)]] = path
            alternatives = [pa.schema([(name, kind)]) for kind in files]
            try:
                fields.append(pa.unify_schemas(alternatives, promote_options="permissive").field(0))
            except pa.ArrowException:
                kinds = " and ".join(f"{kind} in {path}" for kind, path in files.items())
                raise FormError(f"{quote(name)} holds {kinds}. Store it alike.") from None
        return pa.schema(fields)


def _ending_of(path: Path) -> str:
    return next((ending for ending in LARGE_BYTES if path.name.lower().endswith(ending)), "")


def _is_parquet(path: Path) -> bool:
    return _ending_of(path) in (".parquet", ".pq")


def _parquet_schema(path: Path) -> pa.Schema:
    from pyarrow import parquet

    return parquet.read_schema(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the failure to read a file into an error that names it."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError) as error:
        cause = " ".join(str(error).split())[:400]
        raise FormError(
            f"{path} cannot be streamed: {cause}. That takes Parquet, or plain CSV in UTF-8."
        ) from error


def _layout_of(path: Path, options: ReadOptions) -> TextLayout:
    """Return the names of a file's columns, and how they stand in it. Parquet has no separator."""
    if not _ending_of(path) or not path.is_file():
        raise FormError(f"Only {', '.join(LARGE_BYTES)} files are streamed, and {path} is none.")
    with _reading(path):
        if _is_parquet(path):
            return TextLayout(0, "", [name.strip() for name in _parquet_schema(path).names])
        with _open_text(path) as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")

    layout = find_layout(re.sub("\r\n?", "\n", head), partial(papers_score, options))
    if not layout.separator or "\0" in head or "\ufffd" in "".join(layout.names):
        raise FormError(f"{path} has no header in UTF-8 that can be made out.")
    return replace(layout, names=column_names(layout.names))


def _attrs_of(path: Path) -> dict[Hashable, Any]:
    """Return what a file says of how citations were counted, if it is a saved `careers.papers`."""
    metadata = _parquet_schema(path).metadata if _is_parquet(path) else None
    attrs = json.loads((metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    return {name: attrs[name] for name in attrs if name.startswith("qsem_")}


def _open_text(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _parquet_batches(path: Path, layout: TextLayout, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    # With pre_buffer, Arrow would keep the whole file in memory.
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        stored = [file.schema_arrow.names[layout.names.index(name)] for name in schema.names]
        for batch in file.iter_batches(2**19, columns=stored):
            yield batch.select(stored).rename_columns(schema.names).cast(schema)


def _text_batches(
    path: Path, layout: TextLayout, names: list[str], on_empty_rows: Callable[[int], object]
) -> Iterator[pa.RecordBatch]:
    """Yield these columns as text, and OTHER_COLUMNS if the file has more."""

    def skip_if_empty(row: Any) -> str:
        if row.text.strip(f" {layout.separator}"):
            return "error"
        on_empty_rows(1)
        return "skip"

    first_row = 1  # the first batch starts with the header
    for batch in plain_batches(
        _open_text(path), str(path), layout, skip_if_empty, layout.header_row
    ):
        cells = batch[first_row:].rename_columns(layout.names)
        first_row = 0
        selected = cells.select(names)
        if len(names) < len(layout.names):
            marks = pc.if_else(_has_any_value(cells.drop_columns(names)), True, None)
            selected = selected.append_column(OTHER_COLUMNS, marks)
        has_values = _has_any_value(selected)
        on_empty_rows(has_values.false_count)
        yield selected.filter(has_values) if has_values.false_count else selected


def _has_any_value(batch: pa.RecordBatch) -> pa.BooleanArray:
    return reduce(pc.or_, map(pc.is_valid, batch.columns))
