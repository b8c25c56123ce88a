"""The maximum of the likelihood, subject to a positive semi-definite residual covariance matrix S.

The search has three stages. See `qsem.engine.search.cone` for the words cone and face.

1. Fisher scoring, and then Newton's method, look for a maximum inside the cone.
2. If their steps keep running into the boundary, loglik + weight * ln|S| is maximised for smaller
   and smaller weights. This log barrier shows which eigenvalues of S belong at 0. Newton's method
   then finishes along that face.
3. A small sample can have a second, higher maximum on the boundary. So every face within a few
   standard errors is searched as well. With groups, the face is first searched in the groups that
   it concerns, and in all of them only if that promises a higher maximum.

Progress is measured by a step's decrement, gradient @ step. It is the squared distance to the
maximum in standard errors, and twice the gain in log-likelihood that the step promises.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.between.gaussian import Derivatives, Differentiable, Group, Likelihood, Point
from qsem.engine.search.cone import Cone, Face

MAX_STEPS = 200
_SCORING_STEPS = 8  # after so many, Newton's method is tried however far the maximum is
_BLOCKED_STEPS = 4  # after so many steps that would leave the cone, the barrier takes over
_SEARCH_STEPS = 15  # for a first look at a nearby face
_STEP_LENGTHS = 0.5 ** np.arange(50)

# These four are decrements.
_CONVERGED = 1e-14
WITHIN_NOISE = 1e-8  # finer than quadrature or resampling can resolve
_NEWTON_FROM = 1.0
_TOO_SMALL_TO_VERIFY = 1e-5  # rounding in the log-likelihood can hide a gain of this size
_NOISE_OF_A_SUM = 1e-10  # as a share of the log-likelihood, which for counts is found by quadrature

_BARRIER_WEIGHTS = (1e-1, 1e-2, 1e-4, 1e-6, 1e-8)
_ROUGH_WEIGHTS = (1e-1, 1e-3)
# Over the last barrier stage an eigenvalue on the boundary shrinks 10 to 100 times, others hardly.
_VANISHING = 5.0
_NEARBY_STANDARD_ERRORS = 4.0
_HOPELESS_DROP = 1e3  # in log-likelihood


class NotConvergedError(Exception):
    """No maximum was reached."""


@dataclass(frozen=True)
class Maximum:
    """A maximum of the likelihood, and the face on which it lies."""

    point: Point
    derivatives: Derivatives
    zeros: Flags  # (eigenvalues,) which eigenvalues of S are 0


def maximise(
    likelihood: Differentiable,
    cone: Cone,
    start: Floats,
    gain: float = np.inf,
    is_thorough: bool = True,
    groups: Sequence[Group] = (),
    close_enough: float = _CONVERGED,
) -> Maximum:
    """Return the highest maximum that the search finds, or raise NotConvergedError.

    `start` is (parameters,) and must lie strictly inside the cone. If the maximum is known to
    `gain` only a little log-likelihood, the barrier stays so weak that it cannot lead away from it.
    Only a thorough search takes the third stage. That is quicker if the likelihood is the
    Gaussian one of some `groups`, and they are given.
    The first stage ends at a decrement of `close_enough`.
    """
    weights = tuple(weight for weight in _BARRIER_WEIGHTS if weight <= max(gain / 20, 1e-6))
    rough = likelihood.for_search()
    try:
        # The start's point gets no name, since its workings can take much memory.
        best = _climb(rough, cone, rough.at(start), _BLOCKED_STEPS, close_enough=close_enough)
        if best is None:
            best = _approach_boundary(rough, cone, rough.at(start), weights)
        best = _with_exact_derivatives(best, likelihood, rough)
    except np.linalg.LinAlgError as error:
        raise NotConvergedError from error
    return search_nearby_faces(likelihood, cone, best, start, groups) if is_thorough else best


def _with_exact_derivatives(
    maximum: Maximum, likelihood: Differentiable, rough: Differentiable
) -> Maximum:
    if rough is likelihood:
        return maximum
    return replace(maximum, derivatives=likelihood.derivatives(maximum.point))


def moved_inside(maximum: Maximum, interior: Floats) -> Floats:
    """Return a start for a similar problem, (parameters,).

    A start must not lie on the boundary, so a maximum there is moved a little towards `interior`,
    by at most a standard error.
    """
    parameters = maximum.point.parameters
    if not maximum.zeros.any():
        return parameters
    way = interior - parameters
    return parameters + way / max(float(way @ maximum.derivatives.expected @ way) ** 0.5, 20.0)


def nearly_maximise(likelihood: Differentiable, cone: Cone, start: Floats) -> Maximum:
    """Return a point inside the cone whose log-likelihood is within about 0.001 of a maximum's."""
    try:
        return _with_barriers(likelihood, cone, likelihood.at(start), _ROUGH_WEIGHTS)[-1]
    except np.linalg.LinAlgError as error:
        raise NotConvergedError from error


