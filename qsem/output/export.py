"""The files with which lavaan, semopy or Mplus fit a model: a script, and its data.

Only names that qsem made enter a script's code, so that a name in the data cannot run as code.
"""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import Template
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from qsem.data.careers import distinct_papers
from qsem.data.dataset import Dataset
from qsem.data.writer import as_csv, delimited_text
from qsem.errors import ModelError, listing
from qsem.estimation.career_clusters import changing_terms, outcome_relations
from qsem.estimation.dependence import clusters_of
from qsem.estimation.fitting import fit_model
from qsem.estimation.problem import Methods
from qsem.estimation.semopy_engine import semopy_work
from qsem.model import layouts
from qsem.model.layouts import Layout
from qsem.model.model import EXPORT_OF_TWO_LEVELS, Model
from qsem.syntax.expressions import R_NOTATION, Token
from qsem.syntax.mplus import MISSING_CODE, MOST_VARIABLES, check_width, to_mplus
from qsem.syntax.reshaping import OTHER_WORKS, REFERENCE, CodedDummies, can_be_wide
from qsem.syntax.table import ParameterTable, unique
from qsem.syntax.writers import check_writable, number_text, semopy_label, to_lavaan, to_semopy

Program = Literal["lavaan", "mplus", "semopy"]
FileContents = dict[str, bytes]  # the content of each file, by its name

# The files that each program writes when it runs the script.
WRITTEN_BY_SCRIPT = {
    "lavaan": ["estimates.csv"],
    "mplus": ["model.out", "scores.dat"],
    "semopy": ["estimates.csv"],
}

_WIDEST_FOR_LAVAAN = 100  # columns; past that its wide FIML takes many minutes
_LARGEST_VARIANCE = 1_000
_COMMENT_LENGTH = 86  # Mplus reads lines of up to 90 characters

_ON_START_VALUES = "The search starts at qsem's estimates, rounded."
_WITHOUT_YEARS = "turn year effects off with year_effects=False (--no-year-effects)"

# lavaan and semopy hold several matrices with a row and a column for each column of the table.
_MOST_COLUMNS = 2_000
_MOST_SEMOPY_WORK = 2e10  # some minutes, from qsem's estimates

_LAVAAN = Template("""\
# The Q model, written by qsem. Run it with Rscript, or source() it from its folder.
${remarks}library(lavaan)

script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
folder <- if (length(script)) dirname(gsub("~+~", " ", script, fixed = TRUE)) else "."
data <- read.csv(file.path(folder, "data.csv"), colClasses = c(researcher = "character"),
                 na.strings = "", encoding = "UTF-8")
${dummies}
model <- '
${syntax}'

fit <- sem(model, data${arguments})
summary(fit, standardized = TRUE)
write.csv(parameterEstimates(fit), file.path(folder, "estimates.csv"), row.names = FALSE)
""")

_SEMOPY = Template('''\
# The Q model, written by qsem. Run it with Python.
${remarks}from pathlib import Path

import numpy as np
import pandas as pd
import semopy

folder = Path(__file__).parent
data = pd.read_csv(folder / "data.csv", encoding="utf-8").drop(columns="researcher")
${constant}
description = """
${syntax}"""

model = semopy.ModelMeans(description)
# semopy starts from pairwise covariances, which the last columns are too empty to give.
start = pd.DataFrame(np.diag(data.var().fillna(1).replace(0, 1)), data.columns, data.columns)
result = model.fit(data, cov=start, solver="SLSQP", options={"ftol": 1e-12, "maxiter": 5000})
# Its standard errors would count the padding as data, so they are left out.
estimates = model.inspect(information=None)[["lval", "op", "rval", "Estimate"]]
${definitions}print(result)
print(estimates.to_string())
estimates.to_csv(folder / "estimates.csv", index=False)
''')

_R_DUMMY_FUNCTION = f"""
# To keep the file small, it has a column of codes for each set of dummies. The code {REFERENCE} is the
# reference category. The code {OTHER_WORKS} marks a row to which these dummies do not apply.
dummy <- function(codes, code, centre) (codes == code) - centre * (codes != {OTHER_WORKS})
"""

