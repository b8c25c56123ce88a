"""Estimates with their standard errors, tests and intervals, as labelled tables."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.engine.quantity import Quantity
from qsem.engine.search.solution import Solution
from qsem.estimation.problem import Estimates, TTest
from qsem.results.quantities import Quantities, quantities_by_group
from qsem.syntax.structure import labelled
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    DRIFT,
    INTERCEPT,
    LOADING,
    REGRESSION,
    WITHIN,
    Parameter,
)
from qsem.threads import one_thread

Z_95 = NormalDist().inv_cdf(0.975)

# The values that a quantity can take.
Range = tuple[float, float]
ANY: Range = (-np.inf, np.inf)
VARIANCE: Range = (0.0, np.inf)
SHARE: Range = (0.0, 1.0)
CORRELATION: Range = (-1.0, 1.0)

_CONSTANT = 1e-10  # a standardized value with a smaller standard error is fixed by construction


@one_thread()
def parameter_table(
    estimates: Estimates, as_totals: bool = False, standardized: bool = False
) -> pd.DataFrame:
    """Return a row a parameter, as lavaan's parameterEstimates. A bootstrap gives percentiles."""
    rows = estimates.structure.table.rows
    places = _shown_rows(estimates)
    by_group = quantities_by_group(estimates, as_totals)

    def value_of_row(place: int) -> Quantity:
        values = by_group[rows[place].group]
        return values.standardized(place) if standardized else values.estimate(place)

    quantities = _with_definitions(estimates, value_of_row, places)
    range_of = _standardized_range if standardized else _range
    ranges = [range_of(rows[place]) for place in places]
    ranges += [ANY] * len(estimates.structure.table.definitions)
    numbers = inference(estimates.solution, quantities, ranges, _CONSTANT if standardized else 0.0)

    draws = estimates.solution.draws
    if draws is not None and not standardized:
        drawn = pd.DataFrame([_values_at(estimates, draw, places) for draw in draws])
        drawn.loc[:, [not quantity.gradient.any() for quantity in quantities]] = np.nan
        errors = np.where(numbers["se"] > 0, drawn.std(), np.nan)
        lower, upper = drawn.quantile([0.025, 0.975]).to_numpy()
        numbers = _tested(numbers["est"].to_numpy(), errors, lower, upper)
    return _with_names(estimates, places, _with_t_tests(estimates, places, numbers))


def standardized_table(estimates: Estimates, as_totals: bool = False) -> pd.DataFrame:
    """Return the same rows as lavaan's standardizedSolution."""
    return parameter_table(estimates, as_totals, standardized=True)


def r_squared_by_level(estimates: Estimates, group: int) -> pd.Series:
    """Return the explained share of each explained variable's variance, by level if there are two."""
    table = estimates.structure.table
    values = Quantities(estimates, group)
    shares: dict[Any, float] = {}
    for level in (WITHIN, BETWEEN):
        block = table.block(level, group)
        for name in (*block.names(LOADING, "rhs"), *block.names(REGRESSION, "lhs")):
            shown = estimates.problem.shown(name)
            key = (level, shown) if table.has_two_levels else shown
            shares[key] = values.r_squared(level, name)
    return pd.Series(shares, name="r_squared", dtype=float)


def inference(
    solution: Solution,
    quantities: Sequence[Quantity],
    ranges: Sequence[Range],
    least_error: float = 0.0,
) -> pd.DataFrame:
    """Return Wald tests and 95% intervals, cut to the values that each quantity can take."""
    lowest, highest = np.array(ranges).T
    estimate = np.clip([quantity.value for quantity in quantities], lowest, highest)
    error = solution.standard_errors(np.array([quantity.gradient for quantity in quantities]))
    error[~(error > least_error)] = np.nan
    return _tested(estimate, error, *wald_limits(estimate, error, ranges))


def wald_limits(estimate: Floats, error: Floats, ranges: Sequence[Range]) -> tuple[Floats, Floats]:
    """Return the ends of lavaan's 95% intervals, cut to the values that each estimate can take."""
    lowest, highest = np.array(ranges).T
    lower = np.maximum(estimate - Z_95 * error, lowest)
    upper = np.minimum(estimate + Z_95 * error, highest)
    return lower, upper


def by_group(groups: Sequence[str], parts: Sequence[Any]) -> Any:
    """Return one group's number or table as it is, and several under the groups' names."""
    if not groups:
        return parts[0]
    if isinstance(parts[0], float):
        return pd.Series(parts, pd.Index(groups, name="group"))
    return pd.concat(parts, keys=groups, names=["group"])


