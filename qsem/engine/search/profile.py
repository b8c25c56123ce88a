"""Profile-likelihood limits for any smooth function g of the parameters.

The profile at a value v is the highest log-likelihood among the parameters with g = v. A limit is
a value at which twice the drop of the profile reaches the square of a critical value.

No constrained optimizer is needed. The usual one maximises the penalised log-likelihood

    loglik - strength * (g - target)^2 / 2.

At its maximum, g has some value v near the target. All parameters with g = v have the same
penalty, so the maximum is the best fit among them. It is therefore an exact point of the profile,
and it respects the boundary. The target is moved until the profile has dropped far enough.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from qsem.arrays import Floats
from qsem.engine.between.gaussian import Derivatives, Differentiable, Point
from qsem.engine.quantity import Quantity
from qsem.engine.search.optimizer import NotConvergedError, maximise, moved_inside, nearly_maximise
from qsem.engine.search.solution import Solution

Function = Callable[[Floats], Quantity]

_STIFFNESS = 30.0  # the penalty's curvature, as a multiple of the log-likelihood's
_GROWTH = 1.5  # of the distance from the estimate to the target, at each widening
_MOST_WIDENINGS = 40
_DIFFERENCE_STEP = 1e-6
_TOLERANCE = 1e-6  # in standard errors
_ROUGH_TOLERANCE = 0.05  # between two fits that are so close, a straight line has three digits
_NEAR_ENOUGH = 0.01  # to the critical value, for such a line from any other fit


def profile_limit(
    solution: Solution, original: Function, limit: float, critical: float, is_thorough: bool
) -> float:
    """Return one end of a function's profile-likelihood interval, or NaN if a fit fails.

    `original` is the function, of the parameters in the data's own units. `limit` is the end of
    its range on the wanted side, and may be infinite. `critical` is a normal quantile such as 1.96.
    If the profile never drops far enough, return the end of the range. Unless the search is thorough,
    it gives three digits, and does not look for second maxima.
    """
    scaled = solution.scaled

    def function(parameters: Floats) -> Quantity:
        """Return the same function, of the scaled parameters that the optimizer uses."""
        quantity = original(scaled.original_parameters(parameters))
        return Quantity(quantity.value, quantity.gradient @ scaled.basis)

    search = _ProfileSearch(solution, function, critical, is_thorough)
    if not search.standard_error > 0:
        return search.estimate
    if not abs(limit - search.estimate) > _TOLERANCE * search.standard_error:
        return limit
    try:
        return search.towards(limit)
    except (NotConvergedError, ValueError):
        return np.nan


class _ProfileSearch:
    """The search along one side of a profile. Each fit starts where the one before it ended."""

    def __init__(
        self, solution: Solution, function: Function, critical: float, is_thorough: bool
    ) -> None:
        self._is_thorough = is_thorough
        self._solution = solution
        self._function = function
        self._critical = critical
        best = solution.maximum
        self._objective = solution.objective.for_search((best.point.parameters, best.derivatives))
        self._interior = solution.start_nearby()
        self.estimate = function(best.point.parameters).value
        # The gradient is taken inside the cone, because on the boundary it may not exist.
        gradient = function(self._interior).gradient
        variance = gradient @ np.linalg.solve(best.derivatives.expected, gradient)
        self.standard_error = float(np.sqrt(variance))
        self._next_start = self._interior
        self._reached = self.estimate  # the function's value in the latest fit
        self._profile = [(-critical, self.estimate)]  # each fit's overshoot and value

    def towards(self, limit: float) -> float:
        """Move the target towards `limit` until it passes the interval's end. Return that end."""
        from scipy.optimize import brentq

        tolerance = (_TOLERANCE if self._is_thorough else _ROUGH_TOLERANCE) * self.standard_error
        near_target = self.estimate
        # Small steps follow the profile past any second maximum.
        first_step = 0.5 if self._is_thorough else 1.1
        distance = (
            np.sign(limit - self.estimate) * self.standard_error * self._critical * first_step
        )
        overshoot = cache(self._overshoot)
        for _ in range(_MOST_WIDENINGS):
            reached_before = self._reached
            far_target = self.estimate + distance
            if overshoot(far_target) >= 0:
                brentq(overshoot, near_target, far_target, xtol=tolerance)
                return self._between_nearest_fits()
            if abs(self._reached - limit) < tolerance:
                return limit
            if abs(self._reached - reached_before) < tolerance:
                return self._reached  # the boundary of the cone ends the range before `limit`
            near_target = far_target
            distance *= _GROWTH
        return limit

    def _overshoot(self, target: float) -> float:
        """Fit with this target. Return the root of the likelihood ratio less the critical value."""
        if target == self.estimate:
            return -self._critical
        solution = self._solution
        strength = _STIFFNESS / self.standard_error**2
        penalised = _PenalisedLikelihood(self._objective, self._function, target, strength)
        search = maximise if self._is_thorough else nearly_maximise
        maximum = search(penalised, solution.cone, self._next_start)
        point = maximum.point
        self._next_start = moved_inside(maximum, self._interior)
        self._reached = self._function(point.parameters).value
        drop = solution.maximum.point.loglik - point.loglik - penalised.penalty(point.parameters)
        overshoot = float(np.sqrt(max(2 * drop, 0))) - self._critical
        self._profile.append((overshoot, self._reached))
        is_near_enough = not self._is_thorough and abs(overshoot) < _NEAR_ENOUGH
        return 0.0 if is_near_enough else overshoot

    def _between_nearest_fits(self) -> float:
        """Return where the line through the two fits with the least overshoot has none."""
        nearest, second, *_ = sorted(self._profile, key=lambda fit: abs(fit[0]))
        overshoot, value = nearest
        second_overshoot, second_value = second
        return value - overshoot * (second_value - value) / (second_overshoot - overshoot)


