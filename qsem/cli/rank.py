"""The commands rank and forecast, which share their options and their outputs."""

from typing import Any

import click

import qsem
from qsem.cli.options import (
    FILE,
    PRINTED_FORMATS,
    CommandOptions,
    combined,
    model_options,
    output_options,
    reading_options,
    streaming_options,
)
from qsem.cli.steps import (
    check_outputs,
    fit_files,
    print_json,
    print_written,
    read_careers,
    save_reference,
    write_report,
)
from qsem.text import percent, printable

_OPTIONS_OF_A_FIT = (
    "covariates",
    "paper_covariates",
    "year_effects",
    "model",
    "group",
    "family",
    "drift",
    "career_curve",
    "unit",
    "works",
    "save",
    "stream",
    "threads",
    "adjust",
    "candidates",
)


_ranking_options = combined(
    click.option("--units", is_flag=True, help="Rank the units that --unit names, not the people."),
    click.option(
        "--top", type=int, metavar="K", help="Give the chance of being among the first K."
    ),
    click.option(
        "--pair",
        "pairs",
        type=(str, str),
        metavar="A B",
        multiple=True,
        help="Give the chance that A's Q exceeds B's. Repeat for several.",
    ),
    click.option(
        "--candidate",
        "candidates",
        metavar="WHO",
        multiple=True,
        help="Fit everyone, but rank only these, by id or by a part of the name. Repeat for each.",
    ),
    click.option(
        "--adjust",
        metavar="COLUMN",
        multiple=True,
        help="A column to adjust each paper for, such as department; repeat for several. The default, "
        "auto, stands for document type and field. Years are adjusted for as well.",
    ),
    click.option("--no-adjust", is_flag=True, help="Adjust only for what the model options name."),
    click.option(
        "--reference", type=FILE, help="Score FILES against this saved model, without fitting."
    ),
    click.option("--out", "-o", type=FILE, help=f"Write the ranking to a {PRINTED_FORMATS} file."),
    click.option("--json", "as_json", is_flag=True, help="Print the ranking as JSON."),
    output_options,
    model_options,
    reading_options,
    streaming_options,
)


@click.command()
@_ranking_options
def rank(**options: Any) -> None:
    """Compare the researchers in FILES, which may be database exports or a folder of them.

    Only the citations of each paper count. They are adjusted for year, document type and
    field, wherever the papers have them.
    """
    if options["drift"]:
        raise click.UsageError(
            "A ranking describes whole careers, so --drift would not change it. For the years ahead, "
            "use qsem forecast. For the drift itself, use qsem fit --drift."
        )
    _rank_and_write(options, "rank")


@click.command()
@click.option("--years", default=5, show_default=True, help="How many years after the data's last.")
@click.option(
    "--papers",
    type=float,
    help="Everyone's number of papers in those years. By default it is forecast.",
)
@_ranking_options
def forecast(years: int, papers: float | None, **options: Any) -> None:
    """Rank the researchers in FILES by their Q in the coming years.

    Q drifts, so recent papers count most. Citations are adjusted as they are by qsem rank.
    """
    from qsem.ranking.papers_to_come import Request

    if options["drift"] is False:
        raise click.UsageError("A forecast always lets Q drift. For a constant Q, use qsem rank.")
    Request(years, papers)  # which refuses bad values before any file is read
    if not options["units"]:
        _rank_and_write(options, "forecast", years=years, papers=papers)
    elif papers is not None:
        raise click.UsageError(
            "A forecast of units has no papers to come, so it takes no --papers."
        )
    else:
        _rank_and_write(options, "forecast", years=years)


def _rank_and_write(options: CommandOptions, command: str, **arguments: Any) -> None:
    """Call that method of a fit or of a reference, and write and print the ranking that it gives."""
    if options["units"] and (options["candidates"] or options["reference"] or not options["unit"]):
        raise click.UsageError(
            "--units needs --unit COLUMN, such as --unit department, and takes neither --candidate "
            "nor --reference."
        )
    method = f"{command}_units" if options["units"] else command
    check_outputs(options)
    arguments["top"] = options["top"]
    fit = None
    if options["reference"]:
        _check_fits_nothing(options)
        rank_newcomers = getattr(qsem.load(options["reference"]), method)
        ranking = rank_newcomers(
            read_careers(options), downloaded=options["downloaded"], **arguments
        )
    else:
        arguments["adjust"] = _adjust_argument(options, command)
        if options["candidates"]:
            arguments["candidates"] = options["candidates"]
        fit = fit_files(options)
        _check_fit_bears_on_ranking(options, command, fit)
        ranking = getattr(fit, method)(**arguments)
    chances = [_chance_of(ranking, first, second) for first, second in options["pairs"]]

    if fit is not None:
        save_reference(fit, options, arguments["adjust"])
    if options["report"]:
        write_report(qsem.write_report if fit is None else fit.report, ranking, options)
    if options["out"]:
        print_written(ranking.save(options["out"]))

    if options["as_json"]:
        _print_as_json(ranking, chances)
    else:
        _print_as_text(ranking, chances)


