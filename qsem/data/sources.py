"""From files, folders and frames to records. Each table is read by the reader for its shape."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from qsem.data import columns
from qsem.data.columns import PERHAPS_PERSON, check_years_not_in_folders
from qsem.data.engines.engine import is_engine_frame
from qsem.data.engines.frames import engine_of
from qsem.data.exports.combine import combine
from qsem.data.exports.downloads import Export, export_format, list_format, read_downloads
from qsem.data.formats.databases import (
    AUTHOR_LIST_TABLE,
    Format,
    check_usable,
    format_of,
    papers_score,
)
from qsem.data.formats.delimited import HeaderScore
from qsem.data.formats.files import (
    DECOMPRESSORS,
    FETCHED_PAPERS,
    MANIFEST,
    READABLE,
    check_files,
    read_file,
)
from qsem.data.formats.json_records import unnested
from qsem.data.options import ReadOptions
from qsem.data.papers.assembly import check_has_counts
from qsem.data.papers.cuts import cut_by_source, marked
from qsem.data.papers.long import as_it_was_read, read_long, with_usable_pubmed_ids
from qsem.data.papers.researcher_column import (
    ResearcherColumn,
    agreed_columns,
    candidate_columns,
    list_separator,
    person_beside,
    researcher_column,
)
from qsem.data.papers.wide import PaperColumns, paper_columns, read_wide
from qsem.data.people.selection import Choice, only_selected
from qsem.data.records import Records, check_findings
from qsem.data.table import Table, from_data_frame
from qsem.errors import DataError, listing, quote

OneSource = str | os.PathLike[str] | pd.DataFrame
Source = OneSource | Iterable[OneSource]


@dataclass
class _Shape:
    """A table, and how it holds its papers.

    An export has `export`, a wide table `wide`, and a long one `who`. A table of author lists has
    both `export` and `who`.
    """

    table: Table
    options: ReadOptions
    export: Format | None = None
    wide: PaperColumns | None = None
    who: ResearcherColumn | None = None


def read_sources(
    source: Source,
    options: ReadOptions,
    choice: Choice,
    other_files: list[Path],
) -> tuple[list[Records], list[Path]]:
    """Return the selected papers of each source, and the files that were read.

    `other_files` have other roles, even if they lie in a folder of papers.
    """
    sources = listed(source)
    folders = [path for path in paths_among(sources) if path.is_dir()]
    singles, notes = _without_folders(sources, other_files)
    files = paths_among(singles)
    fetched_folders = [folder for folder in folders if (folder / MANIFEST).is_file()]
    check_files(fetched_folders or files)
    if fetched_folders:
        from qsem.data.fetched import read_fetched

        if len(fetched_folders) < len(singles):
            raise DataError(
                f"{fetched_folders[0]} is a download from OpenAlex, whose counts cannot be mixed "
                "with those of other tables. Fetch all people, or give person variables as "
                "person_data= (--person-data)."
            )
        return only_selected(read_fetched(fetched_folders, options), choice), files

    # Ids that are made up from the numbers of rows start with the file's name, if there are several.
    prefixes = [f"{one}:" if len(singles) > 1 and _is_path(one) else "" for one in singles]
    tables = []
    for place, single in enumerate(singles):
        name = "the DataFrame" if len(singles) == 1 else f"DataFrame {place + 1}"
        table = read_table(single, partial(papers_score, options), name, prefixes[place])
        tables.append(with_usable_pubmed_ids(_flattened(table, options), options))
    tables[0] = replace(tables[0], notes=(*notes, *tables[0].notes))
    shapes = [_shape_of(table, options) for table in tables]
    if len(shapes) > 1:
        _agree_on_lists(shapes)
        _agree_on_people(shapes)

    persons = list(map(_person_of, singles))
    if any(shape.export for shape in shapes):
        return [combine(read_downloads(_exports(shapes)), persons, choice, bool(folders))], files
    parts = _plain_records(shapes, prefixes, persons if folders else [""] * len(shapes))
    return only_selected(_with_cuts_marked(parts, choice), choice), files


def read_table(source: OneSource, score: HeaderScore, name: str, id_prefix: str = "") -> Table:
    """Read one file or frame. `score` picks a file's header, and `name` is for a frame."""
    if isinstance(source, pd.DataFrame):
        table = from_data_frame(source, name)
    elif isinstance(source, str | os.PathLike):
        table = read_file(Path(source).expanduser(), score, id_prefix)
    elif is_engine_frame(source):
        table = from_data_frame(engine_of(source).collect(), name)
    else:
        raise DataError(
            "qsem reads paths and frames of pandas, Polars, DuckDB or Spark, not "
            f"{type(source).__name__}."
        )
    if table.frame.empty:
        raise DataError(f"{table.name} has no rows of data.")
    return table


