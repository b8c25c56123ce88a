"""A model and its data as other programs want them: wide, a row a researcher, or long."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import reshape
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.errors import ModelError, quote
from qsem.model.design import WorksDesign, effects_of
from qsem.model.model import EXPORT, EXPORT_OF_TWO_LEVELS, EXPORT_OF_UNITS, Model
from qsem.model.terms import EncodedRows
from qsem.model.units import only_units
from qsem.model.vocabulary import Names
from qsem.syntax.reshaping import (
    OTHER_WORKS,
    REFERENCE,
    CodedDummies,
    dummy_names,
    on_two_levels,
    widened,
)
from qsem.syntax.table import BETWEEN, WITHIN, ParameterTable, without

Layout = Literal["wide", "long"]

MOST_DUMMY_CELLS = 1_000_000  # in an exported long table; they take about 20 MB as text


def check_can_write(model: Model, layout: object) -> None:
    """Refuse an unknown layout, and a model that other programs cannot fit."""
    model.check_allows(EXPORT)
    _check_layout(layout)
    if layout == "long":
        model.check_allows(EXPORT_OF_TWO_LEVELS)


def n_columns(works: WorksDesign, dataset: Dataset) -> int:
    """Return how many numbered columns each of these works' variables has in the wide layout."""

    def longest_career(careers: Careers) -> int:
        owners = works.table(careers).owners[works.fitted_rows(careers)]
        return int(np.bincount(owners).max(initial=0))

    return max(dataset.chunks.gather(longest_career))


def n_wide_columns(model: Model, dataset: Dataset, with_years: bool = True) -> int:
    """Return how many columns the wide table has beside the ids, without making it."""
    covariates = set(model.table.block(WITHIN).covariates)
    total = len(_person_table(model, dataset.careers()).columns)
    for works in model.design.works:
        names = [effect.name for effect in works.effects if effect.name in covariates]
        if not with_years:
            names = without(names, works.year_names)
        total += n_columns(works, dataset) * (len(works.outcomes) + len(names))
    return total


def dummies_to_code(model: Model, careers: Careers) -> list[CodedDummies]:
    """Return the dummies that a file of the long table should hold as codes. A small one has none."""
    design = model.design
    covariates = {*model.table.block(WITHIN).covariates, *model.table.block(BETWEEN).covariates}
    person_dummies = {effect.name for effect in effects_of(design.person_terms)}
    names = Names(_names_in(model.table))
    coded = []
    for term in design.terms:
        centres = {}
        for effect in term.effects:
            if effect.name in covariates:
                centres[effect.name] = 0.0 if effect.name in person_dummies else effect.centre
        if term.is_dummies and len(centres) > 1:
            coded.append(CodedDummies(names.new(f"{term.title} code"), centres))
    n_cells = len(careers.papers) * len(dummy_names(coded))
    return coded if n_cells > MOST_DUMMY_CELLS else []


def parameter_table(model: Model, dataset: Dataset, layout: Layout) -> ParameterTable:
    """Return the model's rows for that layout."""
    check_can_write(model, layout)
    table = model.table
    if layout == "long":
        return table

    widths: dict[str, int] = {}
    for works in model.design.works:
        widths |= dict.fromkeys(works.outcomes, n_columns(works, dataset))
    within = table.block(WITHIN)
    names = Names(_names_in(table), [*within.observed, *within.covariates])
    wide = widened(table, widths, names.new)
    if model.design.unit is None:
        return wide
    model.check_allows(EXPORT_OF_UNITS)
    if model.incomplete:
        raise ModelError("Writing units for lavaan needs covariates without gaps. Fill them in.")
    careers = dataset.careers()
    codes = only_units(careers, model.design.unit)
    n_values = pd.DataFrame(model.design.person_columns(careers)).groupby(codes).nunique().max()
    wide = replace(wide, unit_factors=table.unit_factors)
    return on_two_levels(wide, list(n_values.index[n_values == 1]))


def data_table(
    model: Model, careers: Careers, layout: Layout, coded: Sequence[CodedDummies] = ()
) -> pd.DataFrame:
    """Return the data under the syntax's names, with dummies, centred covariates and group numbers.

    In the long layout, columns of codes stand in for the `coded` dummies.
    """
    _check_layout(layout)
    design = model.design
    people = _person_table(model, careers, coded)
    if layout == "long":
        table = _long_table(model, careers, people, coded)
    else:
        group_codes = design.group_codes(careers)
        parts = [_numbered_columns(model, works, careers, group_codes) for works in design.works]
        table = pd.concat([*parts, people], axis=1)
    # With gaps, lavaan's likelihood is wrong unless clusters are sorted. It also numbers the groups
    # in the order of their appearance.
    for column in ("cluster", "group"):
        if column in people:
            return table.sort_values(column, kind="stable", ignore_index=layout == "long")
    return table


def _check_layout(layout: object) -> None:
    if layout not in ("wide", "long"):
        raise ModelError(f"layout must be 'wide' or 'long', not {quote(layout)}.")


def _names_in(table: ParameterTable) -> list[str]:
    """Return the names of all variables, labels and definitions."""
    names = [name for row in table.rows for name in (row.lhs, row.rhs, row.label)]
    return names + [definition.name for definition in table.definitions]


