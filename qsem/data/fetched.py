"""A folder that `qsem.fetch` has filled: its files, and the version of their format."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, PositiveInt

from qsem.data.careers import set_aside
from qsem.data.columns import MIN_AUTHORS
from qsem.data.formats.databases import OPENALEX, papers_score
from qsem.data.formats.files import FETCHED_PAPERS, MANIFEST, read_file, read_text
from qsem.data.options import ReadOptions
from qsem.data.papers.assembly import check_has_counts
from qsem.data.papers.long import read_long
from qsem.data.papers.researcher_column import ResearcherColumn
from qsem.data.records import Records
from qsem.data.writer import make_folder, write_file, write_table
from qsem.errors import DataError, listing

REPLIES = "replies.sqlite"
LEFT_OUT = "left_out"  # the column that says why a row does not count

FORMAT = "qsem download"
VERSION = 2
MOST_DAYS_APART = 14  # between any two counts that are used together
MOST_AUTHORS_LISTED = 100  # in OpenAlex's lists, whose number format 1 took for the team's


class Manifest(BaseModel):
    """What the folder says of itself."""

    format: str = FORMAT
    version: int = VERSION
    source: str = "OpenAlex (CC0)"
    is_finished: bool = False
    downloaded: date | None = None  # the day of its first reply
    window: PositiveInt | None = None
    people: dict[str, list[str]] = {}  # each one's id and profiles, by the label in notes
    absent: list[str] = []
    notes: list[str] = []


def count_column(window: int | None) -> str:
    """Return the name of the counts in the table of papers."""
    return "citations" if window is None else f"c{window}"


def prepare(folder: Path) -> Manifest:
    """Make the folder one of a download, unless that would put another's files at risk.

    Return the manifest that it has so far.
    """
    if (folder / MANIFEST).exists():
        return manifest_of(folder)
    others = [path.name for path in folder.glob("[!.]*")]
    if FETCHED_PAPERS in others or REPLIES in others:
        raise DataError(
            f"{folder} holds {listing(others, 3)}, and no download by qsem. Name a new folder."
        )
    make_folder(folder)
    _write_manifest(folder, Manifest())
    return Manifest()


def write(folder: Path, papers: pd.DataFrame, manifest: Manifest) -> None:
    """Write a finished download. In between it is unfinished, so its two files never disagree."""
    _write_manifest(folder, Manifest())
    write_table(papers, folder / FETCHED_PAPERS)
    _write_manifest(folder, manifest)


def manifest_of(folder: Path) -> Manifest:
    """Return the folder's manifest, in this or any earlier format."""
    path = folder / MANIFEST
    try:
        content = json.loads(read_text(path))
        if content["format"] != FORMAT:
            raise ValueError
        if content["version"] > VERSION:
            raise DataError(
                f"A later qsem fetched {folder}, in format {content['version']}. Upgrade qsem."
            )
        return Manifest.model_validate(content)
    except (ValueError, LookupError, TypeError):  # pydantic's error is a ValueError
        raise DataError(f"{path} is damaged, or is not qsem's. Fetch into a new folder.") from None


def read_fetched(folders: Sequence[Path], options: ReadOptions) -> list[Records]:
    """Return the papers of some downloads that are to be read together."""
    manifests = list(map(manifest_of, folders))
    days = []
    for folder, manifest in zip(folders, manifests, strict=True):
        if not manifest.is_finished or manifest.downloaded is None:
            raise DataError(
                f"The download in {folder} is not finished. Run qsem fetch again, as before."
            )
        days.append(manifest.downloaded)
    if (max(days) - min(days)).days > MOST_DAYS_APART:
        raise DataError(
            f"These downloads are of {min(days)} and of {max(days)}, so their counts cannot be "
            "compared. Fetch all people into one folder, or the older ones again with --refresh."
        )
    return list(map(partial(_records_of, options), folders, manifests))


def _records_of(options: ReadOptions, folder: Path, manifest: Manifest) -> Records:
    """Read a download's table of papers, whose columns are known."""
    table = read_file(folder / FETCHED_PAPERS, partial(papers_score, options))
    roles = ("researcher", "citations", "impact", "year", "paper", "blank")
    given = [role for role in roles if getattr(options, role) is not None]
    if given:
        raise DataError(
            f"A download says what its columns hold, so leave out {given[0]}= (--{given[0]})."
        )
    counts = count_column(manifest.window)
    options = replace(options, citations=counts, year="year", paper="paper", blank="unknown")
    time = "to date" if manifest.window is None else f"in {manifest.window} years from publication"
    opening = f"Downloaded from OpenAlex on {manifest.downloaded}, with citations {time}."
    table = replace(table, format=FORMAT, notes=(opening, *manifest.notes, *table.notes))

    lacking = [
        name
        for name in ("researcher", counts, "year", "paper", LEFT_OUT)
        if name not in table.frame
    ]
    if lacking:
        raise DataError(
            f"{table.name} has lost its column {listing(lacking)}. Run qsem fetch again."
        )
    records = read_long(table, ResearcherColumn("researcher"), options)
    rows = records.papers.frame
    reasons = rows.pop(LEFT_OUT)
    if manifest.version == 1 and MOST_AUTHORS_LISTED in set(rows.get("n_authors", ())):
        rows[MIN_AUTHORS] = rows["n_authors"].where(rows["n_authors"] == MOST_AUTHORS_LISTED)
        rows["n_authors"] = rows["n_authors"].mask(rows[MIN_AUTHORS].notna())
    check_has_counts(table.name, rows["impact"].count())
    return replace(
        records.with_papers(rows[reasons.isna()]),
        window=None if manifest.window is None else counts,
        database=OPENALEX,
        absent=tuple(manifest.absent),
        set_aside=set_aside(rows[reasons.notna()], reasons.dropna()),
    )


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    write_file(manifest.model_dump_json(indent=1) + "\n", folder / MANIFEST, (), (".json",))
