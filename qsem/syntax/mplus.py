"""Write a parameter table as an Mplus input file, with names of at most eight characters."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from qsem.errors import ModelError
from qsem.syntax.expressions import Token
from qsem.syntax.reshaping import OTHER_WORKS, CodedDummies, dummy_names
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    INTERCEPT,
    LOADING,
    REGRESSION,
    WITHIN,
    Identity,
    Parameter,
    ParameterTable,
    unique,
    without,
)

MISSING_CODE = "*"
MOST_VARIABLES = 500
_LINE_LENGTH = 88
_WRAPPER = textwrap.TextWrapper(
    _LINE_LENGTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
)
_OPERATOR_WORDS = {LOADING: "BY", COVARIANCE: "WITH", REGRESSION: "ON"}
_NOTATION = {
    "+": "{} + {}",
    "-": "{} - {}",
    "*": "{} * {}",
    "/": "{} / {}",
    "^": "{} ** {}",
    "negative": "(-({}))",
    "brackets": "({})",
    "sqrt": "SQRT({})",
    "exp": "EXP({})",
    "log": "LOG({})",
    "abs": "SQRT(({}) ** 2)",  # MODEL CONSTRAINT has no absolute value
}

_NAME_LENGTH = 8
_ROOM_FOR_NUMBER = 3  # so that the columns of up to 999 papers get the same stem
_KEYWORDS = "all at by ind new on pon pwith to via with xwith log exp sqrt abs phi sum do"


def to_mplus(
    table: ParameterTable,
    columns: Sequence[str],
    labels: Mapping[str, str],
    robust: bool,
    coded: Sequence[CodedDummies],
) -> str:
    """Return the input file for a data file that has a researcher's number and then `columns`.

    The data file has no header. `labels` has the user's own words for the table's names, and
    `robust` asks for robust standard errors. The input makes the `coded` dummies from their columns.
    """
    check_width(len(columns))
    factors = table.block(BETWEEN).latent + table.block(WITHIN).latent
    parameters = [row.label for row in table.rows if row.label]
    parameters += [definition.name for definition in table.definitions]
    mplus_names = _short_names([*factors, "researcher", *columns, *dummy_names(coded), *parameters])

    analysis = ["TYPE = TWOLEVEL"] if table.has_two_levels else []
    estimator = "MLR" if robust else "ML"
    commands = {
        "DATA": ["FILE = data.dat"],
        "VARIABLE": _variable_command(table, columns, coded, mplus_names),
        "DEFINE": _define_command(coded, mplus_names),
        "ANALYSIS": [
            *analysis,
            f"ESTIMATOR = {estimator}",
            "MODEL = NOCOVARIANCES",
            "COVERAGE = 0",
        ],
    }
    for title, rows in _rows_by_model(table).items():
        commands[title] = _model_statements(rows, mplus_names, table.has_two_levels)
    commands["MODEL CONSTRAINT"] = _constraint_command(table, mplus_names)
    commands["OUTPUT"] = ["STDYX CINTERVAL"]
    commands["SAVEDATA"] = ["FILE = scores.dat", "SAVE = FSCORES"]

    lines = ["TITLE: The Q model, written by qsem", *_name_comments(mplus_names, labels)]
    for title, statements in commands.items():
        if statements:
            lines.append(f"{title}:")
        for statement in statements:
            is_level_header = statement.startswith("%")
            lines += _WRAPPER.wrap(statement if is_level_header else f"{statement};")
    return "\n".join(lines) + "\n"


def check_width(n_columns: int) -> None:
    """Refuse a data file that has more columns, beside the researcher's number, than Mplus takes."""
    n_variables = 1 + n_columns
    if n_variables > MOST_VARIABLES:
        raise ModelError(
            f"Mplus takes {MOST_VARIABLES} variables, and this layout has {n_variables:,}. "
            "Use the long layout."
        )