_COLUMN_OF_ONES = 'data["one"] = 1.0  # a factor\'s intercept is its slope on this\n'


class LaidOut(NamedTuple):
    """A model's parameters and its data, both in one layout."""

    layout: Layout
    table: ParameterTable
    data: pd.DataFrame  # the researchers' ids are its first column
    coded: list[CodedDummies]  # the dummies that the data hold only as codes

    @property
    def has_gaps(self) -> bool:
        """Whether any cell of the data is empty."""
        return bool(self.data.isna().any(axis=None))


def exported_files(
    model: Model,
    dataset: Dataset,
    program: Program,
    layout: Layout | None,
    robust: bool,
    cautions: Sequence[str],
) -> FileContents:
    """Return the script and the data for a program. Without a layout, take the one that suits it.

    The `cautions` about the program's standard errors open the script.
    """
    layouts.check_can_write(model, "wide" if layout is None else layout)
    if program != "lavaan":
        model.check_allows(EXPORT_OF_TWO_LEVELS)
    if program == "semopy":
        return _semopy_files(model, dataset, layout)
    write_files = _lavaan_files if program == "lavaan" else _mplus_files
    return write_files(model, dataset, layout, robust, cautions)


def cautions_on_errors(
    model: Model, dataset: Dataset, program: Program, robust: bool, is_bootstrapped: bool
) -> list[str]:
    """Say what qsem's standard errors allow for and the program's cannot. semopy's script has none.

    The cluster= of lavaan is no remedy. Co-authors form no clusters, and for units it lacks the
    correction and the degrees of freedom that a few of them need.
    """
    if program == "semopy":
        return []
    opening = "Do not report the standard errors, intervals or tests of the exported script"
    cautions = []
    careers = dataset.careers()
    with_counts = np.flatnonzero(careers.papers["impact"].notna())
    if distinct_papers(careers, with_counts) is not None:
        cautions.append(
            f"{opening}. They take researchers to be independent, but these share papers, so the "
            "errors are too small. Report those of qsem.fit with se='auto', which allow for that."
        )
    titles = [term.title for term in changing_terms(model, dataset)]
    for row in outcome_relations(model):
        titles.append(" ".join(model.labels.get(part, part) for part in (row.lhs, row.op, row.rhs)))
    changing = ", ".join(map(ascii, unique(titles)))
    if changing and not robust:
        cautions.append(
            f"{opening} for {changing}. A person's papers of one period share more than Q, so these "
            "errors are too small. Report those of qsem.fit with se='auto', which allow for that."
        )
    for clusters in clusters_of(model, dataset):
        # Names are quoted, so that they cannot end a comment.
        covariates = ", ".join(ascii(term.title) for term in clusters.terms)
        cautions.append(
            f"{opening} for {covariates}. People with one {clusters.column!a} have the same value, or "
            "nearly, so its effects look more certain there than they are. Report those of qsem.fit "
            "with se='auto', which allow for that."
        )
    if is_bootstrapped:
        cautions.append(
            "The fit's standard errors are from a bootstrap. Those of the exported script are not."
        )
    return cautions


def lay_out(model: Model, dataset: Dataset, layout: Layout) -> LaidOut:
    """Return the parameters and the data in that layout."""
    table = layouts.parameter_table(model, dataset, layout)
    careers = dataset.careers()
    if layout == "wide":
        return LaidOut(layout, table, layouts.data_table(model, careers, layout).reset_index(), [])
    coded = layouts.dummies_to_code(model, careers)
    return LaidOut(layout, table, layouts.data_table(model, careers, layout, coded), coded)


def mplus_input(model: Model, laid_out: LaidOut, robust: bool) -> str:
    """Return the input file with which Mplus fits the model to these data."""
    model.check_allows(EXPORT_OF_TWO_LEVELS)
    columns = list(laid_out.data.columns.drop("researcher"))
    return to_mplus(laid_out.table, columns, model.labels, robust, laid_out.coded)