def step_on_face(derivatives: Derivatives, face: Face) -> tuple[Floats, float]:
    """Return Newton's step along a face, (parameters,), and its decrement.

    Where the likelihood is not concave along the face, return the step of Fisher scoring.
    """
    tangents = face.tangents
    gradient = tangents.T @ derivatives.gradient
    information = tangents.T @ (derivatives.observed + face.curvature) @ tangents
    if not _is_positive_definite(information):
        information = tangents.T @ derivatives.expected @ tangents
    step = _solve(information, gradient)
    return tangents @ step, float(gradient @ step)


def with_means_fitted(likelihood: Likelihood, start: Floats) -> Floats:
    """Return the start with the parameters of the means fitted by generalized least squares.

    Otherwise the first steps would inflate the variances to absorb the errors in the means.
    """
    only_in_means = np.ones(len(start), dtype=bool)
    for ram in likelihood.rams:
        only_in_means[ram.covariance_parameters] = False
    derivatives = likelihood.derivatives(likelihood.at(start))
    information = derivatives.expected[np.ix_(only_in_means, only_in_means)]
    parameters = start.copy()
    parameters[only_in_means] += _solve(information, derivatives.gradient[only_in_means])
    return parameters


def _climb(
    likelihood: Differentiable,
    cone: Cone,
    point: Point,
    most_blocked_steps: int = MAX_STEPS,
    weight: float = 0.0,
    previous_weight: float = 0.0,
    close_enough: float = _CONVERGED,
) -> Maximum | None:
    """Maximise loglik + weight * ln|S| inside the cone.

    Return None as soon as `most_blocked_steps` full steps would have left the cone. Give
    `previous_weight` if `point` is the maximum for that weight.
    """
    decrement = 0.0 if previous_weight else np.inf
    n_blocked = 0
    for n_steps in range(MAX_STEPS):
        derivatives = likelihood.derivatives(point)
        objective = derivatives
        tolerance = close_enough
        if weight:
            curvature_weight = weight
            if n_steps > 0:
                # A barrier stage only prepares the next one, so a rough maximum is enough.
                tolerance = 0.01 * weight
            elif previous_weight:
                # The previous stage's curvature makes the first step land on the new maximum.
                curvature_weight = previous_weight
            objective = _with_barrier(derivatives, cone, point, weight, curvature_weight)

        try_newton = decrement < _NEWTON_FROM or n_steps >= _SCORING_STEPS
        if try_newton and _is_positive_definite(objective.observed):
            step = _solve(objective.observed, objective.gradient)
        else:
            step = _solve(objective.expected, objective.gradient)
        decrement = float(objective.gradient @ step)
        if decrement < tolerance:
            return Maximum(point, derivatives, cone.interior)

        if not cone.contains(point.parameters + step):
            n_blocked += 1
            if n_blocked == most_blocked_steps:
                return None
        point = _line_search(likelihood, cone, point, step, decrement, weight)
    raise NotConvergedError


def _with_barrier(
    derivatives: Derivatives, cone: Cone, point: Point, weight: float, curvature_weight: float
) -> Derivatives:
    """Add the derivatives of ln|S|, with one weight for its gradient and one for its curvature."""
    gradient, curvature = cone.barrier(point.parameters)
    return Derivatives(
        gradient=derivatives.gradient + weight * gradient,
        expected=derivatives.expected + curvature_weight * curvature,
        observed=derivatives.observed + curvature_weight * curvature,
    )


def _line_search(
    likelihood: Differentiable,
    cone: Cone,
    point: Point,
    step: Floats,
    decrement: float,
    weight: float,
) -> Point:
    """Halve the step until it stays inside the cone and raises loglik + weight * ln|S| enough."""
    old_eigenvalues = cone.eigenvalues(point.parameters)
    for length in _STEP_LENGTHS:
        parameters = point.parameters + length * step
        eigenvalues = cone.eigenvalues(parameters)
        if not (eigenvalues > 0).all():
            continue
        try:
            candidate = likelihood.at(parameters)
        except np.linalg.LinAlgError:
            continue
        barrier_gain = weight * np.log(eigenvalues / old_eigenvalues).sum()
        if _is_progress(candidate.loglik - point.loglik + barrier_gain, length, decrement, point):
            return candidate
    raise NotConvergedError