class _PenalisedLikelihood(Differentiable):
    """The objective loglik - strength * (function - target)^2 / 2."""

    def __init__(
        self, likelihood: Differentiable, function: Function, target: float, strength: float
    ) -> None:
        self._likelihood = likelihood
        self._function = function
        self._target = target
        self._strength = strength

    def penalty(self, parameters: Floats) -> float:
        """Return what is subtracted from the log-likelihood."""
        return 0.5 * self._strength * (self._function(parameters).value - self._target) ** 2

    def at(self, parameters: Floats) -> Point:
        """Evaluate the objective. Raise LinAlgError where it or the function does not exist."""
        point = self._likelihood.at(parameters)
        penalty = self.penalty(parameters)
        if np.isnan(penalty):
            raise np.linalg.LinAlgError
        return replace(point, loglik=point.loglik - penalty)

    def derivatives(self, point: Point) -> Derivatives:
        """Return the objective's gradient and information.

        The expected information leaves out the function's Hessian, so that it stays positive.
        """
        unpenalised = self._likelihood.derivatives(point)
        quantity = self._function(point.parameters)
        penalty_slope = self._strength * (quantity.value - self._target)
        penalty_information = self._strength * np.outer(quantity.gradient, quantity.gradient)
        hessian = self._function_hessian(point.parameters, quantity.gradient)
        return Derivatives(
            gradient=unpenalised.gradient - penalty_slope * quantity.gradient,
            expected=unpenalised.expected + penalty_information,
            observed=unpenalised.observed + penalty_information + penalty_slope * hessian,
        )

    def _function_hessian(self, parameters: Floats, gradient: Floats) -> Floats:
        """Return the function's Hessian by forward differences, (parameters, parameters).

        Only the parameters with a gradient other than 0 are moved. What does not exist is 0.
        """
        differences = np.zeros((len(parameters), len(parameters)))
        for index in np.flatnonzero(gradient):
            moved = parameters.copy()
            moved[index] += _DIFFERENCE_STEP
            differences[index] = (self._function(moved).gradient - gradient) / _DIFFERENCE_STEP
        return np.nan_to_num(differences + differences.T) / 2