def _person_table(
    model: Model, careers: Careers, coded: Sequence[CodedDummies] = ()
) -> pd.DataFrame:
    """Return the columns that have one value a researcher, indexed by researcher."""
    design = model.design
    between = model.table.block(BETWEEN)
    used = {*between.observed, *between.covariates}.difference(dummy_names(coded))
    columns = {
        name: values for name, values in design.person_columns(careers).items() if name in used
    }
    code_columns = _code_columns(design.encode_people(careers), coded)
    people = pd.DataFrame(columns | code_columns, index=careers.researchers.index)
    if design.groups:
        people["group"] = design.group_codes(careers) + 1
    if design.unit is not None:
        people["cluster"] = only_units(careers, design.unit) + 1
    return people


def _code_columns(parts: list[EncodedRows], coded: Sequence[CodedDummies]) -> dict[str, Ints]:
    """Return the column of codes, (rows,), of each of these parts whose dummies are coded."""
    columns = {}
    for part in parts:
        for dummies in coded:
            code_of = dummies.codes
            if any(effect.name in code_of for effect in part.effects):
                codes = [code_of.get(effect.name, REFERENCE) for effect in part.effects]
                # A row without any of the effects has the index -1.
                columns[dummies.column] = np.array([*codes, REFERENCE])[part.codes]
    return columns


def _long_table(
    model: Model, careers: Careers, people: pd.DataFrame, coded: Sequence[CodedDummies]
) -> pd.DataFrame:
    """Return a row a work, with its researcher's columns of `people`, in order of researcher."""
    covariates = without(model.table.block(WITHIN).covariates, dummy_names(coded))
    reshape.check_size(len(careers.papers), len(covariates) + len(people.columns))
    owners = []
    parts = []
    code_names: list[str] = []
    for works in model.design.works:
        fitted = works.fitted_rows(careers)
        columns = works.outcome_values(careers) | works.centred_columns(careers, covariates)
        code_columns = _code_columns(works.encode(careers), coded)
        code_names += code_columns
        owners.append(works.table(careers).owners[fitted])
        parts.append(pd.DataFrame(columns | code_columns)[fitted])

    # Someone without any known count keeps a row, for their productivity.
    n_rows = np.bincount(np.concatenate(owners), minlength=len(people))
    owners.append(np.flatnonzero(n_rows == 0))
    row_owners = np.concatenate(owners)
    order = np.argsort(row_owners, kind="stable")
    rows = pd.concat(parts, ignore_index=True).reindex(order).reset_index(drop=True)
    rows[covariates] = rows[covariates].fillna(0.0)
    rows[code_names] = rows[code_names].fillna(OTHER_WORKS).astype(int)
    return pd.concat([people.iloc[row_owners[order]].reset_index(), rows], axis=1)


def _numbered_columns(
    model: Model, works: WorksDesign, careers: Careers, group_codes: Ints
) -> pd.DataFrame:
    """Return one table's wide columns. Covariates are padded with 0, as lavaan drops their gaps."""
    names = model.table.block(WITHIN).covariates
    reshape.check_size(len(careers.papers), len(names))
    covariates = works.centred_columns(careers, names)
    padded = {name: (values, np.nan) for name, values in works.outcome_values(careers).items()}
    padded |= {name: (values, 0.0) for name, values in covariates.items()}
    wide = reshape.spread(works.table(careers), padded, works.fitted_rows(careers))

    cells = wide.to_numpy(copy=True).reshape(len(wide), len(padded), -1)
    for group in range(group_codes.max() + 1):
        members = group_codes == group
        cells[members] = _with_columns_filled(cells[members], len(works.outcomes))
    return pd.DataFrame(cells.reshape(wide.shape), wide.index, wide.columns)


def _with_columns_filled(cells: Floats, n_outcomes: int) -> Floats:
    """Move papers between the columns of (researchers, variables, columns). No estimate changes.

    lavaan and Mplus refuse a column with fewer than two values in a group, and the last columns
    hold only the longest career.
    """
    n_known = (~np.isnan(cells[:, :n_outcomes])).sum(axis=0)
    for column in reversed(range(cells.shape[2])):
        for outcome in range(n_outcomes):
            can_move = True
            while can_move and _n_values(cells[:, outcome, column]) < 2:
                can_move = _move_a_paper(cells, n_known, outcome, column)
    return cells


def _n_values(values: Floats) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _move_a_paper(cells: Floats, n_known: Ints, outcome: int, target: int) -> bool:
    """Give that column one more value from the nearest one that can spare it, if there is any.

    `n_known` is (outcomes, columns). It counts each column's values, and is kept up to date.
    """
    n_outcomes = len(n_known)
    has_room = np.isnan(cells[:, :n_outcomes, target]).all(axis=1)
    target_value = np.fmax.reduce(cells[:, outcome, target])  # its only one, or else NaN
    # A source must keep two values, which rules out most columns of a very long career.
    for source in np.flatnonzero(n_known[outcome, :target] > 2)[::-1]:
        values = cells[:, outcome, source]
        offers = has_room & ~np.isnan(values) & (values != target_value)
        if not offers.any():
            continue
        row = int(offers.argmax())
        left_behind = np.delete(cells[:, :n_outcomes, source], row, axis=0)
        if all(_n_values(column) >= 2 for column in left_behind.T):
            cells[row, :, [source, target]] = cells[row, :, [target, source]]
            is_moved = ~np.isnan(cells[row, :n_outcomes, target])
            n_known[:, source] -= is_moved
            n_known[:, target] += is_moved
            return True
    return False