def _adjust_argument(options: CommandOptions, command: str) -> tuple[str, ...]:
    """Return the options as the argument of rank. Refuse those that a ranking would ignore."""
    for option, name in (("--covariate", "covariates"), ("--group", "group")):
        if options[name]:
            raise click.UsageError(
                f"A ranking looks only at papers, so {option} would not change it. To compare people "
                f"with their like, give --adjust auto --adjust {options[name][0]}. For the effect of "
                f"{options[name][0]} on Q, use qsem fit."
            )
    if options["unit"] and not options["units"] and not options["report"]:
        raise click.UsageError(
            "People are ranked by their own papers, so --unit would not change that. To rank the "
            f"units, use qsem {command} --units, or --report for both. To compare people with their "
            f"like, give --adjust auto --adjust {options['unit'][0]}."
        )
    if options["no_adjust"] and options["adjust"]:
        raise click.UsageError("Give --adjust or --no-adjust, but not both.")
    return () if options["no_adjust"] else options["adjust"] or ("auto",)


def _check_fit_bears_on_ranking(options: CommandOptions, command: str, fit: "qsem.Fit") -> None:
    """Refuse options that would change only the fit, unless that is reported or saved."""
    from qsem.model.career_time import CURVE_COLUMNS

    if options["report"] or options["save"]:
        return
    terms = fit._analysis.model.design.papers.terms
    covariates = [term for term in terms if not term.is_years and term.title not in CURVE_COLUMNS]
    n_from_syntax = len(covariates) - len(options["paper_covariates"])
    is_idle = {
        "--works": bool(options["works"]),
        "--model": bool(options["model"]) and n_from_syntax <= 0,
        "--family": command == "forecast" and fit._analysis.model.for_counts,
    }
    idle = [option for option in is_idle if is_idle[option]]
    if idle:
        raise click.UsageError(
            f"This {idle[0]} would change the fit, but not the result. Leave it out, use qsem fit, or "
            "add --report, which shows both."
        )


def _check_fits_nothing(options: CommandOptions) -> None:
    """Refuse the options of a fit, which a saved reference would ignore."""
    has_fit_options = any(options[name] not in (None, (), {}) for name in _OPTIONS_OF_A_FIT)
    if has_fit_options or options["no_adjust"]:
        raise click.UsageError(
            "--reference brings its own model and fits nothing, so it takes no model options, "
            "--adjust, --candidate, --save, --stream or --threads."
        )


def _chance_of(ranking: "qsem.Ranking", first: str, second: str) -> dict[str, Any]:
    """Return the chance of a pair, with the whole names of the two who were found."""
    found = ranking.basis.names_of([first, second])
    if first != second and found[0] == found[1]:
        raise click.UsageError(printable(f"--pair needs two people, but both find {found[0]}."))
    chance = ranking.chance(first, second)
    return {"first": first, "second": second, "found": found, "chance": chance}


def _print_as_json(ranking: "qsem.Ranking", chances: list[dict[str, Any]]) -> None:
    names = ("conclusion", "caution", "adjusted_for", "notes", "top", "reliability")
    content = {name: getattr(ranking, name) for name in names}
    content["sensitivity"] = ranking.sensitivity.reset_index().to_dict("records")
    if ranking.years is not None:
        content["years"] = list(ranking.years)
    content["pairs"] = chances
    content["ranking"] = ranking.in_order().reset_index().to_dict("records")
    print_json(content)


def _print_as_text(ranking: "qsem.Ranking", chances: list[dict[str, Any]]) -> None:
    click.echo(ranking.summary())
    for pair in chances:
        first, second = pair["found"]
        sentence = (
            f"The chance that {first} has a higher {ranking.basis.subject} than {second} is "
            f"{percent(pair['chance'])}."
        )
        click.echo(printable(sentence))
