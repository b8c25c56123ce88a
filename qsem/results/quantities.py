"""Estimates, and the means and variances that they imply, each with its gradient."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from qsem.arrays import Floats
from qsem.engine.quantity import Quantity
from qsem.engine.ram import SampleMoments, sample_moments
from qsem.estimation.problem import Estimates
from qsem.model.units import unit_factor
from qsem.syntax.table import BETWEEN, COVARIANCE, DRIFT, INTERCEPT, LOADING, REGRESSION, WITHIN


class Quantities:
    """What some parameters, by default the estimates, imply for all members of one group."""

    def __init__(self, estimates: Estimates, group: int, parameters: Floats | None = None) -> None:
        self._estimates = estimates
        self._group = group
        self._structure = estimates.structure
        self._table = estimates.structure.table
        self._variables = estimates.structure.variables[group]
        self._parameters = estimates.solution.parameters if parameters is None else parameters

    @cached_property
    def _moments(self) -> SampleMoments:
        ram = self._structure.rams[self._group]
        weights = ram.weights.copy()
        weights[ram.unit_covariances] *= self._part_of_units
        covariates = self._estimates.covariates[self._group]
        return sample_moments(replace(ram, weights=weights), self._parameters, covariates)

    @property
    def _part_of_units(self) -> float:
        return self._estimates.solution.objective.part_of_units(self._group)

    def estimate(self, row: int) -> Quantity:
        """Return the value of that row of the parameter table."""
        values = self._structure.values
        weights = values.weights[row]
        return Quantity(float(values.offset[row] + weights @ self._parameters), weights)

    def paper_slopes(self, outcome: str) -> dict[str, float]:
        """Return the total effect of each paper covariate on an outcome."""
        variables = self._variables
        slopes = self._moments.slopes[variables.index[WITHIN, outcome]]
        paper_slopes = slopes[len(variables.person_covariates) :].tolist()
        return dict(zip(variables.paper_covariates, paper_slopes, strict=True))

    def person_slopes(self, name: str) -> Floats:
        """Return the total effect of each person covariate on a variable of the researchers."""
        slopes = self._moments.slopes[self._variables.index[BETWEEN, name]]
        return slopes[: len(self._variables.person_covariates)]

    def mean(self, name: str) -> Quantity:
        """Return the mean of a variable of the researchers."""
        variable = self._variables.index[BETWEEN, name]
        return Quantity(float(self._moments.mean[variable]), self._moments.mean_jacobian[variable])

    def luck(self, outcome: str) -> Quantity:
        """Return the variance between a researcher's papers that the covariates leave."""
        variable = self._variables.index[WITHIN, outcome]
        value = float(self._moments.given_covariates[variable])
        return Quantity(value, self._moments.given_covariates_jacobian[variable])

    def drift(self, part: str) -> Quantity:
        """Return the "variance" or the "persistence" of drift. Without drift both are 0."""
        place = self._table.places.get((self._group, WITHIN, "impact", DRIFT, part))
        return self.estimate(0).constant(0.0) if place is None else self.estimate(place)

    def paper_slope(self, name: str) -> Quantity:
        """Return the direct effect of one paper covariate on impact."""
        return self.estimate(self._table.places[self._group, WITHIN, "impact", REGRESSION, name])

    def covariance(self, level: int, left: str, right: str) -> Quantity:
        """Return the covariance of two variables on one level, the covariates' part included."""
        cell = (self._variables.index[level, left], self._variables.index[level, right])
        is_unknown = left == right and left in self._table.without_variance
        value = np.nan if is_unknown else float(self._moments.covariance[cell])
        return Quantity(value, self._moments.covariance_jacobian[cell])

    def variance(self, level: int, name: str) -> Quantity:
        """Return a variable's variance. In a Q model, that of an outcome is that of one paper."""
        variables = self._variables
        is_on_both_levels = name in variables.outcomes and (BETWEEN, name) in variables.index
        if is_on_both_levels and self._estimates.problem.is_q_model:
            within = self.covariance(WITHIN, name, name) + self.drift("variance")
            return within + self.covariance(BETWEEN, name, name)
        if (level, name) in variables.index:
            return self.covariance(level, name, name)
        known = float(self._moments.covariate_variance[variables.covariates.index(name)])
        return Quantity(known, np.zeros(len(self._parameters)))

    def residual_variance(self, level: int, name: str) -> Quantity:
        return self.estimate(self._table.places[self._group, level, name, COVARIANCE, name])

    def correlation(self, left: str, right: str) -> Quantity:
        """Return the correlation of two variables of the researchers."""
        product = self.variance(BETWEEN, left) * self.variance(BETWEEN, right)
        return self.covariance(BETWEEN, left, right) / product.sqrt()

    def unit_variance(self, factor: str) -> Quantity:
        """Return the variance that units give the researchers' Q or N. It may be 0."""
        if unit_factor(factor) not in self._table.unit_factors:
            return self.estimate(0).constant(0.0)
        variance = self.residual_variance(BETWEEN, unit_factor(factor))
        return variance * variance.constant(self._part_of_units)

    def r_squared(self, level: int, name: str) -> float:
        """Return the share of a variable's variance on that level that its predictors explain."""
        residual = self.residual_variance(level, name) + self.unit_variance(name)
        return round(max(1 - (residual / self.covariance(level, name, name)).value, 0), 15)

    def adjusted_r_squared(self, name: str) -> float:
        """Return that share for a variable of the researchers, less what noise in its slopes adds.

        Maximum likelihood also understates that noise, by the share of the researchers it uses up.
        """
        solution = self._estimates.solution
        size = len(self._variables.person_covariates)
        jacobian = self._moments.slope_jacobian[self._variables.index[BETWEEN, name], :size]
        errors = jacobian @ solution.scaled.basis @ solution.scaled_root
        _, covariance = self._estimates.covariates[self._group]
        n_researchers = self._estimates.group_sizes[self._group]
        n_left = max(n_researchers - np.count_nonzero(jacobian.any(axis=1)) - 1, 1)
        noise = np.vdot(covariance[:size, :size] @ errors, errors) * n_researchers / n_left
        total = self.covariance(BETWEEN, name, name).value
        return (
            max(self.r_squared(BETWEEN, name) - float(noise / total), 0.0) if total > 0 else np.nan
        )

    def standardized(self, place: int) -> Quantity:
        """Return a row as in lavaan's std.all. A covariance becomes the residuals' correlation."""
        row = self._table.rows[place]
        estimate = self.estimate(place)
        if row.value == 0 or (row.op, row.rhs) == (DRIFT, "persistence"):
            return estimate
        if row.op == COVARIANCE and not row.is_variance:
            left = self.residual_variance(row.level, row.lhs)
            right = self.residual_variance(row.level, row.rhs)
            return estimate / (left * right).sqrt()

        is_of_units = row.is_variance and row.lhs in self._table.unit_factors
        left = estimate if is_of_units else self.variance(row.level, row.lhs)
        if row.op == INTERCEPT:
            return estimate / left.sqrt()
        if row.is_variance or row.op == DRIFT:
            return estimate / left

        right = self.variance(row.level, row.rhs)
        if row.op == LOADING:
            return estimate * left.sqrt() / right.sqrt()
        if row.op == REGRESSION and (row.level, row.rhs) in self._variables.index:
            right = self.covariance(row.level, row.rhs, row.rhs)  # only that level's part predicts
        return estimate * right.sqrt() / left.sqrt()


class _Totals(Quantities):
    """Quantities that compare with those of a model without drift or units.

    Q's variance includes the drift, and the covariances of Q and N include the units' part.
    """

    def estimate(self, row: int) -> Quantity:
        parameter = self._table.rows[row]
        total = super().estimate(row)
        if parameter.op != COVARIANCE:
            return total
        left = unit_factor(parameter.lhs)
        right = unit_factor(parameter.rhs)
        if {left, right} <= set(self._table.unit_factors):
            total += super().covariance(BETWEEN, left, right)
        return self._with_drift(total, parameter.lhs, parameter.rhs)

    def covariance(self, level: int, left: str, right: str) -> Quantity:
        return self._with_drift(super().covariance(level, left, right), left, right)

    def _with_drift(self, covariance: Quantity, left: str, right: str) -> Quantity:
        return covariance + self.drift("variance") if left == right == "Q" else covariance


def quantities_by_group(estimates: Estimates, as_totals: bool = False) -> list[Quantities]:
    """Return what the estimates imply for each group."""
    kind = _Totals if as_totals else Quantities
    return [kind(estimates, group) for group in range(estimates.n_groups)]