def listed(source: Any) -> list[OneSource]:
    """Return one source, or any collection of them, as a list."""
    is_generator = hasattr(source, "__next__") and not hasattr(source, "read")
    if is_generator or isinstance(source, list | tuple | set):
        return list(source)
    return [source]


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def paths_among(sources: Iterable[Any]) -> list[Path]:
    """Return those of the sources that are paths."""
    return [Path(source).expanduser() for source in sources if _is_path(source)]


def _person_of(source: Any) -> str:
    """Return a file's name without its endings, or "" for a source that is not a path.

    Other dots stay, so "A. B. Example.csv.gz" gives "A. B. Example".
    """
    if not _is_path(source):
        return ""
    file = Path(source)
    return Path(file.stem).stem if file.suffix.lower() in DECOMPRESSORS else file.stem


def _without_folders(
    sources: list[OneSource], other_files: list[Path]
) -> tuple[list[OneSource], list[str]]:
    """Return the sources with each folder's files in its place, and notes on what is not read."""
    taken = {path.resolve() for path in other_files}
    singles: list[OneSource] = []
    notes = []
    for source in sources:
        folder = next(filter(Path.is_dir, paths_among([source])), None)
        if folder is None:
            singles.append(source)
        elif (folder / MANIFEST).is_file():
            singles.append(folder / FETCHED_PAPERS)
        else:
            files, skipped = _files_in(folder, taken)
            if not files:
                raise DataError(
                    f"The folder {source} holds no file that qsem reads. Name the folder that has them."
                )
            if skipped:
                notes.append(f"{source}: not read: {listing(skipped, 10)}.")
            singles += files

    if not singles:
        raise DataError("There is nothing to read: the list of sources is empty.")
    return singles, notes


def _files_in(folder: Path, taken: set[Path]) -> tuple[list[Path], list[str]]:
    """Return the files that qsem reads, and the names of what it does not."""
    files = []
    skipped = []
    for path in sorted(folder.iterdir()):
        is_left_by_a_program = path.name.startswith((".", "~$"))
        if is_left_by_a_program or path.resolve() in taken:
            continue
        if path.is_file() and path.name.lower().endswith(READABLE):
            files.append(path)
        else:
            skipped.append(path.name)
    return files, skipped


def _flattened(table: Table, options: ReadOptions) -> Table:
    """Return JSON, or a frame of such records, as a flat table. Leave a long table as it is."""
    if table.format == "table":
        form = format_of(table.names)
        if form and not form.has_common_names:
            return table
    lists = candidate_columns(table.names, columns.lookup(options.researcher or "", table.names))
    flat = unnested(table, lists)
    if flat is table or table.format != "table":
        return flat
    return table if person_beside(flat, list(flat.list_columns), options) else flat


def _with_cuts_marked(parts: list[Records], choice: Choice) -> list[Records]:
    """Mark the lists of long tables that are shorter than their source says."""
    tables = [part.papers for part in parts]
    if all(table.stated is None for table in tables) or any(part.is_wide for part in parts):
        return parts
    rows = pd.concat(
        [table.frame[["researcher", "citations"]] for table in tables], ignore_index=True
    )
    counts = rows["citations"].to_numpy()
    linked = rows["researcher"]
    reasons, _ = cut_by_source(tables, counts, linked, choice.persons_of(linked))
    return [part.with_papers(marked(part.papers.frame, reasons)) for part in parts]