def _approach_boundary(
    likelihood: Differentiable, cone: Cone, point: Point, weights: tuple[float, ...]
) -> Maximum:
    """Maximise with a barrier of each weight in turn, and then on the face that this leads to."""
    stages = _with_barriers(likelihood, cone, point, weights)
    previous_point, point = (stage.point for stage in stages[-2:])
    shrinkage = cone.eigenvalues(previous_point.parameters) / cone.eigenvalues(point.parameters)
    zeros = shrinkage > _VANISHING
    start = likelihood.at(cone.snap(point.parameters, zeros))
    return _climb_face(likelihood, cone, start, zeros, _CONVERGED, MAX_STEPS)


def _with_barriers(
    likelihood: Differentiable, cone: Cone, point: Point, weights: tuple[float, ...]
) -> list[Maximum]:
    """Maximise with a barrier of each weight in turn, and return all those maxima."""
    stages = []
    for previous, weight in pairwise([0.0, *weights]):
        maximum = _climb(likelihood, cone, point, weight=weight, previous_weight=previous)
        if maximum is None:
            raise NotConvergedError
        stages.append(maximum)
        point = maximum.point
    return stages


def _climb_face(
    likelihood: Differentiable,
    cone: Cone,
    point: Point,
    zeros: Flags,
    tolerance: float,
    most_steps: int,
) -> Maximum:
    """Maximise the likelihood on a face, until the decrement falls below `tolerance`."""
    for _ in range(most_steps):
        derivatives = likelihood.derivatives(point)
        face = cone.face(point.parameters, zeros, derivatives.gradient)
        step, decrement = step_on_face(derivatives, face)
        if decrement < tolerance:
            return Maximum(point, derivatives, zeros)
        point = _line_search_on_face(likelihood, cone, point, step, decrement, zeros)
    raise NotConvergedError


def _line_search_on_face(
    likelihood: Differentiable,
    cone: Cone,
    point: Point,
    step: Floats,
    decrement: float,
    zeros: Flags,
) -> Point:
    """Halve the step until its end, put back on the curved face, raises the likelihood enough."""
    for length in _STEP_LENGTHS:
        try:
            candidate = likelihood.at(cone.snap(point.parameters + length * step, zeros))
        except np.linalg.LinAlgError:
            continue
        if _is_progress(candidate.loglik - point.loglik, length, decrement, point):
            return candidate
    raise NotConvergedError


def search_nearby_faces(
    likelihood: Differentiable,
    cone: Cone,
    best: Maximum,
    interior: Floats,
    groups: Sequence[Group] = (),
) -> Maximum:
    """Return the highest of `best` and the maxima on the faces near it.

    A face is near if it sets one more eigenvalue to 0, and that eigenvalue is within a few
    standard errors of 0. `interior` is any point strictly inside the cone.
    """
    eigenvalues = cone.eigenvalues(best.point.parameters)
    gradients = cone.eigenvalue_gradients(best.point.parameters)
    try:
        covariance = _solve(best.derivatives.expected, np.eye(cone.n_parameters))
    except np.linalg.LinAlgError:
        return best
    # The delta method gives each eigenvalue's sampling variance.
    variances = (gradients @ covariance * gradients).sum(axis=1)
    is_near_zero = eigenvalues**2 < _NEARBY_STANDARD_ERRORS**2 * variances
    can_move = gradients.any(axis=1)
    for index in np.flatnonzero(~best.zeros & is_near_zero & can_move):
        gradient = gradients[index]
        # This is the shortest step that would bring the eigenvalue to 0 if it were linear.
        step = -gradient * eigenvalues[index] / (gradient @ gradient)
        zeros = cone.one_more_zero(best.zeros, int(index))
        with suppress(np.linalg.LinAlgError, NotConvergedError):
            concerned = _concerned(groups, cone.parameters_of(int(index)))
            if len(concerned) < len(groups):
                nearby = NearbyLikelihood(concerned, best.point, best.derivatives, covariance)
                if not _is_promising(nearby, cone, step, zeros):
                    continue
            start = cone.snap(best.point.parameters + step, zeros)
            best = _better_on_face(likelihood, cone, best, start, zeros, interior)
    return best


