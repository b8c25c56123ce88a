"""The options that several commands share."""

import glob
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import qsem

CommandOptions = dict[str, Any]  # the values of a command's options, by name
Decorator = Callable[[Any], Any]

FILE = click.Path(path_type=Path)
FOLDER = click.Path(path_type=Path, file_okay=False)
FAMILY = click.Choice(["lognormal", "poisson", "negative_binomial"])
TABLE_FORMATS = ".csv, .tsv, .xlsx or .parquet"
PRINTED_FORMATS = ".csv, .xlsx, .tex, .html, .docx or .md"


def combined(*decorators: Decorator) -> Decorator:
    """Join several of click's decorators into one."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _split_pairs(
    _: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    """Split each NAME=VALUE."""
    pairs = {}
    for pair in values:
        name, _equals, value = pair.partition("=")
        if name in pairs or not value:
            raise click.BadParameter(f"write it as {option.metavar}, with each name once.")
        pairs[name] = value
    return pairs


def _expand_patterns(
    _: click.Context, __: click.Parameter, paths: tuple[Path, ...]
) -> tuple[Path, ...]:
    """Replace each quoted pattern with its files, which may be more than a shell can pass."""
    files = []
    for path in paths:
        matches = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        files += sorted(map(Path, matches)) or [path]
    return tuple(files)


def _document_types(_: click.Context, __: click.Parameter, types: tuple[str, ...]) -> Any:
    """Return the values of --types as the argument of qsem.read."""
    if "ALL" not in types:
        return types or None
    if len(types) > 1:
        raise click.BadParameter("give ALL, or types; not both.")
    return qsem.ALL


out_option = click.option(
    "--out", "-o", type=FILE, help=f"Write to this {TABLE_FORMATS} file, not to standard output."
)

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace other files of the same names in the folder."
)

reading_options = combined(
    click.argument("files", nargs=-1, required=True, type=FILE, callback=_expand_patterns),
    click.option("--researcher", metavar="COLUMN", help="The column of researchers' ids."),
    click.option(
        "--citations",
        metavar="COLUMN",
        help="The column of counts; in a wide table, how their numbered names start.",
    ),
    click.option("--impact", metavar="COLUMN", help="The same for ln(count + 1)."),
    click.option("--year", metavar="COLUMN", help="The column of years or dates."),
    click.option("--paper", metavar="COLUMN", help="The column of paper ids."),
    click.option(
        "--category",
        "categories",
        metavar="COLUMN",
        multiple=True,
        help="A column whose numbers are codes of categories. Repeat for several.",
    ),
    click.option(
        "--blank",
        type=click.Choice(["zero", "unknown"]),
        help="What an empty count means: an uncited paper, or one whose count is not known.",
    ),
    click.option(
        "--types",
        metavar="TYPE",
        multiple=True,
        callback=_document_types,
        help="A type of document to keep; repeat for several. The default, papers, stands for all "
        "but editorials, abstracts, data sets and the like. ALL keeps everything.",
    ),
    click.option(
        "--select",
        metavar="WHO",
        multiple=True,
        help="Whose careers to keep: an id or name, with aliases after semicolons; a file that lists "
        "people; or ALL. Repeat for several.",
    ),
    click.option(
        "--alias",
        metavar="NAMES",
        multiple=True,
        help="One person's names, ids or files' names, with semicolons between them; or a file of such "
        "lines. Everyone else is kept. Repeat for several people.",
    ),
    click.option(
        "--allow-cut",
        is_flag=True,
        help="Go on with lists of papers that seem cut short, if you know that they are whole.",
    ),
    click.option("--person-data", type=FILE, help="A table with a row a researcher."),
    click.option(
        "--works",
        metavar="NAME=FILE",
        multiple=True,
        callback=_split_pairs,
        help="A table of other works, such as grant=grants.csv. Repeat for several.",
    ),
    click.option(
        "--works-column",
        metavar="NAME=COLUMN",
        multiple=True,
        callback=_split_pairs,
        help="The column of such a table that holds each work's count or amount.",
    ),
)

model_options = combined(
    click.option(
        "--covariate",
        "covariates",
        metavar="COLUMN",
        multiple=True,
        help="A person variable that predicts Q and N, such as academic_age. Repeat for several.",
    ),
    click.option(
        "--paper-covariate",
        "paper_covariates",
        metavar="COLUMN",
        multiple=True,
        help="A column to adjust each paper's impact for, such as its field. Repeat for several.",
    ),
    click.option(
        "--year-effects/--no-year-effects",
        default=None,
        help="Adjust impact for the year of publication. By default the data decide.",
    ),
    click.option(
        "--family",
        type=FAMILY,
        help="Model ln(citations + 1), as by default, or the counts themselves.",
    ),
    click.option(
        "--career-curve/--no-career-curve",
        default=None,
        help="Let impact be quadratic in the years since the first paper. It turns year effects on.",
    ),
    click.option("--drift/--no-drift", default=None, help="Let a part of Q drift over the years."),
    click.option(
        "--model",
        metavar="TEXT|FILE",
        multiple=True,
        help="lavaan syntax to add to the Q model, such as 'prize ~ Q + N'. Repeat for more.",
    ),
    click.option(
        "--group",
        metavar="COLUMN",
        multiple=True,  # so that a second one is refused, not preferred
        help="Give each value of this person variable its own parameters.",
    ),
    click.option(
        "--unit",
        metavar="COLUMN",
        multiple=True,  # so that a second one is refused, not preferred
        help="A person variable such as department, whose members share a part of Q and of N.",
    ),
)

event_option = click.option(
    "--event",
    metavar="COLUMN",
    multiple=True,  # so that a second one is refused, not preferred
    help="A person variable with the year of a grant, move or prize, and empty for those who had "
    "none. It turns drift, year effects and the career curve on.",
)

streaming_options = combined(
    click.option(
        "--stream/--in-memory",
        default=None,
        help="Work through the files in chunks, within 2 GB, or load them. By default their size "
        "decides.",
    ),
    click.option(
        "--threads", type=click.IntRange(1), help="The most threads that reading may use."
    ),
)

output_options = combined(
    click.option("--report", type=FILE, help="Write the report to this .html file."),
    click.option(
        "--person",
        metavar="WHO",
        help="Let the report be the page of one person, by id or by a part of the name. It names "
        "nobody else.",
    ),
    click.option("--no-papers", is_flag=True, help="Leave the lists of papers out of the report."),
    click.option(
        "--save", type=FILE, help="Save the fit as a reference population, to this .json file."
    ),
    click.option(
        "--downloaded",
        type=int,
        metavar="YEAR",
        help="When the citations were counted, for a reference with year effects.",
    ),
)
