"""The steps that several commands take: reading files, fitting them, and writing results."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import qsem
from qsem.cli.options import CommandOptions
from qsem.text import printable

if TYPE_CHECKING:
    import pandas as pd

_READ_OPTIONS = (
    "researcher",
    "citations",
    "impact",
    "year",
    "paper",
    "categories",
    "blank",
    "types",
    "allow_cut",
)
_OPTIONS_THAT_NEED_MEMORY = ("person_data", "select", "alias", "works", "works_column")


# Reading


def input_files(options: CommandOptions) -> list[Path]:
    """Return every file that the command reads, none of which an output may replace."""
    others = [options["person_data"], options.get("reference"), *options["works"].values()]
    others += [*options.get("model", ()), *options["select"], *options["alias"]]
    files = [Path(other) for other in others if other and os.path.isfile(other)]  # noqa: PTH113
    return [*options["files"], *files]


def read_careers(options: CommandOptions) -> "qsem.Careers":
    """Read the files as `reading_options` say, and print the notes on the data."""
    from qsem.data.reader import read_works

    works = dict(options["works"])
    for name, column in options["works_column"].items():
        if name not in works:
            raise click.UsageError(f"--works-column {name}=... needs --works {name}=FILE.")
        works[name] = read_works(works[name], options["researcher"], column)
    careers = qsem.read(
        options["files"],
        **{name: options[name] for name in _READ_OPTIONS},
        person_data=options["person_data"],
        select=_selection(options["select"]),
        aliases=_selection(options["alias"]),
        works=works,
    )
    print_notes(careers.notes)
    return careers


def _selection(entries: tuple[str, ...]) -> Any:
    """Return the values of --select or --alias as the argument of qsem.read."""
    from qsem.data.people.lists import names_a_file

    if len(entries) == 1:
        return qsem.ALL if entries[0] == "ALL" else entries[0]
    if any(entry == "ALL" or names_a_file(entry) for entry in entries):
        raise click.UsageError(
            "--select and --alias take one file, or people, or ALL; not a mixture."
        )
    return entries or None


# Fitting


def model_arguments(options: CommandOptions) -> dict[str, Any]:
    """Return `model_options` as the arguments of qsem.fit and qsem.build_model."""
    from qsem.model.specification import syntax_text

    return {
        "model": "\n".join(map(syntax_text, options["model"])),
        "covariates": options["covariates"],
        "paper_covariates": options["paper_covariates"],
        "year_effects": "auto" if options["year_effects"] is None else options["year_effects"],
        "group": options["group"] or None,
        "family": options["family"] or "lognormal",
        "unit": options["unit"] or None,
        "drift": options["drift"],
        "career_curve": options["career_curve"],
        "event": options.get("event") or None,
    }


def fit_files(options: CommandOptions, **methods: Any) -> "qsem.Fit":
    """Fit the files as the options say, and print the notes on the data and on the model."""
    if options["threads"]:
        import pyarrow

        pyarrow.set_cpu_count(options["threads"])
    arguments = model_arguments(options) | methods
    files = _files_to_stream(options)
    if files is None:
        result = qsem.fit(read_careers(options), **arguments)
    else:
        result = qsem.fit(files, **arguments)
        print_notes(result._analysis.dataset.notes)
    print_notes(result.model.notes)
    return result


def _files_to_stream(options: CommandOptions) -> Any:
    """Return the files as an engine that gives chunks, or None if they are to be loaded."""
    from qsem.data.engines.files import TIMES_LARGE_TO_LOAD, Files, large_files, times_large
    from qsem.data.options import read_options

    if options["stream"] is False:
        return None
    columns = read_options(**{name: options[name] for name in _READ_OPTIONS})
    names = [name for name in _OPTIONS_THAT_NEED_MEMORY if options[name]]
    obstacles = ", ".join(f"--{name.replace('_', '-')}" for name in names)
    if options["stream"]:
        if obstacles:
            raise click.UsageError(f"--stream cannot go with {obstacles}.")
        files = Files(options["files"], columns)
        if not files.is_long:
            raise click.UsageError(
                f"{files.title} is a wide table or a database's export, which --stream cannot take."
            )
        return files

    if not obstacles:
        return large_files(options["files"], columns)
    if times_large(options["files"]) > TIMES_LARGE_TO_LOAD:
        raise click.UsageError(
            f"{obstacles} needs these files in memory, and they are very large. Leave it out, take "
            "a sample of the researchers, or insist with --in-memory."
        )
    return None


# Writing


def check_table_target(target: Path | None, inputs: Sequence[Path] = ()) -> None:
    """Refuse a file that `write_result` cannot write, before work is done for it."""
    from qsem.data.writer import TABLE_ENDINGS, check_target

    if target:
        check_target(target, inputs, TABLE_ENDINGS)


def check_outputs(options: CommandOptions) -> None:
    """Refuse any output of qsem fit, rank or forecast that cannot be written, before any work."""
    from qsem.data.writer import TABLE_ENDINGS, check_target
    from qsem.results.paper_table import ENDINGS

    if options["downloaded"] is not None and not (options["save"] or options.get("reference")):
        raise click.UsageError(
            "--downloaded goes with a reference: one that is saved, or ranked against."
        )
    if (options["person"] is not None or options["no_papers"]) and not options["report"]:
        raise click.UsageError("--person and --no-papers go with --report.")
    endings = {
        "scores": TABLE_ENDINGS,
        "table": ENDINGS,
        "out": ENDINGS,
        "report": (".html", ".htm"),
        "save": (".json",),
    }
    targets = {name: options[name] for name in endings if options.get(name)}
    if len({path.resolve() for path in targets.values()}) < len(targets):
        raise click.UsageError("Give each output a file of its own.")
    for name, path in targets.items():
        check_target(path, input_files(options), endings[name])


def save_reference(
    fit: "qsem.Fit", options: CommandOptions, adjust: tuple[str, ...] = ("auto",)
) -> None:
    """Save the fit if --save asks for that, and say which year's citations it is for."""
    if not options["save"]:
        return
    path = fit.save(options["save"], downloaded=options["downloaded"], adjust=adjust)
    year = qsem.load(path).downloaded
    message = f"Wrote {options['save']}."
    if year:
        message += f" It is for citations downloaded in {year}."
    if year and options["downloaded"] is None:
        message += " If that is the wrong year, give --downloaded."
    click.echo(message, err=True)


def write_report(
    write: Callable[..., Path], ranking: "qsem.Ranking", options: CommandOptions
) -> None:
    """Write a ranking's report. A part of a name may find someone else, so say whose page it is."""
    person = options["person"]
    path = write(options["report"], ranking, person=person, papers=not options["no_papers"])
    if person is None:
        print_written(path)
    else:
        print_written(f"{path}, the page of {printable(ranking.basis.names_of([person])[0])}")


def write_result(table: "pd.DataFrame", target: Path | None) -> None:
    """Write a table to a file, or else as CSV to standard output."""
    from qsem.data.writer import as_csv, write_table

    if target:
        write_table(table, target)
        print_written(f"{len(table):,} rows to {target}")
    else:
        click.echo(as_csv(table), nl=False)


def print_json(content: dict[str, Any]) -> None:
    """Print results as JSON, with tables as dictionaries and null for NaN."""
    from qsem.results.tables import for_json

    click.echo(json.dumps(for_json(content), indent=2))


def print_notes(notes: Iterable[str]) -> None:
    """Print notes to standard error."""
    for note in notes:
        click.echo(f"Note: {note}", err=True)


def print_written(what: Path | str) -> None:
    """Say on standard error what has been written."""
    click.echo(f"Wrote {what}.", err=True)