class NearbyLikelihood(Differentiable):
    """The gain in log-likelihood over the maximum, by the parameters of some groups.

    Those groups keep their exact likelihood. The others feel a move only through the parameters that
    they share, such as year effects, and a quadratic stands in for them. So a step costs as much as in
    a fit of the few groups alone. If no parameter is shared, the quadratic is 0 and nothing is lost.

    The other groups' own parameters are taken to follow at their best values.
    """

    def __init__(
        self, groups: Sequence[Group], maximum: Point, derivatives: Derivatives, covariance: Floats
    ) -> None:
        """`covariance` (parameters, parameters) is the inverse of the expected information."""
        self.parameters = np.unique(np.concatenate([group.ram.parameters for group in groups]))
        self.centre = maximum.parameters[self.parameters]
        self._exact = Likelihood(
            [replace(group, ram=group.ram.by_parameters(self.parameters)) for group in groups]
        )
        at_centre = self._exact.at(self.centre)
        self._loglik_at_centre = at_centre.loglik

        # What the other groups add is what all groups have, less what these have.
        exact = self._exact.derivatives(at_centre)
        information = np.linalg.inv(covariance[np.ix_(self.parameters, self.parameters)])
        self._other_gradient = derivatives.gradient[self.parameters] - exact.gradient
        self._other_information = information - exact.expected

    def at(self, parameters: Floats) -> Point:
        """Return the gain. Raise LinAlgError where the model implies no distribution."""
        point = self._exact.at(parameters)
        step = parameters - self.centre
        other_gain = self._other_gradient @ step - 0.5 * step @ self._other_information @ step
        return replace(point, loglik=point.loglik - self._loglik_at_centre + float(other_gain))

    def derivatives(self, point: Point) -> Derivatives:
        """Return the derivatives at a point that `at` gave."""
        exact = self._exact.derivatives(point)
        step = point.parameters - self.centre
        return Derivatives(
            gradient=exact.gradient + self._other_gradient - self._other_information @ step,
            expected=exact.expected + self._other_information,
            observed=exact.observed + self._other_information,
        )

    def error(self, parameters: Floats) -> float:
        """Return a generous guess at the error of the gain: twice the quadratic term itself."""
        step = parameters - self.centre
        return abs(float(step @ self._other_information @ step))


def _concerned(groups: Sequence[Group], parameters: Ints) -> list[Group]:
    """Return the groups that have any of these parameters."""
    return [group for group in groups if group.ram.weights[:, parameters].any()]


def _is_promising(nearby: NearbyLikelihood, cone: Cone, step: Floats, zeros: Flags) -> bool:
    """Return whether the face to which this step leads may hold a higher maximum."""
    its_cone, is_kept = cone.narrowed(nearby.parameters)
    start = its_cone.snap(nearby.centre + step[nearby.parameters], zeros[is_kept])
    on_face = _first_look(nearby, its_cone, start, zeros[is_kept], 0.0)
    return on_face.loglik > -nearby.error(on_face.parameters)


def _first_look(
    likelihood: Differentiable, cone: Cone, start: Floats, zeros: Flags, to_beat: float
) -> Point:
    """Return roughly the best point of a face, or the start if that is far below `to_beat`."""
    point = likelihood.at(start)
    if point.loglik < to_beat - _HOPELESS_DROP:
        return point
    return _climb_face(likelihood, cone, point, zeros, _TOO_SMALL_TO_VERIFY, _SEARCH_STEPS).point


def _better_on_face(
    likelihood: Differentiable,
    cone: Cone,
    best: Maximum,
    start: Floats,
    zeros: Flags,
    interior: Floats,
) -> Maximum:
    """Search a face from `start`. Return the maximum that this leads to, or `best` if higher."""
    rough = likelihood.for_search((best.point.parameters, best.derivatives))
    on_face = _first_look(rough, cone, start, zeros, best.point.loglik)
    if on_face.loglik <= best.point.loglik:
        return best
    # The best point of the face need not be a maximum in the cone, so let it leave the face again.
    just_inside = likelihood.at(on_face.parameters + 1e-6 * (interior - on_face.parameters))
    rival = _approach_boundary(rough, cone, just_inside, _BARRIER_WEIGHTS[2:])
    if rival.point.loglik > best.point.loglik:
        return _with_exact_derivatives(rival, likelihood, rough)
    return best


def _is_progress(gain: float, length: float, decrement: float, point: Point) -> bool:
    """Return whether a step gains enough (Armijo's rule), or is too small to be judged."""
    if gain > 0.1 * length * decrement:
        return True
    return max(decrement, -gain) < max(_TOO_SMALL_TO_VERIFY, _NOISE_OF_A_SUM * abs(point.loglik))


def _is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _solve(information: Floats, gradient: Floats) -> Floats:
    """Return inv(information) @ gradient.

    A faint ridge carries an unidentified model to its maximum, where it can be diagnosed.
    """
    ridge = np.diag(1e-14 * np.abs(np.diag(information)) + 1e-12)
    return np.linalg.solve(information + ridge, gradient)