def _shape_of(table: Table, options: ReadOptions) -> _Shape:
    """Tell an export, a wide table, a table of author lists and a long table apart."""
    export = export_format(table, options)
    if export:
        return _Shape(table, options, export=export)
    if not options.citations and not options.impact:
        check_usable(table.names, table.name)
    wide = paper_columns(table, options)
    if wide:
        return _Shape(table, options, wide=wide)

    table, options = as_it_was_read(table, options)
    who = researcher_column(table, options)
    if who and who.separator:
        export = list_format(table, who, options)
    return _Shape(table, options, export=export, who=who)


def _agree_on_lists(shapes: list[_Shape]) -> None:
    """Let a table in which everyone writes alone take the separator of the others' author lists."""
    lists = [shape.who for shape in shapes if shape.who and _shows_separator(shape)]
    if not lists:
        return
    for shape in shapes:
        who = shape.who
        if (
            who
            and columns.key(who.ids) == columns.key(lists[0].ids)
            and not _shows_separator(shape)
        ):
            shape.who = replace(who, separator=lists[0].separator)
            shape.export = list_format(shape.table, shape.who, shape.options)


def _shows_separator(shape: _Shape) -> bool:
    who = shape.who
    if not who or not who.separator:
        return False
    return who.ids in shape.table.list_columns or bool(list_separator(shape.table.frame[who.ids]))


def _agree_on_people(shapes: list[_Shape]) -> None:
    """Let all long tables whose column of researchers qsem has chosen go by ids, or all by names."""
    long = []
    chosen = []
    for shape in shapes:
        is_named = shape.options.researcher or shape.options.usual_researcher
        if shape.who and not shape.export and not is_named:
            long.append(shape)
            chosen.append(shape.who)
    for shape, who in zip(long, agreed_columns([one.table for one in long], chosen), strict=True):
        shape.who = who


def _exports(shapes: list[_Shape]) -> list[Export]:
    """Return tables that list all authors of each paper. Refuse any other table among them."""
    exports = [Export(shape.table, shape.export, shape.options) for shape in shapes if shape.export]
    others = [shape.table for shape in shapes if not shape.export]
    if others:
        database = exports[0].form.database
        what = (
            "a table of author lists"
            if database == AUTHOR_LIST_TABLE
            else f"an export of {database}"
        )
        raise DataError(
            f"{exports[0].table.name} is {what}, but {others[0].name} is none. Read exports apart "
            "from other tables."
        )
    return exports


def _plain_records(shapes: list[_Shape], prefixes: list[str], persons: list[str]) -> list[Records]:
    """Read long and wide tables. In a folder, a long one may be the career that it is named after."""
    parts = []
    file_of_person: dict[str, str] = {}
    for shape, prefix, person in zip(shapes, prefixes, persons, strict=True):
        table = shape.table
        if shape.wide:
            records = read_wide(table, shape.wide, shape.options, prefix)
        elif person and not _names_researchers(shape):
            if file_of_person.setdefault(person, table.name) != table.name:
                raise DataError(
                    f"{file_of_person[person]} and {table.name} have one name and no column of "
                    "researchers. Keep one file a person, or add that column."
                )
            note = f"{table.name} has no column of researchers, so it is taken to be {quote(person)}'s."
            frame = table.frame.assign(researcher=person)
            career = replace(table, frame=frame, notes=(*table.notes, note))
            records = read_long(career, ResearcherColumn("researcher"), shape.options)
            records = replace(records, has_made_up_ids=True)
        else:
            records = read_long(table, shape.who, shape.options)
        check_has_counts(table.name, records.papers.frame["impact"].count())
        check_findings(records.findings, table.name, is_a_part=len(shapes) > 1)
        parts.append(records)

    if not any("year" in part.papers.frame for part in parts):
        check_years_not_in_folders(
            [Path(shape.table.name) for shape in shapes if shape.table.is_file]
        )
    return parts


def _names_researchers(shape: _Shape) -> bool:
    if shape.who is None:
        return False
    if columns.matching(PERHAPS_PERSON, [shape.who.ids]) and not shape.options.researcher:
        return shape.table.frame[shape.who.ids].nunique() > 1  # or it may be the person's faculty
    # A bare id that never repeats is a paper's.
    is_bare_id = columns.key(shape.who.ids) == "id" and not shape.options.researcher
    return not (is_bare_id and shape.table.frame[shape.who.ids].is_unique)