def _lavaan_files(
    model: Model, dataset: Dataset, layout: Layout | None, robust: bool, cautions: Sequence[str]
) -> FileContents:
    """Return an R script and its data. It has start values where lavaan's own would fail."""
    has_units = model.design.unit is not None
    laid_out = _lay_out_for_lavaan(model, dataset, "wide" if has_units else layout)
    _check_columns_vary(model, laid_out)
    is_long = laid_out.layout == "long"

    remarks = []
    table = laid_out.table
    codes = [dummies.column for dummies in laid_out.coded]
    not_variables = ["researcher", "group", "cluster", *codes]
    variances = laid_out.data.drop(columns=not_variables, errors="ignore").var()
    has_large_variances = variances.max() > _LARGEST_VARIANCE
    if has_large_variances or has_units or (is_long and laid_out.has_gaps):
        table = _table_with_start_values(model, dataset, laid_out.layout)
        remarks.append(_ON_START_VALUES)
    if has_large_variances:
        remarks.append(
            "Some variances are very large. If lavaan gives no standard errors, rescale those columns."
        )
    if has_units:
        remarks.append(
            "Level 1 is the researchers, and level 2 their units, which the column cluster numbers. "
            "lavaan has a column for each paper here, and is very slow past a few dozen columns."
        )
    elif not is_long:
        remarks.append(
            "Ignore the chi-square: its saturated model gives each paper column its own moments, "
            "which the last columns are too empty for. qsem gives that of the long form."
        )
    elif _groups_share_parameters(model):
        remarks.append(
            "On two levels, lavaan 0.6-14 weights each group's likelihood by its number of rows, so "
            "parameters that the groups share come out a little off. The wide layout is exact."
        )

    # These are the further arguments of sem(), each with whether this fit needs it.
    is_wanted = {
        'cluster = "researcher"': is_long,
        'cluster = "cluster", h1 = FALSE, baseline = FALSE, test = "none"': has_units,
        'missing = "fiml"': not is_long or laid_out.has_gaps,
        'group = "group"': model.design.group_names,
        'estimator = "MLR"': robust,
    }
    script = _LAVAAN.substitute(
        remarks=_as_comments(cautions) + _comments_on_names(model) + _as_comments(remarks),
        syntax=to_lavaan(table),
        dummies=_code_for_dummies(laid_out.coded),
        arguments="".join(f", {argument}" for argument in is_wanted if is_wanted[argument]),
    )
    return {"model.R": script.encode(), "data.csv": as_csv(laid_out.data)}


def _lay_out_for_lavaan(model: Model, dataset: Dataset, layout: Layout | None) -> LaidOut:
    """Use the given layout, or else choose one.

    lavaan is quick on the long layout, but frail with gaps, and inexact if groups share parameters.
    """
    if layout == "wide":
        _check_lavaan_can_fit(model, dataset)
    laid_out = lay_out(model, dataset, layout or "long")
    if layout is None and (laid_out.has_gaps or _groups_share_parameters(model)):
        return _wide_if_possible(model, dataset, _WIDEST_FOR_LAVAAN) or laid_out
    return laid_out


def _semopy_files(model: Model, dataset: Dataset, layout: Layout | None) -> FileContents:
    """Return a Python script and its data.

    It always has start values. From its own, semopy can stop far from the maximum and report success.
    """
    if layout not in (None, "wide") or not can_be_wide(model.table):
        raise ModelError(
            "semopy takes only the wide layout, without factors or paths among a paper's outcomes."
        )
    check_writable(model.table)
    _check_semopy_can_fit(model, dataset)
    data = layouts.data_table(model, dataset.careers(), "wide").reset_index()
    script = _SEMOPY.substitute(
        remarks=_comments_on_names(model) + _as_comments([_ON_START_VALUES]),
        syntax=to_semopy(_table_with_start_values(model, dataset, "wide"), model.is_plain),
        constant="" if model.is_plain else _COLUMN_OF_ONES,
        definitions=_code_for_definitions(model.table),
    )
    return {"model.py": script.encode(), "data.csv": as_csv(data)}