def _variable_command(
    table: ParameterTable,
    columns: Sequence[str],
    coded: Sequence[CodedDummies],
    mplus_names: dict[str, str],
) -> list[str]:
    """Return the statements that name the columns and give their roles."""

    def listed(names: Iterable[str]) -> str:
        return " ".join(mplus_names[name] for name in names)

    used = without(columns, ["group"], [dummies.column for dummies in coded])
    used += dummy_names(coded)  # Mplus wants the variables that DEFINE makes to come last
    statements = [
        f"NAMES = {listed(['researcher', *columns])}",
        f"USEVARIABLES = {listed(used)}",
        f"MISSING = {MISSING_CODE}",
    ]
    if table.has_two_levels:
        statements.append(f"CLUSTER = {mplus_names['researcher']}")
        within = table.block(WITHIN)
        between = table.block(BETWEEN)
        for keyword, block, other_block in (
            ("WITHIN", within, between),
            ("BETWEEN", between, within),
        ):
            only_here = without(block.observed + block.covariates, other_block.observed)
            if only_here:
                statements.append(f"{keyword} = {listed(only_here)}")
    else:
        statements.append(f"IDVARIABLE = {mplus_names['researcher']}")
    if table.n_groups > 1:
        groups = " ".join(f"{number}=g{number}" for number in range(1, table.n_groups + 1))
        statements.append(f"GROUPING = {mplus_names['group']} ({groups})")
    return statements


def _define_command(coded: Sequence[CodedDummies], mplus_names: dict[str, str]) -> list[str]:
    """Return the statements that make centred dummies from their columns of codes."""
    statements = []
    for dummies in coded:
        column = mplus_names[dummies.column]
        for name, code in dummies.codes.items():
            dummy = mplus_names[name]
            statements.append(f"{dummy} = 0")
            statements.append(f"IF ({column} EQ {code}) THEN {dummy} = 1")
            if dummies.centres[name]:
                centre = _number(dummies.centres[name])
                statements.append(
                    f"IF ({column} NE {OTHER_WORKS}) THEN {dummy} = {dummy} - {centre}"
                )
    return statements


def _rows_by_model(table: ParameterTable) -> dict[str, list[Parameter]]:
    """Return the rows of the overall model and of each group's model, by their titles.

    With groups, Mplus wants every parameter in the overall model. A label there would make it equal
    in all groups, so the overall model has none. Each group then states all its parameters, which
    also undoes the equalities that Mplus sets by default.
    """
    if table.n_groups == 1:
        return {"MODEL": list(table.rows)}

    overall: dict[Identity, Parameter] = {}
    by_group: list[dict[Identity, Parameter]] = [{} for _ in range(table.n_groups)]
    for row in table.rows:
        unlabelled = replace(row, group=0, label="")
        overall.setdefault(unlabelled.identity, unlabelled)
        by_group[row.group][unlabelled.identity] = row
    models = {"MODEL": [row for row in overall.values() if row.op != INTERCEPT]}

    # A parameter that only other groups have is fixed at 0.
    zeros = {identity: replace(row, value=0.0) for identity, row in overall.items()}
    for number, rows in enumerate(by_group, start=1):
        models[f"MODEL g{number}"] = list((zeros | rows).values())
    return models


def _model_statements(
    rows: list[Parameter], mplus_names: dict[str, str], has_two_levels: bool
) -> list[str]:
    """Return the statements of one model, level by level."""
    statements = []
    for level, header in ((WITHIN, "%WITHIN%"), (BETWEEN, "%BETWEEN%")):
        if has_two_levels:
            statements.append(header)
        level_rows = [row for row in rows if row.level == level]
        level_rows.sort(key=lambda row: row.op != LOADING)  # a factor is defined before it is used
        for row in level_rows:
            # In Mplus, a variable of both levels has no mean on the within level.
            if level == WITHIN and row.op == INTERCEPT and row.value == 0:
                continue
            statements.append(_statement(row, mplus_names))
    return statements


