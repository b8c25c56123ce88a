"""Nested records: the papers in a JSON file, and the lists and objects in a table's cells.

A path such as "authors.authorId" leads through objects and lists. It becomes the name of a column,
in which a pipe separates the values of a list. From there on, JSON is read as any table is.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.columns import CITATIONS, PAPER, RESEARCHER, TITLE, key
from qsem.data.formats.databases import KNOWN_COLUMNS
from qsem.data.table import Table, numbered_from_one
from qsem.errors import DataError, counted, quote
from qsem.notes import Note

# White space or comments. JSON has no comments, but the error should say so.
_GAP = r"(\s|(//|#).*\n|/\*([^*]|\*(?!/))*\*/)*"
JSON_START = (
    rf'{_GAP}((\[{_GAP}|null,{_GAP})*\{{{_GAP}["}}]|\[\s*\]\s*$)'  # objects, or an empty list
)

_NOT_SPACE = re.compile(r"\S")
# A backslash, a character in two halves, or one half alone.
_ESCAPE = re.compile(
    r"\\(?:\\|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f])|(?P<half>u(?i:d[89a-f][0-9a-f]{2})))"
)
_WRITTEN_OUT = re.compile(r"""\[\s*[\[\]{'"]|\{['"}]""")  # as pandas saves a list or a dict

# Under these keys people hold their papers, and services wrap their results.
_OWN_PAPERS = ("publications", "papers", "works", "articles")
_WRAPPERS = (*_OWN_PAPERS, "results", "data", "items", "message", "resultList", "hits", "response")
_SIGNS_OF_A_PAPER = {"bib", "titles", "authorships", "authors", "bibcode", "year"}
_TOTALS = ("meta.count", "total", "total-results", "hitCount", "numFound", "paperCount")
_FURTHER_PATHS = ("authors.id", "authors.author_id")  # in lists of no known service
# The keys of an author's object that make up their name, with the best first.
_NAME_KEYS = (
    ("family", "given"),
    ("lastname", "firstname"),
    ("fullname",),
    ("displayname",),
    ("name",),
)


class _Surroundings(NamedTuple):
    """What the objects around a paper say of its list, and of whose it is."""

    person: dict[str, str]
    listed_under: str = ""
    stated: tuple[object, ...] = (0, None, None)  # as a row of `Table.stated`


def read_json(text: str, name: str) -> Table:
    """Read papers, lists of them, pages of search results or profiles, one after the other."""
    notes: list[str] = []
    text = _with_whole_characters(text)
    documents = list(_documents(text, name))  # kept, since their lists are told apart by identity
    found = list(_papers_in(documents, _Surroundings({}), notes))
    if not found:
        raise DataError(
            " ".join([f"{name} is JSON, but no papers were found in it.", *notes])
            + " qsem reads lists of objects that have a title or an id, and a count of citations."
        )

    rows = [around.person | paper for paper, around in found]
    frame = numbered_from_one(pd.DataFrame(rows, dtype=object))
    keys = [around.listed_under for _, around in found]
    if any(keys):
        frame["listed_under"] = keys
    stated = [around.stated for _, around in found]
    # Publish or Perish exports also the results whose box the user has cleared.
    is_ticked = np.array([paper.get("use") != 0 for paper, _ in found])
    if not is_ticked.all():
        notes.append(f"set aside {counted((~is_ticked).sum(), 'unticked result')}.")
    return Table(
        frame[is_ticked],
        name,
        notes=tuple(Note(note, source=name) for note in notes),
        format="JSON",
        stated=np.array(stated, dtype=float)[is_ticked],
    )


def _with_whole_characters(text: str) -> str:
    """Mark as unknown each half of a character, such as a title has that was cut within an emoji."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text)


def _documents(text: str, name: str) -> Iterator[Any]:
    """Yield the JSON documents that follow each other in the text."""
    decoder = json.JSONDecoder()
    start = _NOT_SPACE.search(text)
    while start:
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError) and re.match(r"/[/*]|#", text[error.pos :]):
                raise DataError(
                    f"{name}, line {error.lineno}: JSON cannot have comments. Remove them."
                ) from None
            raise DataError(f"{name} is not whole JSON: {error}. Download it again.") from None
        yield document
        start = _NOT_SPACE.search(text, end)


def _papers_in(
    item: Any, around: _Surroundings, notes: list[str]
) -> Iterator[tuple[dict[str, Any], _Surroundings]]:
    """Yield the papers in any part of a document, and add to the notes what has none."""
    if _is_paper(item):
        yield item, around
    elif isinstance(item, list):
        yield from _papers_in_list(item, around, notes)
    elif _is_papers_by_id(item):
        yield from _papers_in_list(list(item.values()), around, notes)
    elif isinstance(item, dict):
        around = _within(item, around)
        if any(item.get(name) in ([], {}) for name in _OWN_PAPERS):
            notes.append(f"the profile of {quote(item.get('name', ''))} has no papers.")
        wrappers = [name for name in _WRAPPERS if isinstance(item.get(name), list | dict)]
        for name in wrappers or item:
            is_label = isinstance(item[name], list) and not wrappers
            inner = around._replace(listed_under=name) if is_label else around
            yield from _papers_in(item[name], inner, notes)


def _papers_in_list(
    items: list[Any], around: _Surroundings, notes: list[str]
) -> Iterator[tuple[dict[str, Any], _Surroundings]]:
    """Yield the papers in a list. Beside other papers, a count is enough to make an object one."""
    has_papers = any(map(_is_paper, items))
    found = []
    for item in items:
        if has_papers and columns.matching(CITATIONS, _filled_keys(item)):
            found.append([(item, around)])
        else:
            found.append(list(_papers_in(item, around, notes)))
    if any(found) and not all(found):
        notes.append(f"skipped {counted(found.count([]), 'item')} without any paper.")
    for papers in found:
        yield from papers


def _is_papers_by_id(item: object) -> bool:
    """Return whether an object has a paper under most of its keys."""
    return isinstance(item, dict) and sum(map(_is_paper, item.values())) > len(item) / 2


def _filled_keys(item: object) -> list[str]:
    """Return the keys that have a value, or none for what cannot be a paper."""
    if not isinstance(item, dict):
        return []
    if any(isinstance(item.get(name), list | dict) for name in _OWN_PAPERS):
        return []
    return [name for name in item if item[name] is not None]


def _is_paper(item: object) -> bool:
    names = _filled_keys(item)
    if not _SIGNS_OF_A_PAPER.isdisjoint(names):
        return True
    return bool(columns.matching(TITLE, names) or columns.matching(PAPER, names))


def _within(item: dict[str, Any], around: _Surroundings) -> _Surroundings:
    """Add what an object says of the papers in it: whose they are, and how many there should be."""
    person = {name: _text_at(item, [name]) for name in columns.all_matching(RESEARCHER, item)}
    around = around._replace(person=around.person | person)
    totals = [int(text) for path in _TOTALS if (text := _text_at(item, path.split("."))).isdigit()]
    if isinstance(item.get("next"), int):
        totals.append(item["next"] + 1)  # Semantic Scholar says only that a further page exists
    offset = item.get("offset")
    if isinstance(offset, int) and offset > 0 and isinstance(item.get("data"), list):
        totals.append(offset + len(item["data"]))  # the pages before this one count too
    n_citations = item["citedby"] if isinstance(item.get("citedby"), int) else None
    if not totals and n_citations is None:
        return around
    return around._replace(stated=(id(item), max(totals, default=None), n_citations))


def unnested(table: Table, lists_of_people: Iterable[str]) -> Table:
    """Return the table with a column of text for each known path into its nested cells.

    The `lists_of_people` are flattened whatever their names. The other nested columns of JSON are
    dropped, since they hold references and the like.
    """
    wanted = [f"{path}." for path in sorted({*KNOWN_COLUMNS, *_FURTHER_PATHS, *lists_of_people})]
    nested = []
    flat = {}
    for name in table.names:
        start = f"{name}."
        paths = [path.removesuffix(".") for path in wanted if path.startswith(start)]
        if not paths:
            if table.format == "JSON" and table.holds_collections(name):
                nested.append(name)
            continue
        values = _nested_values(table, name)
        if values is None:
            continue
        nested.append(name)
        for path in paths:
            steps = path.removeprefix(name).split(".")[1:]
            texts = [_text_at(value, steps) or None for value in values]
            if any(text.strip("|") for text in texts if text):
                flat[path] = pd.Series(texts, dtype=str).array
    if not nested:
        return table
    frame = table.frame.drop(columns=nested).assign(**flat)
    return replace(table, frame=frame, list_columns=tuple(flat))


def _nested_values(table: Table, name: str) -> list[Any] | None:
    """Return a column's lists and objects, which may be written out as text, if it has any."""
    cells = table.frame[name]
    if table.holds_collections(name):
        return cells.tolist()
    first_cells = cells.head(100).dropna()
    if first_cells.empty or isinstance(_parsed(first_cells.iloc[0]), str | int | float):
        return None
    values = list(map(_parsed, cells.tolist()))
    for position, value in enumerate(values):
        if isinstance(value, str) and _WRITTEN_OUT.match(value):
            problem = "is a list that is cut off, as spreadsheets do. Use the file as it was saved."
            raise table.bad_cell(position, name, problem)
    return values


def _parsed(cell: Any) -> Any:
    """Return the list or object that a text spells, as in JSON or Python, or else the cell as text."""
    if not isinstance(cell, str):
        return "" if pd.isna(cell) else str(cell)
    if _WRITTEN_OUT.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(_with_whole_characters(cell))
    return cell


def _text_at(value: Any, steps: list[str]) -> str:
    """Return the text at the end of a path. An object there stands for the name that it holds."""
    if isinstance(value, dict):
        return _text_at(value.get(steps[0]), steps[1:]) if steps else _name_in(value)
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join([_text_at(item, steps) for item in value])
    return "" if steps or pd.isna(value) else str(value).replace("|", " ")


def _name_in(author: dict[str, Any]) -> str:
    fields = {key(name): value for name, value in author.items() if isinstance(value, str)}
    for names in _NAME_KEYS:
        if fields.get(names[0]):
            return ", ".join(filter(None, map(fields.get, names))).replace("|", " ")
    return ""
