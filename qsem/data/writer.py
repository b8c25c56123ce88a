"""Write output: whole or not at all, never over an input, and with text kept as text."""

import codecs
import gzip
import io
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.data.cells import FORMULA_START, is_number_column
from qsem.data.formats.files import READABLE
from qsem.errors import DataError, listing

TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")

_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384

_CELLS_AT_ONCE = 2_000_000


def as_path(out: object, kind: str = "file") -> Path:
    """Return what the user gave as an output, if it is a path."""
    if not isinstance(out, str | os.PathLike):
        raise DataError(f"The output must be the path of a {kind}, not {type(out).__name__}.")
    return Path(out).expanduser()


def check_target(path: Path, inputs: Sequence[Path], endings: tuple[str, ...]) -> None:
    """Refuse a path that cannot or must not be written, before any work is done for it."""
    _check_no_input(path, inputs)
    if not path.name.lower().endswith(endings):
        raise DataError(f"Cannot write {path}: the name must end in {', '.join(endings)}.")
    if not path.parent.is_dir():
        raise DataError(f"Cannot write {path}: there is no folder {path.parent}.")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if all goes well."""
    with _draft_of(path) as draft:
        yield draft
        draft.replace(path.resolve())


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Yield a path in a new folder beside `path`, which is removed again in the end."""
    target = path.resolve()
    # On Windows, a file from a folder of the tempfile module would stay closed to other users.
    folder = target.with_name(f".qsem-{secrets.token_hex(8)}")
    draft = folder / path.name.lower()
    try:
        folder.mkdir()
        if target.is_file():  # the new file is as private as the old one
            draft.touch()
            draft.chmod(target.stat().st_mode | stat.S_IWUSR)
        yield draft
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise DataError(f"Cannot write {path}: {reason}.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_file(
    content: str | bytes | Iterator[str],
    out: object,
    inputs: Sequence[Path],
    endings: tuple[str, ...],
) -> Path:
    """Write bytes, or a text or its parts as UTF-8, to a file with one of these endings."""
    parts = [content] if isinstance(content, str | bytes) else content
    path = as_path(out)
    check_target(path, inputs, endings)
    with _replacing(path) as draft, draft.open("wb") as file:
        for part in parts:
            file.write(part if isinstance(part, bytes) else part.encode(errors="backslashreplace"))
    return path


def write_folder(
    out: str | os.PathLike[str],
    files: Mapping[str, bytes],
    inputs: Sequence[Path],
    overwrite: bool,
    written_later: Sequence[str] = (),
) -> list[Path]:
    """Write all these files into a folder, or none of them. The folder is made if need be.

    The user did not choose their names, so a different file of such a name stays, unless
    `overwrite` is true. `written_later` names the files that running one of these would replace.
    """
    folder = as_path(out, "folder")
    contents = {folder / name: content for name, content in files.items()}
    later_paths = [folder / name for name in written_later]
    for path in [*contents, *later_paths]:
        _check_no_input(path, inputs)
        if path.is_dir():
            raise DataError(f"Cannot write {path}: it is a folder. Choose another folder.")

    changed = {path: content for path, content in contents.items() if not _holds(path, content)}
    in_the_way = [path.name for path in [*changed, *later_paths] if os.path.lexists(path)]
    if changed and in_the_way and not overwrite:
        raise DataError(
            f"{folder} already holds {listing(in_the_way, 5)}, so nothing was written. Choose "
            "another folder, or allow replacing them with overwrite=True (--overwrite)."
        )

    with _folder_made(folder), ExitStack() as stack:
        drafts = {}
        for path, content in changed.items():
            drafts[path] = stack.enter_context(_draft_of(path))
            drafts[path].write_bytes(content)
        _move_all(drafts)
    return list(contents)


def _move_all(drafts: Mapping[Path, Path]) -> None:
    """Move each draft to its path. If one cannot be moved, put all the old files back."""
    with ExitStack() as undo:
        for path, draft in drafts.items():
            target = path.resolve()
            try:
                if target.exists():
                    old = target.replace(draft.with_name(f"old {draft.name}"))
                    undo.callback(old.replace, target)
                draft.replace(target)
                undo.callback(target.unlink)
            except OSError as error:  # such as a file that Excel has open
                raise DataError(f"Cannot write {path}: {error.strerror}.") from error
        undo.pop_all()