def for_json(value: Any) -> Any:
    """Turn tables into dictionaries, nested by their index, and NaN into None."""
    if isinstance(value, pd.Series | pd.DataFrame) and value.index.nlevels > 1:
        value = {name: value.xs(name) for name in value.index.unique(0)}
    elif isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    elif isinstance(value, pd.Series):
        value = value.to_dict()

    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _shown_rows(estimates: Estimates) -> list[int]:
    """A Q model shows papers once, without the zeros that pass an outcome from level to level."""
    table = estimates.structure.table
    rows = table.rows
    if not estimates.problem.is_q_model:
        return list(range(len(rows)))
    outcomes = {name for variables in estimates.structure.variables for name in variables.outcomes}

    def only_passes_on(row: Parameter) -> bool:
        is_link = row.is_variance if row.level == BETWEEN else row.op == INTERCEPT
        return is_link and row.value == 0 and row.lhs in outcomes

    def only_adds_a_unit(row: Parameter) -> bool:
        return row.value is not None and not {row.lhs, row.rhs}.isdisjoint(table.unit_factors)

    return [
        place
        for place, row in enumerate(rows)
        if not only_passes_on(row) and not only_adds_a_unit(row)
    ]


def _range(row: Parameter) -> Range:
    if row.op == DRIFT:
        return VARIANCE if row.rhs == "variance" else SHARE
    return VARIANCE if row.is_variance else ANY


def _standardized_range(row: Parameter) -> Range:
    if row.is_variance or row.op == DRIFT:
        return SHARE
    return CORRELATION if row.op == COVARIANCE else ANY


def _tested(estimate: Floats, error: Floats, lower: Floats, upper: Floats) -> pd.DataFrame:
    z = estimate / error
    pvalue = [math.erfc(abs(value) / math.sqrt(2)) for value in z]
    return pd.DataFrame(
        {
            "est": estimate,
            "se": error,
            "z": z,
            "pvalue": pvalue,
            "ci_lower": lower,
            "ci_upper": upper,
        }
    )


def _with_t_tests(estimates: Estimates, places: list[int], numbers: pd.DataFrame) -> pd.DataFrame:
    """Test the rows that rest on few people or units by t, and take the errors of thin rows away.

    A definition is tested as the weakest of the rows that it is made of.
    """
    if not estimates.t_tests and not estimates.thin_rows:
        return numbers
    weights = estimates.structure.values.weights
    made_of = [{place} for place in places]
    for quantity in _with_definitions(estimates, Quantities(estimates, 0).estimate, []):
        uses = weights[:, quantity.gradient[: weights.shape[1]] != 0].any(axis=1)
        made_of.append(set(np.flatnonzero(uses).tolist()))
    for number, rows in enumerate(made_of):
        tests = [estimates.t_tests[row] for row in rows & estimates.t_tests.keys()]
        if rows & estimates.thin_rows:
            numbers.loc[number, numbers.columns.drop("est")] = np.nan
        elif tests:
            _test_by_t(numbers, number, min(tests))
    return numbers


def _test_by_t(numbers: pd.DataFrame, row: int, test: TTest) -> None:
    """Replace one row's p-value and interval by those of a t distribution."""
    from scipy.special import stdtr, stdtrit

    estimate = numbers["est"][row]
    error = numbers["se"][row] / math.sqrt(test.factor)
    reach = stdtrit(test.freedom, 0.975) * error
    pvalue = 2 * stdtr(test.freedom, -abs(estimate / error))
    numbers.loc[row, ["pvalue", "ci_lower", "ci_upper"]] = [
        pvalue,
        estimate - reach,
        estimate + reach,
    ]


def _with_definitions(
    estimates: Estimates, value_of_row: Callable[[int], Quantity], places: list[int]
) -> list[Quantity]:
    """Return the values of these rows, and then those of the := definitions."""
    table = estimates.structure.table
    quantities = [value_of_row(place) for place in places]
    if table.definitions:
        by_name = labelled(table, value_of_row, value_of_row(0).constant(0))
        quantities += [by_name[definition.name] for definition in table.definitions]
    return quantities


def _values_at(estimates: Estimates, parameters: Floats, places: list[int]) -> list[float]:
    """Return the table's values for one resample, in which some parameters may be NaN."""
    values = estimates.structure.values
    is_unknown = values.weights[:, np.isnan(parameters)].any(axis=1)
    row_values = np.where(is_unknown, np.nan, values.at(np.nan_to_num(parameters)))

    def without_gradient(place: int) -> Quantity:
        return Quantity(row_values[place], np.zeros(0))

    return [quantity.value for quantity in _with_definitions(estimates, without_gradient, places)]


def _with_names(estimates: Estimates, places: list[int], numbers: pd.DataFrame) -> pd.DataFrame:
    problem = estimates.problem
    table = estimates.structure.table
    records = []
    for row in (table.rows[place] for place in places):
        group = problem.groups[row.group] if problem.groups else ""
        sides = (problem.shown(row.lhs), row.op, problem.shown(row.rhs))
        records.append((*sides, group, row.level, row.label, row.value is None))
    for definition in table.definitions:
        sides = (definition.name, ":=", definition.right.text())
        records.append((*sides, "", 0, definition.name, False))

    names = pd.DataFrame(records, columns=["lhs", "op", "rhs", "group", "level", "label", "free"])
    if not problem.groups:
        del names["group"]
    if not problem.shows_levels:
        del names["level"]
    return pd.concat([names, numbers], axis=1)
