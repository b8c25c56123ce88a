"""Read a file as a table, with the reader that suits the file's type."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qsem.data.formats import tagged
from qsem.data.formats.delimited import (
    LIU_FILE,
    HeaderScore,
    is_career_lines,
    read_career_lines,
    read_delimited,
)
from qsem.data.formats.json_records import JSON_START, read_json
from qsem.data.formats.workbooks import read_typed, read_workbook
from qsem.data.table import Table, from_data_frame, numbered_from_one
from qsem.errors import DataError, QsemError, listing, quote

# A folder that has the first of these files was filled by qsem.fetch.
MANIFEST = "download.json"
FETCHED_PAPERS = "papers.csv"


# Lines about the origin of a file. Unlike the header of a table, they have no separators.
_FIRST_LINES = r"([^,;\t\n]*\n|%.*\n){0,8}?"
# These formats hold records in text, and are told by how it starts.
_RECORD_READERS = {
    JSON_START: read_json,
    r"FN .*\n+VR ": tagged.read_plain_text,
    _FIRST_LINES + r"([A-Z][A-Z\d]  |PMID)- ": tagged.read_ris,
    _FIRST_LINES + r"@[A-Za-z]+ ?\{": tagged.read_bibtex,
}
DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_TEXT_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".tab",
    ".json",
    ".jsonl",
    ".ndjson",
    ".ris",
    ".bib",
    ".ciw",
)
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


_TYPED_SUFFIXES = (".parquet", ".pq", ".dta", ".sav", ".zsav")  # these store each column's type
READABLE = (*_TEXT_SUFFIXES, ".zip", *_TYPED_SUFFIXES, *DECOMPRESSORS, *_WORKBOOK_SUFFIXES)


def check_files(paths: Iterable[Path]) -> None:
    """Refuse a file that does not exist, or that is named twice."""
    seen = set()
    for path in paths:
        if not path.exists():
            raise DataError(
                f"There is no file {path}. Check the name and the folder. In a command, a name with "
                "a space needs quotes."
            )
        if path.resolve() in seen:
            raise DataError(f"{path} is named twice. Name each file once.")
        seen.add(path.resolve())


def read_file(path: Path, score: HeaderScore, id_prefix: str = "") -> Table:
    """Return the table that a file holds.

    `score` picks the header row and the sheet. If the format has no ids, they are made up, and
    start with `id_prefix`.
    """
    check_files([path])
    name = str(path)
    if path.is_dir():
        raise DataError(f"{name} is a folder. Name the files in it.")
    try:
        content, suffix, name = _unpack(path)
        if not content or content.isspace():
            raise DataError(f"{name} is empty. Export or download it again.")
        if suffix in _WORKBOOK_SUFFIXES:
            return read_workbook(content, name, score)
        if suffix in _TYPED_SUFFIXES:
            table = from_data_frame(read_typed(io.BytesIO(content), suffix), name)
            return replace(table, frame=numbered_from_one(table.frame), is_file=True)
    except QsemError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(
            f"{name} cannot be read as a {path.suffix} file: {error}. Check that it is whole and "
            "that its name ends as its type does."
        ) from error

    text = _decode(content, name)
    for start, read in _RECORD_READERS.items():
        if re.match(start, text[:10_000].lstrip()):
            return read(text, name)
    if is_career_lines(text):
        return read_career_lines(text, name, id_prefix)
    return read_delimited(text, name, score)


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a file, with line feeds as its line ends."""
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read the file {quote(path)}: {error.strerror}.") from None
    return _decode(content, str(path))


def _unpack(path: Path) -> tuple[bytes, str, str]:
    """Return a file's uncompressed content, the suffix that tells its type, and its name."""
    content = path.read_bytes()
    suffix = path.suffix.lower()
    if suffix in DECOMPRESSORS:
        return DECOMPRESSORS[suffix](content), Path(path.stem).suffix.lower(), str(path)
    if suffix != ".zip":
        return content, suffix, str(path)

    archive = zipfile.ZipFile(io.BytesIO(content))
    # Folders and the hidden files of macOS do not count. The archive of Liu et al. has several tables.
    files = [member for member in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", member)]
    files = [member for member in files if Path(member).name == LIU_FILE] or files
    if not files:
        raise DataError(f"{path} holds no files. Export or download it again.")
    if len(files) > 1:
        raise DataError(
            f"{path} holds {len(files)} files ({listing(files)}). Unpack it and name one."
        )
    return archive.read(files[0]), Path(files[0]).suffix.lower(), f"{path} ({files[0]})"


def _decode(content: bytes, name: str) -> str:
    """Return the content as text, with line feeds as its line ends."""
    content = content.removeprefix(codecs.BOM_UTF8)  # it may stand before another encoding's text
    # The json module tells UTF-8, -16 and -32 apart. Any bytes are Latin-1, so that always serves.
    for encoding in (json.detect_encoding(content), "windows-1252", "latin-1"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            break
    if "\0" in text:
        raise DataError(
            f"{name} is not text. It may be a workbook or an archive whose name has the wrong "
            "ending, such as .csv for .xlsx. Correct the ending, or save it as CSV in UTF-8. qsem "
            "reads CSV or TSV (also .gz, .bz2, .xz, .zip), Excel, Parquet, Stata and SPSS."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
