"""Turn a parameter table into the engine's RAM models, and name their rows and columns.

Each row's value is a linear function of the parameters that the == constraints leave free.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qsem.arrays import Floats
from qsem.engine.quantity import Quantity
from qsem.engine.ram import ABSENT, Matrix, Ram
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    DRIFT,
    DRIFT_PARTS,
    INTERCEPT,
    LOADING,
    WITHIN,
    Parameter,
    ParameterTable,
    without,
)

_NEGLIGIBLE_SLOPE = 1e-11  # as a share of the constraint's steepest slope
_NEGLIGIBLE_VIOLATION = 1e-8

Name = tuple[int, str]  # level and variable
_RamCell = tuple[Matrix, int, int]  # matrix, row and column

_INTERCEPT_COLUMN = 0  # of the matrix of coefficients; the covariates follow it
_START_VARIANCE = 0.5
_START_LOADING = 0.7


@dataclass(frozen=True)
class RowValues:
    """The values of a table's rows, as `offset + weights @ parameters`."""

    offset: Floats  # (rows,)
    weights: Floats  # (rows, parameters)

    def at(self, parameters: Floats) -> Floats:
        """Return the values, of shape (rows,), for a vector of shape (parameters,)."""
        return self.offset + self.weights @ parameters


def labelled(
    table: ParameterTable, row: Callable[[int], Quantity], zero: Quantity
) -> dict[str, Quantity]:
    """Return the quantity of each label and of each defined name.

    `row` gives the quantity of the row at a place in the table. A label takes that of its first row.
    """
    quantities: dict[str, Quantity] = {}
    for place, parameter in enumerate(table.rows):
        if parameter.label and parameter.label not in quantities:
            quantities[parameter.label] = row(place)
    for definition in table.definitions:
        quantities[definition.name] = definition.right.evaluate(quantities.__getitem__, zero)
    return quantities


def unconstrained(table: ParameterTable) -> RowValues:
    """Return the rows' values as a function of all free parameters, ignoring the == constraints."""
    offset = np.array([row.value or 0.0 for row in table.rows])
    weights = np.zeros((len(table.rows), table.n_free))
    for place, index in enumerate(table.free_index):
        if index is not None:
            weights[place, index] = 1.0
    return RowValues(offset, weights)


def violations(table: ParameterTable, values: Floats) -> list[Quantity]:
    """Return each constraint's left side minus its right side, at `values` of shape (rows,).

    The gradients are by the parameters of `unconstrained(table)`.
    """
    weights = unconstrained(table).weights
    zero = Quantity(0.0, np.zeros(table.n_free))
    quantities = labelled(table, lambda place: Quantity(float(values[place]), weights[place]), zero)
    differences = []
    for constraint in table.constraints:
        left = constraint.left.evaluate(quantities.__getitem__, zero)
        right = constraint.right.evaluate(quantities.__getitem__, zero)
        differences.append(left - right)
    return differences


def constrained(table: ParameterTable, near: Floats) -> RowValues:
    """Return the rows' values as a function of the parameters that the constraints leave free.

    Each constraint is taken as linear around the row values `near`, of shape (rows,), and is solved
    for one parameter.
    """
    free = unconstrained(table)
    near_parameters = free.weights.T @ near / free.weights.sum(axis=0)

    # All parameters are origin + basis @ remaining. Each constraint removes one of the remaining.
    origin: Floats = np.zeros(len(near_parameters))
    basis: Floats = np.eye(len(near_parameters))
    for constraint, violation in zip(table.constraints, violations(table, near), strict=True):
        slopes = violation.gradient @ basis
        at_origin = violation.value + violation.gradient @ (origin - near_parameters)
        token = constraint.left.token
        if not np.isfinite([*slopes, at_origin]).all():  # as for the logarithm of 0
            raise token.error("this constraint has no value or slope at the estimates.")

        sizes = np.abs(slopes)
        if (sizes > _NEGLIGIBLE_SLOPE * np.abs(violation.gradient).max(initial=0)).any():
            # Solve at_origin + slopes @ remaining = 0 for the parameter with the steepest slope.
            solved = np.flatnonzero(sizes == sizes.max())[-1]
            direction = basis[:, solved]
            origin = origin - direction * at_origin / slopes[solved]
            basis = basis - np.outer(direction, slopes / slopes[solved])
            basis = np.delete(basis, solved, axis=1)
        elif abs(at_origin) > _NEGLIGIBLE_VIOLATION:
            raise token.error("this constraint contradicts fixed values or another.")
    return RowValues(free.at(origin), free.weights @ basis)


@dataclass(frozen=True)
class Variables:
    """One group's variables, in the order in which the engine wants their data."""

    index: dict[Name, int]  # the place of each modelled variable, latent or observed
    outcomes: list[str]
    person_variables: list[str]
    person_covariates: list[str]
    paper_covariates: list[str]

    @property
    def observed(self) -> list[str]:
        """Return the modelled columns: those of papers, and then those of researchers."""
        return self.outcomes + self.person_variables

    @property
    def covariates(self) -> list[str]:
        """Return the covariates: those of researchers, and then those of papers."""
        return self.person_covariates + self.paper_covariates