def _mplus_files(
    model: Model, dataset: Dataset, layout: Layout | None, robust: bool, cautions: Sequence[str]
) -> FileContents:
    """Return an input file and its data. Mplus reads only numbers, so a third file has the ids."""
    if layout == "wide":
        check_width(layouts.n_wide_columns(model, dataset))
    preferred = None if layout else _wide_if_possible(model, dataset, MOST_VARIABLES - 1)
    laid_out = preferred or lay_out(model, dataset, layout or "long")
    _check_columns_vary(model, laid_out)

    careers = dataset.careers()
    ids = careers.researchers.index
    researchers = pd.DataFrame({"number": np.arange(1, len(ids) + 1), "researcher": ids})
    if model.design.group_names:
        researchers["group"] = np.array(model.design.group_names)[model.design.group_codes(careers)]

    row_codes, row_ids = pd.factorize(laid_out.data["researcher"])
    numbers = ids.get_indexer(pd.Index(row_ids))[row_codes] + 1
    data = laid_out.data.assign(researcher=numbers)
    lines = delimited_text(data, " ", has_header=False, gap=MISSING_CODE, float_format="%.10g")
    script = _as_comments(cautions, "!") + mplus_input(model, laid_out, robust)
    return {
        "model.inp": script.encode(),
        "data.dat": b"".join(lines),
        "researchers.csv": as_csv(researchers),
    }


def _wide_if_possible(model: Model, dataset: Dataset, most_columns: int) -> LaidOut | None:
    """Return the wide layout if it has at most so many columns, the ids included, and all vary."""
    if not can_be_wide(model.table) or 1 + layouts.n_wide_columns(model, dataset) > most_columns:
        return None
    wide = lay_out(model, dataset, "wide")
    return None if _constant_columns(model, wide) else wide


def _groups_share_parameters(model: Model) -> bool:
    """Return whether a label stands in several groups, or a constraint may tie them together."""
    if not model.design.group_names:
        return False
    labels_with_groups = {(row.label, row.group) for row in model.table.rows if row.label}
    labels = {label for label, _ in labels_with_groups}
    return bool(model.table.constraints) or len(labels_with_groups) > len(labels)


def _constant_columns(model: Model, laid_out: LaidOut) -> list[str]:
    """Return the columns that a group's model uses but that do not vary in it, with its name."""
    columns = []
    group_names = model.design.group_names
    for group in range(laid_out.table.n_groups):
        members = laid_out.data
        where = ""
        if group_names:
            members = members[members["group"] == group + 1]
            where = f" in {group_names[group]}"
        tables = [members]
        for dummies in laid_out.coded:
            tables.append(pd.DataFrame(dummies.decoded(np.unique(members[dummies.column]))))

        rows = [row for row in laid_out.table.rows if row.group == group]
        variables = {name for row in rows for name in (row.lhs, row.rhs)}
        for table in tables:
            used = table.filter(sorted(variables))
            varies = used.min() < used.max()
            columns += [name + where for name in used.columns[~varies]]
    return columns


def _check_columns_vary(model: Model, laid_out: LaidOut) -> None:
    """Refuse data with a constant column, which lavaan and Mplus would refuse later."""
    columns = _constant_columns(model, laid_out)
    if not columns:
        return
    if model.design.unit is not None:
        variables = {column.rpartition("_")[0] for column in columns}  # they are like year_1990_3
        remedy = "the covariates or longest careers that make those columns"
        if variables <= set(model.design.papers.year_names):
            remedy = _WITHOUT_YEARS
        advice = f"A model with unit= has no other layout. Leave out unit=, or {remedy}."
    elif laid_out.layout == "wide":
        advice = "Use the long layout."
    else:
        advice = "Merge small groups, or turn year effects off."
    raise ModelError(
        f"In the {laid_out.layout} layout, {listing(columns, 4)} would not vary, which the program "
        f"refuses. {advice}"
    )


def _table_with_start_values(model: Model, dataset: Dataset, layout: Layout) -> ParameterTable:
    """Fit the model, and return its rows for that layout with the rounded estimates as starts."""
    estimates, _ = fit_model(model, dataset, Methods())
    values = estimates.structure.values.at(estimates.solution.parameters)
    places = estimates.structure.table.places
    rows = []
    for row in model.table.rows:
        estimate = values[places[row.identity]]
        rows.append(replace(row, start=float(f"{estimate:.5g}")))
    started = replace(model, table=replace(model.table, rows=tuple(rows)))
    return layouts.parameter_table(started, dataset, layout)


