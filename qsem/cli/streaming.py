"""When qsem fit sends its files through DuckDB, and doing so."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qsem.cli.shared import options

if TYPE_CHECKING:
    from qsem.data.columns import ColumnOptions
    from qsem.pooled.files import Files

# Bytes from which files count as large: about five million papers.
_LARGE = {
    ".csv": 100e6,
    ".tsv": 100e6,
    ".csv.gz": 25e6,
    ".tsv.gz": 25e6,
    ".parquet": 20e6,
    ".pq": 20e6,
}
_MOST_LOADED = 10  # times that
_NEED_MEMORY = (
    "model",
    "group",
    "person_data",
    "select",
    "works",
    "works_column",
    "report",
    "save",
    "seed",
    "resamples",
)
_USUAL = {"family": (None, "lognormal"), "se": ("observed",), "engine": ("native",)}

streaming_options = options(
    click.option(
        "--stream/--in-memory",
        default=None,
        help="Sum the files in DuckDB, within 2 GB, or load them. By default their size decides.",
    ),
    click.option("--threads", type=click.IntRange(1), help="The most threads that DuckDB may use."),
)


@contextmanager
def streamed(given: dict[str, Any]) -> Iterator["Files | None"]:
    """None where the files are to be loaded."""
    paths: list[Path] = list(given["files"])
    kinds = [
        next(
            (ending for ending in _LARGE if path.name.lower().endswith(ending) and path.is_file()),
            "",
        )
        for path in paths
    ]
    obstacle = _obstacle(paths, kinds)
    blocking = [name for name in _NEED_MEMORY if given[name] not in (None, (), {})]
    blocking += [name for name, usual in _USUAL.items() if given[name] not in usual]
    needs = ", ".join(f"--{name.replace('_', '-')}" for name in blocking)
    if given["stream"] and (blocking or obstacle):
        raise click.UsageError(f"--stream cannot go with {needs}." if blocking else obstacle)
    size = (
        sum(path.stat().st_size / _LARGE[kind] for path, kind in zip(paths, kinds, strict=True))
        if not obstacle
        else 0
    )
    if blocking and size > _MOST_LOADED and given["stream"] is None:
        raise click.UsageError(
            f"{needs} needs these files in memory, and they are very large. Leave it out, take a "
            "sample of the researchers, or insist with --in-memory."
        )
    if not (size >= 1 and not blocking if given["stream"] is None else given["stream"]):
        yield None
        return
    from qsem.pooled.files import opened

    with opened(paths, _column_options(given), given["threads"]) as files:
        yield files if given["stream"] or files.is_long else None


def _obstacle(paths: list[Path], kinds: list[str]) -> str:
    """Why DuckDB cannot take these files, or nothing."""
    if not all(kinds):
        path = paths[kinds.index("")]
        return (
            f"--stream takes {', '.join(_LARGE)} files, and {path} is none."
            if path.exists()
            else f"There is no file {path}."
        )
    if len({kind.startswith(".p") for kind in kinds}) > 1:
        return "--stream takes CSV or Parquet, but not both at once."
    return "A file is named twice." * (len({path.resolve() for path in paths}) < len(paths))


def _column_options(given: dict[str, Any]) -> "ColumnOptions":
    from qsem.data.columns import ColumnOptions

    if given["citations"] and given["impact"]:
        raise click.UsageError(
            "Give --citations for counts or --impact for logarithms, but not both."
        )
    return ColumnOptions(
        *(
            given[name]
            for name in ("researcher", "citations", "impact", "year", "paper", "categories")
        )
    )
