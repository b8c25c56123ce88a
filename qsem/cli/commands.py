"""The short commands: fetch, fit, check, wide, export and reproduce."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import qsem
from qsem.cli.options import (
    FILE,
    FOLDER,
    PRINTED_FORMATS,
    TABLE_FORMATS,
    event_option,
    model_options,
    out_option,
    output_options,
    overwrite_option,
    reading_options,
    streaming_options,
)
from qsem.cli.steps import (
    check_outputs,
    check_table_target,
    fit_files,
    input_files,
    model_arguments,
    print_json,
    print_notes,
    print_written,
    read_careers,
    save_reference,
    write_report,
    write_result,
)
from qsem.errors import counted


@click.command()
@click.argument("people", nargs=-1)
@click.option(
    "--folder", type=FOLDER, help="Where the download is kept. The other commands read it."
)
@click.option("--institution", metavar="ROR", help="Fetch the present authors of this institution.")
@click.option(
    "--window", type=int, metavar="YEARS", help="Count citations in so many years, not to date."
)
@click.option(
    "--baselines/--no-baselines",
    default=True,
    help="Add the world's mean impact for each paper's field and year, which rankings use.",
)
@click.option("--refresh", is_flag=True, help="Fetch the counts of a finished download anew.")
@click.option("--check", is_flag=True, help="Only test that OpenAlex answers as qsem expects.")
def fetch(people: tuple[str, ...], folder: Path | None, check: bool, **options: Any) -> None:
    """Download whole careers from OpenAlex.

    PEOPLE are ORCIDs, OpenAlex ids or names, or files that list them. If a download stops, run the same
    command again. Put your key in the environment variable OPENALEX_API_KEY.
    """
    if check:
        from qsem.openalex.live_check import check_service

        if people or folder or options["institution"] or options["window"] or options["refresh"]:
            raise click.UsageError("--check fetches nothing, so give it alone.")
        check_service(click.echo)
        return
    if folder is None:
        raise click.UsageError("Give --folder, where the download is kept.")
    careers = qsem.fetch(people or None, folder=folder, **options)
    print_notes(careers.notes)
    researchers = counted(len(careers.researchers), "researcher")
    click.echo(f"{folder} holds {researchers} with {counted(len(careers.papers), 'paper')}.")


@click.command()
@model_options
@event_option
@click.option(
    "--se",
    type=click.Choice(["auto", "observed", "robust", "bootstrap"]),
    default="auto",
    help="Standard errors from the observed information, the sandwich, or resampled researchers. "
    "The default, auto, is observed, but clusters by researcher those of paper covariates and of "
    "relations between a paper's outcomes. It also allows for shared papers and for covariates of "
    "whole units.",
)
@click.option("--seed", type=int, help="For the bootstrap.  [default: 0]")
@click.option("--resamples", type=int, help="For the bootstrap.  [default: 1000]")
@click.option(
    "--profile", is_flag=True, help="Add profile-likelihood intervals, for small samples."
)
@click.option("--robustness", is_flag=True, help="Add the effects under other reasonable models.")
@click.option(
    "--engine",
    type=click.Choice(["native", "semopy"]),
    default="native",
    help="semopy fits the wide table, much more slowly, to the same estimates.",
)
@click.option("--json", "as_json", is_flag=True, help="Print all results as JSON.")
@click.option("--scores", type=FILE, help=f"Write each researcher's Q to a {TABLE_FORMATS} file.")
@click.option(
    "--table", type=FILE, help=f"Write the table for a paper to a {PRINTED_FORMATS} file."
)
@output_options
@reading_options
@streaming_options
def fit(profile: bool, robustness: bool, as_json: bool, **options: Any) -> None:
    """Fit the Q model to the papers in FILES."""
    from qsem.output.summary import profile_text

    check_outputs(options)
    if options["event"] and (options["report"] or options["save"]):
        raise click.UsageError("--report and --save compare people, so give them without --event.")
    methods = {name: options[name] for name in ("se", "seed", "resamples", "engine")}
    result = fit_files(options, **methods)

    save_reference(result, options)
    if options["report"]:
        write_report(result.report, result.rank(), options)
    if options["scores"]:
        write_result(result.scores().reset_index(), options["scores"])
    if options["table"]:
        print_written(result.table().save(options["table"]))

    if as_json:
        content = result.to_dict()
        if profile:
            content["profile"] = result.profile()
        if options["event"]:
            content["event_effects"] = result.event_effects()
        if robustness:
            table = result.robustness()
            content["robustness"] = {
                "effects": table.to_dict("records"),
                "conclusion": table.conclusion,
                "not_fitted": table.not_fitted,
            }
        print_json(content)
        return
    click.echo(result.summary())
    if profile:
        click.echo(f"\n{profile_text(result.profile())}")
    if robustness:
        click.echo(f"\n{result.robustness()!r}")


@click.command()
@click.option(
    "--first", type=int, metavar="K", help="Papers that the back-test scores on.  [default: 10]"
)
@click.option(
    "--families", is_flag=True, help="Also compare the three families on held-out papers."
)
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same checks.")
@click.option("--figures", type=FOLDER, help="Write each check's figure to this folder, as PNG.")
@overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the checks as JSON.")
@model_options
@reading_options
@streaming_options
def check(
    first: int | None,
    families: bool,
    seed: int,
    figures: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether the Q model holds for the papers in FILES."""
    from qsem.checks.held_out import families_text
    from qsem.data.writer import write_folder
    from qsem.output.summary import year_sentence

    if overwrite and not figures:
        raise click.UsageError("--overwrite goes with --figures.")
    result = fit_files(options)
    print_notes([year_sentence(result._analysis)])
    comparison = result.compare_families(seed=seed) if families else None
    checks = result.check(first=first, seed=seed)

    if figures:
        write_folder(figures, _check_figures(checks), input_files(options), overwrite)
        print_written(f"the figures to {figures}")

    if as_json:
        content = checks.to_dict()
        if comparison is not None:
            content["families"] = comparison
        print_json(content)
        return
    click.echo(checks.summary())
    if comparison is not None:
        click.echo(f"\n{families_text(comparison)}")