def _comments_on_names(model: Model) -> str:
    """Say what the script's names stand for. A label is quoted, so that it cannot end its comment."""
    numbered_groups = enumerate(model.design.group_names, start=1)
    labels = {f"group {number}": name for number, name in numbered_groups} | model.labels
    return "".join(f"# {name} is {label!a}\n" for name, label in labels.items() if name != label)


def _check_lavaan_can_fit(model: Model, dataset: Dataset) -> None:
    """Refuse a wide table with too many columns for lavaan."""
    n_columns = layouts.n_wide_columns(model, dataset)
    if n_columns <= _MOST_COLUMNS:
        return
    n_without_years = layouts.n_wide_columns(model, dataset, with_years=False)
    if model.design.unit is None:
        advice = "Use the long layout."
    elif n_without_years <= _MOST_COLUMNS:
        advice = (
            f"A model with unit= has no other layout. Leave out unit=, or {_WITHOUT_YEARS}. The "
            f"latter leaves {n_without_years:,} columns, and lavaan is very slow past a few dozen."
        )
    else:
        advice = "A model with unit= has no other layout. Leave out unit=, or the longest careers."
    raise ModelError(
        f"The wide table would have {n_columns:,} columns, which is too many for lavaan. {advice}"
    )


def _check_semopy_can_fit(model: Model, dataset: Dataset) -> None:
    """Refuse a table on which semopy would need gigabytes, or more than some minutes."""

    def suits_semopy(n_parameters: int, n_columns: int) -> bool:
        work = semopy_work(model, dataset, n_parameters, n_columns)
        return n_columns <= _MOST_COLUMNS and work <= _MOST_SEMOPY_WORK

    n_columns = layouts.n_wide_columns(model, dataset)
    if suits_semopy(model.table.n_free, n_columns):
        return
    n_without_years = layouts.n_wide_columns(model, dataset, with_years=False)
    remedy = "keep fewer researchers, shorter careers or fewer covariates of papers"
    if suits_semopy(model.table.n_free - len(model.year_names), n_without_years):
        remedy = _WITHOUT_YEARS
    raise ModelError(
        f"The wide table would have {n_columns:,} columns for {dataset.n_researchers:,} researchers, "
        f"which is too large for semopy. Export to lavaan, which takes a row a paper, or {remedy}."
    )


def _code_for_dummies(coded: Sequence[CodedDummies]) -> str:
    """Return R code that adds the centred dummies to the data."""
    if not coded:
        return ""
    lines = []
    for dummies in coded:
        for name, code in dummies.codes.items():
            centre = number_text(float(dummies.centres[name]))
            lines.append(f"data${name} <- dummy(data${dummies.column}, {code}, {centre})\n")
    return _R_DUMMY_FUNCTION + "".join(lines)


def _code_for_definitions(table: ParameterTable) -> str:
    """Return Python code that adds each definition to the estimates, since semopy has no :=."""
    if not table.definitions:
        return ""
    fixed_values = {semopy_label(label): value for label, value in table.fixed_labels.items()}
    all_values = "dict(zip(free, model.param_vals))"
    if fixed_values:
        all_values += f" | {fixed_values!r}"

    lines = [
        "sqrt, exp, log = np.sqrt, np.exp, np.log",
        "free = [name for name, parameter in model.parameters.items() if parameter.active]",
        f"value = {all_values}",
    ]
    for definition in table.definitions:
        value = _code_for_operand(definition.left.token)
        formula = definition.right.text(R_NOTATION | {"^": "{}**{}"}, _code_for_operand)
        lines.append(f"{value} = {formula}")
        lines.append(f'estimates.loc[len(estimates)] = [{definition.name!r}, ":=", "", {value}]')
    return "\n".join(lines) + "\n"


def _code_for_operand(token: Token) -> str:
    """Return a number, or the code with which the semopy script looks up the value of a label."""
    return f"value[{semopy_label(token.text)!r}]" if token.kind == "name" else token.text


def _as_comments(paragraphs: Iterable[str], mark: str = "#") -> str:
    """Return the paragraphs as lines of comment."""
    lines = [line for text in paragraphs for line in textwrap.wrap(text, _COMMENT_LENGTH)]
    return "".join(f"{mark} {line}\n" for line in lines)
