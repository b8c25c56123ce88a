"""The columns that a model uses, under fixed names and types, with bad values set beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.columns import PAPER, RESEARCHER, YEAR, ColumnOptions
from qsem.data.exports.formats import format_of
from qsem.data.long import described, outcome_column
from qsem.data.records import LARGEST_LOGARITHM
from qsem.data.table import Table
from qsem.errors import DataError, quote
from qsem.model.covariates import both_kinds
from qsem.pooled.parts import Frame
from qsem.pooled.people import SPAN
from qsem.pooled.values import Values, values_by_name

AGE = "academic_age"


@dataclass(frozen=True)
class Covariate:
    column: str  # the user's name
    alias: str  # in the cleaned frame
    of_papers: bool
    is_text: bool
    order: tuple[str, ...] | None = None  # of declared categories; empty if that is alphabetical
    is_derived: bool = False


@dataclass(frozen=True)
class Source:
    """The cleaned frame has id, y (impact), is_empty, perhaps year and paper, the covariates' aliases,
    and for each of `checked` a column bad_ALIAS.
    """

    name: str
    careers: Careers  # without rows
    covariates: tuple[Covariate, ...]
    checked: dict[str, str]  # the user's names, by alias
    logarithms: bool
    is_declared: bool  # whether the user said that they are


def cleaned(
    frame: Frame,
    names: list[str],
    name: str,
    options: ColumnOptions,
    wanted: tuple[Sequence[str], Sequence[str]],
    is_typed: bool,
) -> tuple[Frame, Source]:
    """`names` are those of the frame's c0, c1, ...; `wanted` are the person and paper covariates."""
    roles, logarithms = roles_of(names, name, options)
    values = values_by_name(frame, names)
    outcome = values[roles["impact" if logarithms else "citations"]]
    number, bad = outcome.numbers(booleans=False)
    wrong = number.abs() > LARGEST_LOGARITHM if logarithms else number < 0
    usable = nw.when(~wrong).then(number)
    blanks = (nw.col(own.key).is_null() for own in values.values())
    selected = {
        "id": values[roles["researcher"]].ids(),
        "y": usable if logarithms else (usable + 1).log(),
        "bad_y": nw.when(wrong).then(outcome.text).otherwise(bad),
        "is_empty": nw.lit(False) if is_typed else nw.all_horizontal(blanks, ignore_nulls=True),
    }
    checked = {"y": outcome.name}
    if "year" in roles:
        selected["year"], selected["bad_year"] = values[roles["year"]].years()
        checked["year"] = roles["year"]
    if "paper" in roles:
        selected["paper"] = values[roles["paper"]].ids()
    for column in options.categories:
        if columns.lookup(column, names) is None:
            raise DataError(
                f"There is no column {quote(column)}, given as categories= (--category)."
            )

    careers, own_names = _without_rows(names, roles, name)
    covariates: list[Covariate] = []
    for of_papers, kind in zip((False, True), both_kinds(careers, *wanted), strict=True):
        for column in kind:
            alias = f"x{len(covariates)}"
            if column not in own_names:
                alias = alias if of_papers else SPAN
                covariates.append(Covariate(column, alias, of_papers, False, is_derived=True))
            elif column == "year":
                selected[alias] = selected["year"]
                covariates.append(Covariate(column, alias, of_papers, False))
            else:
                own = values[own_names[column]]
                is_text, order = _kind_of(column, own, options, is_typed)
                covariates.append(Covariate(column, alias, of_papers, is_text, order))
                if is_text:
                    selected[alias] = own.text
                else:
                    selected[alias], selected[f"bad_{alias}"] = own.numbers(booleans=True)
                    checked[alias] = own.name
    return frame.select(**selected), Source(
        name, careers, tuple(covariates), checked, logarithms, options.impact is not None
    )


def _kind_of(
    column: str, values: Values, options: ColumnOptions, is_typed: bool
) -> tuple[bool, tuple[str, ...] | None]:
    """Whether a covariate holds categories, and their declared order."""
    is_code = columns.key(column) in map(columns.key, options.categories)
    order = () if is_code else values.declared_order(is_typed)
    return order is not None or values.is_text, order


def is_long(names: list[str], options: ColumnOptions) -> bool:
    chosen = options.citations or options.impact
    stems = {
        "impact",
        "citations",
        *([columns.key(chosen)] if chosen and chosen not in names else []),
    }
    return not (format_of(names) or stems & set(columns.numbered(names)))


def roles_of(names: list[str], name: str, options: ColumnOptions) -> tuple[dict[str, str], bool]:
    """Which column is which, and whether the outcome is a logarithm already."""
    if not is_long(names, options):
        raise DataError(
            f"{name} is a wide table or a database's export. Collect it first, with qsem.read."
        )
    table = Table(pd.DataFrame(columns=names), name)
    outcome, logarithms = outcome_column(table, options)
    if (researcher := columns.find(table, RESEARCHER, options.researcher)) is None:
        raise columns.not_found(table, RESEARCHER)
    roles = {"researcher": researcher, "impact" if logarithms else "citations": outcome}
    for role, chosen in ((YEAR, options.year), (PAPER, options.paper)):
        if found := columns.find(table, role, chosen):
            roles[role.option] = found
    if len(set(roles.values())) < len(roles):
        raise DataError(f"One column of {name} is given two roles: {described(roles)}.")
    return roles, logarithms


def _without_rows(
    names: list[str], roles: dict[str, str], name: str
) -> tuple[Careers, dict[str, str]]:
    """Careers that have only these data's column names; and the user's name for each of those."""
    others = (column for column in names if column not in roles.values())
    own = {
        AGE if columns.key(column) == "academicage" else column: column for column in others
    } | roles
    outcome = roles.get("citations", "")
    careers = Careers(
        papers=pd.DataFrame(columns=list(dict.fromkeys(["impact", *own]))),
        researchers=pd.DataFrame(columns=["n_papers", "log_n", *[AGE] * ("year" in roles)]),
        notes=[f"{name}: a row a paper, with {described(roles)}."],
        window=outcome if columns.is_fixed_window(outcome) else None,
        formats=frozenset(),
        owners=np.zeros(0, dtype=np.intp),
    )
    return careers, own