def _check_figures(checks: "qsem.Checks") -> dict[str, bytes]:
    """Return each check's figure as PNG, by the name of its file."""
    from qsem.output.plots.canvas import rendered

    images = {}
    for name, finding in checks.findings.items():
        if finding.figure:
            draw = partial(qsem.plot.check, checks, name)
            images[f"{name}.png"] = rendered(draw, qsem.plot.CHECK_SIZE, "png")
    return images


@click.command()
@out_option
@reading_options
def wide(out: Path | None, **options: Any) -> None:
    """Reshape the papers in FILES to a row a researcher.

    The columns are impact_1 to impact_K, which hold ln(citations + 1), then log_n and the person
    variables.
    """
    from qsem.data.dataset import Dataset
    from qsem.model.years import learn_years

    check_table_target(out, input_files(options))
    careers = read_careers(options)
    table = qsem.to_wide(careers)
    year_effects, _ = learn_years(Dataset.of(careers), "auto")
    if year_effects.on:
        note = (
            f"These papers need year effects, {year_effects.reason}. The wide table has no years, "
            "so a fit of it is the one with --no-year-effects."
        )
        print_notes([note])
    write_result(table.reset_index(), out)


@click.command()
@click.option(
    "--to",
    type=click.Choice(["lavaan", "mplus", "semopy"]),
    required=True,
    help="The program to write a script for.",
)
@click.option("--out", "-o", type=FOLDER, required=True, help="The folder for the files.")
@click.option(
    "--layout",
    type=click.Choice(["wide", "long"]),
    help="A row a researcher, or a row a paper. By default, what suits the program.",
)
@click.option("--se", type=click.Choice(["observed", "robust"]), help="For lavaan and Mplus.")
@overwrite_option
@model_options
@event_option
@reading_options
def export(to: Any, out: Path, layout: Any, se: Any, overwrite: bool, **options: Any) -> None:
    """Write FILES and their model as a script for another program."""
    model = qsem.build_model(read_careers(options), **model_arguments(options))
    on_or_off = "on" if model.year_effects.on else "off"
    print_notes([*model.notes, f"Year effects are {on_or_off}, {model.year_effects.reason}."])
    paths = qsem.export(
        model, to, out, layout=layout, se=se, overwrite=overwrite, inputs=input_files(options)
    )
    for path in paths:
        click.echo(path)


@click.command()
@click.argument("file", required=False, type=FILE)
@click.option(
    "--out",
    "-o",
    type=FOLDER,
    help="A folder for the tables (text, Markdown, CSV, LaTeX) and figures (PNG, PDF).",
)
@click.option("--simkin", is_flag=True, help="Simkin's citation copying instead; takes no FILE.")
@click.option("--seed", type=int, help="For simulated careers.  [default: 1]")
@overwrite_option
def reproduce(
    file: Path | None, out: Path | None, simkin: bool, seed: int | None, overwrite: bool
) -> None:
    """Reproduce Forthmann and Nestler (2024), or Simkin.

    FILE is scientists_c10.txt of Liu et al. (2018), or the data.zip that holds it. Get data.zip
    from https://github.com/lu-liu/hotstreaks

    Without FILE it runs on simulated careers, which is no reproduction.
    """
    if simkin and file:
        raise click.UsageError("Simkin's results are simulated, so --simkin takes no FILE.")
    if overwrite and not out:
        raise click.UsageError("--overwrite goes with --out.")
    if simkin:
        reproduction = qsem.reproduce_simkin(
            out, seed=1 if seed is None else seed, overwrite=overwrite
        )
    else:
        reproduction = qsem.reproduce(file, out, seed=seed, overwrite=overwrite)
    click.echo(repr(reproduction))
    if out:
        print_written(f"the tables and figures to {out}")
    else:
        click.echo("For the figures, add --out DIR.", err=True)