def _statement(row: Parameter, mplus_names: dict[str, str]) -> str:
    """Return one row as a statement, such as `Q BY impact@1` or `Q ON age (slope)`."""
    lhs = mplus_names[row.lhs]
    modifier = _modifier(row)
    if row.op == INTERCEPT:
        statement = f"[{lhs}{modifier}]"
    elif row.is_variance:
        statement = f"{lhs}{modifier}"
    else:
        statement = f"{lhs} {_OPERATOR_WORDS[row.op]} {mplus_names[row.rhs]}{modifier}"
    if row.label and row.value is None:
        statement += f" ({mplus_names[row.label]})"
    return statement


def _modifier(row: Parameter) -> str:
    """Return the mark that fixes a row (@), or that frees it and may give a start value (*)."""
    if row.value is not None:
        return f"@{_number(row.value)}"
    if row.start is not None:
        return f"*{_number(row.start)}"
    if row.op == LOADING:
        return "*"  # or Mplus would fix a first loading at 1
    return ""


def _constraint_command(table: ParameterTable, mplus_names: dict[str, str]) -> list[str]:
    """Return the statements for the definitions and the constraints."""
    # A fixed row has no label in the model, so its value takes the place of its label.
    texts = mplus_names | {
        name: f"({_number(value)})" for name, value in table.fixed_labels.items()
    }

    def operand_text(token: Token) -> str:
        return texts[token.text] if token.kind == "name" else _number(float(token.text))

    statements = []
    if table.definitions:
        new_names = " ".join(texts[definition.name] for definition in table.definitions)
        statements.append(f"NEW({new_names})")
    for template, equations in ("{} = {}", table.definitions), ("0 = {} - ({})", table.constraints):
        for equation in equations:
            left = equation.left.text(_NOTATION, operand_text)
            right = equation.right.text(_NOTATION, operand_text)
            statements.append(template.format(left, right))
    return statements


def _number(value: float) -> str:
    """Return a number with up to twelve decimals and no exponent."""
    text = f"{value + 0.0:.12f}"  # adding 0.0 turns -0.0 into 0.0
    return text.rstrip("0").removesuffix(".")


def _short_names(names: Iterable[str]) -> dict[str, str]:
    """Return a name for Mplus for each of the names. If two clash, the earlier one is kept.

    The new names have at most eight characters, and are distinct in any letter case.
    """
    taken = set(_KEYWORDS.split())
    mplus_names = {}
    for name in unique(names):
        mplus_names[name] = _short_name(name, taken)
        taken.add(mplus_names[name].lower())
    return mplus_names


def _short_name(name: str, taken: set[str]) -> str:
    """Return a short name that is not `taken`. A closing number, as in `impact_12`, is kept."""
    stem = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not stem[0].isalpha():
        stem = f"x{stem}"
    short_name = stem[:_NAME_LENGTH]
    number = ""
    numbered = re.fullmatch(r"(.*?)_(\d{1,4})", stem)
    if numbered and len(stem) > _NAME_LENGTH - 2:
        stem, number = numbered.groups()
        short_name = stem[: _NAME_LENGTH - max(len(number), _ROOM_FOR_NUMBER)] + number

    attempt = 0
    while short_name.lower() in taken:
        attempt += 1
        ending = f"_{attempt}_{number}" if number else f"_{attempt}"
        short_name = stem[: _NAME_LENGTH - len(ending)] + ending
        if len(ending) >= _NAME_LENGTH:
            short_name = f"v{len(taken)}"
    return short_name


def _name_comments(mplus_names: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
    """Return comments that say what the new names stand for.

    `labels` has the user's own words for some of the names. Of numbered columns, only the first
    gets a comment.
    """
    comments = []
    for name, short_name in mplus_names.items():
        meaning = labels.get(name, name)
        stem, _, number = name.rpartition("_")
        is_later_column = number.isdigit() and number != "1" and f"{stem}_1" in mplus_names
        if meaning != short_name and not is_later_column:
            # Keep to printable ASCII, and avoid the marks of Mplus's block comments.
            safe_meaning = re.sub(r"[^ -~]|[!*]", "?", meaning)
            comments.append(f"! {short_name} is {safe_meaning}"[:_LINE_LENGTH])
    return comments