def _check_no_input(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse to write over an input, or into a folder of inputs."""
    if _is_among(path, inputs):
        raise DataError(f"{path} is an input of this run. Choose another name for the output.")
    if path.name.lower().endswith(READABLE) and _is_among(path.parent, inputs):
        raise DataError(f"{path} would be read with its folder next time. Write it elsewhere.")


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    return path.exists() and any(map(path.samefile, filter(Path.exists, others)))


def _holds(path: Path, content: bytes) -> bool:
    """Return whether the file is there already, with exactly this content."""
    try:
        return path.read_bytes() == content
    except OSError:
        return False


def make_folder(folder: Path) -> None:
    """Make a folder and those above it, unless it exists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot make the folder {folder}: {error.strerror}.") from error


@contextmanager
def _folder_made(folder: Path) -> Iterator[None]:
    """Make a folder if need be, and remove a new one again if it stays empty."""
    is_new = not folder.exists()
    make_folder(folder)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a table without its index, in the format that the name's ending gives."""
    check_target(path, (), TABLE_ENDINGS)
    with _replacing(path) as draft:  # its name is in lower case
        if draft.name.endswith(".parquet"):
            frame.to_parquet(draft, index=False)
        elif draft.name.endswith(".xlsx"):
            _write_workbook(frame, draft)
        else:
            _write_delimited(as_text(frame), draft)


def as_csv(frame: pd.DataFrame) -> bytes:
    """Return a table without its index as CSV in UTF-8, with text kept as text."""
    return b"".join(delimited_text(as_text(frame)))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. qsem.read takes it off again."""
    guarded = {
        name: column if is_number_column(column) else _guarded(column)
        for name, column in frame.items()
    }
    return pd.DataFrame(guarded, copy=False).set_axis(_guarded(frame.columns.to_series()), axis=1)


def _guarded(values: pd.Series) -> pd.Series:
    text = values.astype(str).str.replace(f"^('*{FORMULA_START})", r"'\1", regex=True)
    return text.mask(values.isna())


def _write_delimited(frame: pd.DataFrame, path: Path) -> None:
    separator = "\t" if path.name.endswith((".tsv", ".tsv.gz")) else ","
    texts = [column for _, column in frame.items() if not is_number_column(column)]
    texts.append(frame.columns.to_series())
    is_ascii = not any(text.str.contains(r"[^\x00-\x7f]").any() for text in texts)
    with gzip.open(path, "wb") if path.suffix == ".gz" else path.open("wb") as file:
        if not is_ascii:  # Excel needs the byte-order mark to show other letters
            file.write(codecs.BOM_UTF8)
        file.writelines(delimited_text(frame, separator))


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise DataError(
            f"A sheet cannot hold {len(frame):,} rows of {frame.shape[1]:,} columns. "
            "Write .csv or .parquet instead."
        )
    # Made in memory, the workbook needs no temporary files, and a full disk is a plain OSError.
    content = io.BytesIO()
    settings = {"options": {"in_memory": True}}
    with pd.ExcelWriter(content, engine="xlsxwriter", engine_kwargs=settings) as writer:
        book: Any = writer.book
        book.add_worksheet("qsem").add_write_handler(str, _write_as_text)
        frame.to_excel(writer, sheet_name="qsem", index=False)
    path.write_bytes(content.getvalue())


def _write_as_text(sheet: Any, row: int, column: int, text: str, *style: object) -> int:
    """Left to itself, the writer makes formulas and links of some text."""
    return sheet.write_string(row, column, text, *style) if text else 0


def delimited_text(
    frame: pd.DataFrame,
    separator: str = ",",
    *,
    has_header: bool = True,
    gap: str = "",
    float_format: str | None = None,
) -> Iterator[bytes]:
    """Yield a table without its index as UTF-8, some lines at a time, as `to_csv` would write it.

    `gap` stands for a missing value. Without a `float_format`, such as "%.10g", numbers are exact.
    """
    if frame.shape[1] == 1 and not gap:
        gap = '""'  # or the line would be empty, and readers would skip it
    if has_header:
        yield (separator.join(_quoted(frame.columns.astype(str), separator)) + "\n").encode()
    n_lines = _CELLS_AT_ONCE // (frame.shape[1] + 1) + 1
    for start in range(0, len(frame), n_lines):
        part = frame.iloc[start : start + n_lines]
        columns = [_formatted(column, separator, gap, float_format) for _, column in part.items()]
        lines = pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_string()))
        yield ("\n".join(lines.to_pylist()) + "\n").encode()


def _formatted(column: pd.Series, separator: str, gap: str, float_format: str | None) -> pa.Array:
    """Return the text of each cell. Unlike `to_csv`, this formats each distinct value only once."""
    codes, distinct = pd.factorize(column)
    values = pd.Series(distinct)
    if column.dtype.kind == "f":
        values = values + 0.0  # or a first -0.0 would stand for every 0.0
        if float_format is not None:
            values = values.map(lambda value: float_format % value)
    texts = [gap, *_quoted(values.astype(str).tolist(), separator)]
    return pa.array(texts, pa.large_string()).take(codes + 1)  # a gap has the code -1


def _quoted(texts: Iterable[str], separator: str) -> list[str]:
    """Put quotes around the texts that hold a separator, a quote or a line break."""
    needs_quotes = re.compile(f'[{separator}"\r\n]').search
    return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in texts]