@dataclass(frozen=True)
class Structure:
    """A parameter table with the variables and the RAM model of each of its groups."""

    table: ParameterTable
    values: RowValues
    variables: list[Variables]  # by group
    rams: list[Ram]  # by group

    @property
    def n_parameters(self) -> int:
        """Return the number of parameters that are free after the constraints."""
        return self.values.weights.shape[1]


def variables_of(table: ParameterTable, group: int) -> Variables:
    """Return one group's variables, sorted by their roles."""
    within = table.block(WITHIN, group)
    between = table.block(BETWEEN, group)
    modelled = _on_level(WITHIN, within.modelled) + _on_level(BETWEEN, between.modelled)
    return Variables(
        index={name: place for place, name in enumerate(modelled)},
        outcomes=within.observed,
        person_variables=without(between.observed, within.observed, [table.binary]),
        person_covariates=between.covariates,
        paper_covariates=within.covariates,
    )


def structure_of(table: ParameterTable, values: RowValues) -> Structure:
    """Return the RAM models of a table whose rows have these values."""
    groups = range(table.n_groups)
    variables = [variables_of(table, group) for group in groups]
    rams = [_ram(table, values, group, variables[group]) for group in groups]
    return Structure(table, values, variables, rams)


def _on_level(level: int, names: list[str]) -> list[Name]:
    return [(level, name) for name in names]


def _ram(table: ParameterTable, values: RowValues, group: int, variables: Variables) -> Ram:
    """Return one group's RAM model. Its first cells are the group's rows, in their order."""
    places = table.places_by_group[group]
    rows = [table.rows[place] for place in places]
    index = variables.index
    covariate_columns = _covariate_columns(variables)

    written_cells = [_cell(row, index, covariate_columns) for row in rows]
    zero_cells = _missing_cells(written_cells, n_variables=len(index))
    matrices, cell_rows, cell_columns = np.array(written_cells + zero_cells, dtype=np.intp).T
    padding = (0, len(zero_cells))

    default_starts = np.array([_default_start(row) for row in rows], dtype=float)
    # These are NaN where the user gave none. An intercept's is not used.
    given_starts = np.array([None if row.op == INTERCEPT else row.start for row in rows], float)
    return Ram(
        n_variables=len(index),
        n_regressors=1 + len(covariate_columns),
        between=np.array([index.get((BETWEEN, name), ABSENT) for name in variables.observed]),
        within=np.array([index.get((WITHIN, name), ABSENT) for name in variables.observed]),
        matrix=matrices,
        row=cell_rows,
        column=cell_columns,
        offset=np.pad(values.offset[places], padding),
        weights=np.pad(values.weights[places], (padding, (0, 0))),
        start=np.pad(default_starts, padding),
        given=np.pad(given_starts, padding, constant_values=np.nan),
        unit_variables=np.array(
            sorted(index[BETWEEN, name] for name in table.unit_factors), np.intp
        ),
        propensity=index.get((BETWEEN, table.binary), ABSENT),
    )


def _covariate_columns(variables: Variables) -> dict[Name, int]:
    """Return each covariate's column in the matrix of coefficients."""
    covariates = _on_level(BETWEEN, variables.person_covariates)
    covariates += _on_level(WITHIN, variables.paper_covariates)
    return {name: column for column, name in enumerate(covariates, start=_INTERCEPT_COLUMN + 1)}


def _cell(row: Parameter, index: dict[Name, int], covariate_columns: dict[Name, int]) -> _RamCell:
    """Return the cell of the RAM matrices that a row of the table fills."""
    left = (row.level, row.lhs)
    right = (row.level, row.rhs)
    if row.op == INTERCEPT:
        return Matrix.COEFFICIENT, index[left], _INTERCEPT_COLUMN
    if row.op == COVARIANCE:
        return Matrix.COVARIANCE, index[left], index[right]
    if row.op == DRIFT:
        return Matrix.DRIFT, index[left], DRIFT_PARTS.index(row.rhs)
    if row.op == LOADING:
        return Matrix.PATH, index[right], index[left]
    if right in covariate_columns:
        return Matrix.COEFFICIENT, index[left], covariate_columns[right]
    return Matrix.PATH, index[left], index[right]


def _missing_cells(cells: list[_RamCell], n_variables: int) -> list[_RamCell]:
    """Return the intercepts and variances that are not among the cells. The engine needs all."""
    written = set(cells)
    needed = []
    for variable in range(n_variables):
        needed.append((Matrix.COEFFICIENT, variable, _INTERCEPT_COLUMN))
        needed.append((Matrix.COVARIANCE, variable, variable))
    return [cell for cell in needed if cell not in written]


def _default_start(row: Parameter) -> float:
    """Return a first guess at a free row's value, for variables with unit variance."""
    if row.value is not None:
        return 0.0
    if row.is_variance or row.op == DRIFT:
        return _START_VARIANCE
    if row.op == LOADING:
        return _START_LOADING
    return 0.0
