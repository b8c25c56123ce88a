"""From models and their data to a solution.

A model of normal patterns, with or without a probit, is searched from rough start values. Each further
ingredient starts from the solution without it: units from that without units, counts from that for
their logarithms, and drift from that for a constant Q.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.between.gaussian import Group
from qsem.engine.between.joint import LEAST_INFORMATION, JointObjective, Knowledge
from qsem.engine.between.objective import Objective
from qsem.engine.between.scaling import rescale
from qsem.engine.ram import Ram
from qsem.engine.search.cone import Cone
from qsem.engine.search.optimizer import (
    WITHIN_NOISE,
    Maximum,
    NotConvergedError,
    maximise,
    search_nearby_faces,
    step_on_face,
    with_means_fitted,
)
from qsem.engine.search.solution import (
    DriftTest,
    NotIdentifiedError,
    Solution,
    check_identified,
    rank_of,
    solution_at,
    start_values,
)
from qsem.engine.within.counts import CountModel, CountObservation
from qsem.engine.within.drift_likelihood import DriftObservation
from qsem.engine.within.papers import Summaries

_MOST_MULTIPLICATIONS = 1e12  # in one step of the optimizer
_N_ATTEMPTS = 3
_AGREEMENT = 1e-4  # for another program's estimates: a hundredth of a standard error, squared

# A fold's fit is one step from the whole fit if it has many papers, and no hit among them sways it.
_PAPERS_FOR_ONE_STEP = 200  # for each parameter
_LARGEST_CHANGE_BY_ONE_STEP = 0.01  # in the log-probability of a held-out paper
_CLOSE_FOR_A_FOLD = 1e-3  # a thirtieth of a standard error, squared
_ROUGHLY_A_PAPER = 1e-6  # the log-likelihood that a rough fit may fall short by

# With this, a large sample's drift gets as many digits as that of 100 people.
_CLOSE_FOR_A_RESEARCHER = 1e-10

_LEAST_FIXED_LUCK = 0.3

_PERSISTENCES = 0.5 ** (1 / np.array([0.15, 0.7, 1.5, 3.0, 6.0, 15.0, 100.0]))  # by half-life
_USUAL_PLACE = 4  # among those; real careers have shown half-lives of 3 to 13 years
_NEARLY_AS_STRONG = 0.8
_USUAL_DRIFT = 0.1  # as a share of luck; real careers have shown 0.07 to 0.36
_LEAST_SIGN = 0.01  # of drift, in standard errors; less could add 0.00005 to the log-likelihood
_FAINT_SIGN = 0.3  # the likelihood is then so flat that the search may find no maximum
# A small sample with little drift can have a maximum at each of several half-lives.
_SMALL_SAMPLE = 500  # researchers
_SMALL_GAIN = 25.0  # in log-likelihood
_FURTHER_STARTS = (0, 2, 5)  # places among the persistences


class TooLargeError(Exception):
    """One step of the optimizer would take minutes."""


def solve(groups: Sequence[Group], estimates: Floats | None = None) -> Solution:
    """Maximise the likelihood of the patterns, or verify that another program's `estimates` do."""
    objective, cone = _prepare(groups, _MOST_MULTIPLICATIONS)
    maximum = _search(
        objective,
        cone,
        lambda start: maximise(objective, cone, start, groups=objective.scaled.groups),
    )
    if estimates is not None:
        maximum = _verify(objective, cone, objective.scaled.scaled_parameters(estimates), maximum)
    return solution_at(objective, cone, maximum)


def solve_jointly(
    groups: Sequence[Group],
    summaries: Sequence[Summaries],
    counts: CountModel | None,
    on_step: Callable[[], object],
) -> Solution:
    """Maximise the likelihood of any model, given all its researchers.

    Under a count family, the one outcome of the groups and their summaries is ln(count + 1).
    """
    ram = groups[0].ram
    if not (counts or ram.has_drift or ram.has_units) and summaries[0].outcomes_yes is None:
        return solve(groups)
    objective = JointObjective(rescale(groups), summaries, counts, on_step)
    cone = Cone([group.ram for group in objective.scaled.groups])

    def solution_without(is_left_out: Flags) -> Solution:
        """Fit the log-normal model in which these parameters are 0."""
        kept = np.flatnonzero(~is_left_out)
        rams = [group.ram.by_parameters(kept) for group in groups]
        if counts:
            rams = list(map(_with_some_luck, rams))
        simpler = [Group(ram, group.patterns) for ram, group in zip(rams, groups, strict=True)]
        try:
            return solve_jointly(simpler, summaries, None, on_step)
        except NotIdentifiedError as error:
            raise NotIdentifiedError(kept[error.parameters]) from None

    if ram.has_drift:
        is_of_drift = ram.moves(ram.drift)
        return _with_drift(objective, cone, solution_without(is_of_drift), is_of_drift, summaries)
    if counts:
        logarithms = solution_without(np.zeros(cone.n_parameters, dtype=bool))
        start = logarithms.start_nearby()
        if counts.family == "negative_binomial":
            shift = _to_log_of_mean([group.ram for group in groups], logarithms.parameters)
            start = start + np.linalg.solve(objective.scaled.basis, shift)
        n_papers = sum(members.sets[0].counts.sum() for members in summaries)
        close_enough = _ROUGHLY_A_PAPER * n_papers if counts.is_rough else WITHIN_NOISE
        solution = solution_at(objective, cone, _climb(objective, cone, start, close_enough))
        return replace(solution, lognormal_parameters=logarithms.parameters)
    if ram.has_units:
        is_of_units = ram.moves(ram.unit_covariances)
        start = _start_from(objective, solution_without(is_of_units), is_of_units)
        maximum = _climb(objective, cone, _with_some_units(objective, cone, start))
    else:
        maximum = _search(objective, cone, lambda start: _climb(objective, cone, start))
    return solution_at(objective, cone, maximum)


def best_fit(groups: Sequence[Group], most_multiplications: float) -> tuple[float, int, Floats]:
    """Fit a model without paths, which need not be identified.

    Return its log-likelihood, the number of parameters that the data bear on, and one set of
    estimates.
    """
    objective, cone = _prepare(groups, most_multiplications)
    scaled = objective.scaled
    maximum = _search(
        objective, cone, lambda start: maximise(objective, cone, start, groups=scaled.groups)
    )
    loglik = maximum.point.loglik + objective.loglik_shift
    return (
        loglik,
        rank_of(maximum.derivatives.expected),
        scaled.original_parameters(maximum.point.parameters),
    )


def held_out_logliks(
    solution: Solution, everything: Sequence[Summaries], kept: Sequence[Summaries]
) -> list[Floats]:
    """Fit only some of a solution's counts, and return the log-probabilities of the others.

    Both lists of summaries have the solution's groups and researchers. The result has an array for
    each group, (researchers,), with the log-probability of their other papers given the kept ones.
    """
    assert isinstance(solution.objective, JointObjective) and solution.objective.counts
    counts = solution.objective.counts
    n_papers = sum(members.sets[0].counts.sum() for members in everything)
    n_kept = sum(members.sets[0].counts.sum() for members in kept)
    if n_kept >= _PAPERS_FOR_ONE_STEP * len(solution.parameters):
        logliks, change = _held_out_after_one_step(counts, solution, kept)
        if abs(change) < _LARGEST_CHANGE_BY_ONE_STEP * (n_papers - n_kept):
            return logliks

    objective = JointObjective(solution.scaled, kept, counts)
    start = solution.start_nearby()
    close_enough = _ROUGHLY_A_PAPER * n_papers if counts.is_rough else _CLOSE_FOR_A_FOLD
    point = _climb(objective, solution.cone, start, close_enough).point
    logliks = []
    for group, members in enumerate(everything):
        part = objective.knowledge(point, group).observation
        assert isinstance(part, CountObservation)
        observe = counts.observer(members.sets[0].papers)
        logliks.append(observe(part.parameters, part.prior).loglik - part.loglik)
    return logliks


def _held_out_after_one_step(
    counts: CountModel, solution: Solution, kept: Sequence[Summaries]
) -> tuple[list[Floats], float]:
    """Return the same after one Newton step from the solution, and the step's change to their sum.

    The step takes back what the held-out papers have said of luck and the slopes. It is measured
    in standard errors, so that all papers together have the information 1.
    """
    assert isinstance(solution.objective, JointObjective)
    root = solution.scaled_root
    logliks = []
    gradients = []
    held_out_information = np.zeros((root.shape[1],) * 2)
    for group, members in enumerate(kept):
        known = solution.objective.knowledge(solution.maximum.point, group)
        whole = known.observation
        assert isinstance(whole, CountObservation)
        observe = counts.observer(members.sets[0].papers, whole.table)
        part = observe(whole.parameters, whole.prior)
        logliks.append(whole.loglik - part.loglik)

        ram = known.members.ram
        to_shared = ram.weights[ram.career_cells] @ root
        gradient, information = map(np.subtract, whole.within_careers(), part.within_careers())
        gradients.append(gradient @ to_shared)
        held_out_information += to_shared.T @ information @ to_shared

    kept_covariance = np.linalg.inv(np.eye(root.shape[1]) - held_out_information)
    total_gradient = np.vstack(gradients).sum(axis=0)
    step = -kept_covariance @ total_gradient
    # With this addition, a gradient's product with the step includes Taylor's quadratic term.
    step += kept_covariance @ held_out_information @ step / 2
    moved = [loglik + gradient @ step for loglik, gradient in zip(logliks, gradients, strict=True)]
    return moved, float(total_gradient @ step)


def _prepare(groups: Sequence[Group], most_multiplications: float) -> tuple[Objective, Cone]:
    objective = Objective(rescale(groups))
    if objective.multiplications > most_multiplications:
        raise TooLargeError
    return objective, Cone(objective.rams)


def _search(objective: Objective, cone: Cone, climb_from: Callable[[Floats], Maximum]) -> Maximum:
    """Climb from rough start values. A model with paths gets several attempts."""
    scaled = objective.scaled
    n_attempts = 1
    if any(len(ram.free_paths) for ram in objective.rams):
        n_attempts = _N_ATTEMPTS
        # With paths a flat direction can curve away for ever, so look for it at a chance point.
        with suppress(np.linalg.LinAlgError):
            anywhere = objective.at(start_values(scaled, cone, attempt=1))
            check_identified(objective.identifying_information(anywhere))
    for attempt in range(n_attempts):
        with suppress(np.linalg.LinAlgError, NotConvergedError):
            return climb_from(with_means_fitted(objective, start_values(scaled, cone, attempt)))
    raise NotConvergedError


def _climb(
    objective: JointObjective, cone: Cone, start: Floats, close_enough: float = WITHIN_NOISE
) -> Maximum:
    """Maximise a joint likelihood."""
    return _checked(objective, maximise(objective, cone, start, close_enough=close_enough))


def _checked(objective: JointObjective, maximum: Maximum) -> Maximum:
    """Refuse a point where the likelihood is flat, or only flattens on the way to infinity.

    That happens if no paper of a category is cited, or if the predictors tell every yes from every no.
    """
    if any(len(ram.free_paths) for ram in objective.rams):
        check_identified(objective.path_information(maximum.point))
    if np.linalg.eigvalsh(maximum.derivatives.expected)[0] < LEAST_INFORMATION:
        raise NotConvergedError
    return maximum


def _verify(objective: Objective, cone: Cone, parameters: Floats, best: Maximum) -> Maximum:
    """Accept these parameters if the gradient vanishes there, at no lesser maximum than the best."""
    if not np.isfinite(parameters).all():
        raise NotConvergedError
    try:
        point = objective.at(cone.snap(parameters, best.zeros))
    except np.linalg.LinAlgError as error:
        raise NotConvergedError from error

    derivatives = objective.derivatives(point)
    face = cone.face(point.parameters, best.zeros, derivatives.gradient)
    _, decrement = step_on_face(derivatives, face)
    shortfall = best.point.loglik - point.loglik
    distance_to_face = np.abs(point.parameters - parameters).max()
    if max(decrement, shortfall, distance_to_face) > _AGREEMENT:
        raise NotConvergedError
    return Maximum(point, derivatives, best.zeros)


def _filled(parameters: Floats, is_left_out: Flags) -> Floats:
    """Return the parameters of a simpler model, with 0 for those that it has left out."""
    filled = np.zeros(len(is_left_out))
    filled[~is_left_out] = parameters
    return filled


def _start_from(objective: JointObjective, simpler: Solution, is_left_out: Flags) -> Floats:
    """Return a point near a simpler model's solution, and off its boundary."""
    parameters = simpler.scaled.original_parameters(simpler.start_nearby())
    return objective.scaled.scaled_parameters(_filled(parameters, is_left_out))


def _with_some_units(objective: JointObjective, cone: Cone, start: Floats) -> Floats:
    """Return a start at which a part of each factor's variance has gone to the units."""
    variances = objective.units_at(objective.at(start)).rough_variances()
    weights = []
    changes = []
    for ram in objective.scaled.rams_in_data_units:
        for variable, variance in zip(ram.unit_variables, variances, strict=True):
            factor = ram.row[ram.paths[ram.column[ram.paths] == variable]]
            weights += [_variance_weights(ram, [variable]), _variance_weights(ram, factor)]
            changes += [variance, -variance]
    return _moved(start, cone, weights, changes)


def _variance_weights(ram: Ram, variables: Sequence[int] | Ints) -> Floats:
    """Return the derivatives of the sum of these variables' residual variances."""
    return ram.weights[ram.is_variance & np.isin(ram.row, variables)].sum(axis=0)


def _moved(start: Floats, cone: Cone, weights: list[Floats], changes: list[float]) -> Floats:
    """Change some combinations of the parameters, as far as the cone allows."""
    step = np.linalg.lstsq(np.array(weights), np.array(changes))[0]
    while not cone.contains(start + step):
        step /= 2
        if not step.any():
            raise NotConvergedError
    return start + step


def _with_some_luck(ram: Ram) -> Ram:
    """Raise a small fixed variance of luck, because counts vary even where luck is 0."""
    is_fixed_luck = ram.is_variance & (ram.row == ram.within[0]) & ~ram.weights.any(axis=1)
    offset = np.where(is_fixed_luck, np.maximum(ram.offset, _LEAST_FIXED_LUCK), ram.offset)
    return replace(ram, offset=offset)


def _to_log_of_mean(rams: Sequence[Ram], parameters: Floats) -> Floats:
    """Return how far the outcome's free intercept rises, as gamma luck has mean 1, not median 1."""
    shift = np.zeros(len(parameters))
    for ram in rams:
        _, residual, _ = ram.matrices(ram.values(parameters))
        cells = ram.is_intercept & np.isin(ram.row, _carriers(ram, parameters))
        first_free = np.flatnonzero(ram.weights[cells].any(axis=0))[:1]
        luck = residual[ram.within[0], ram.within[0]]
        shift[first_free] = min(luck / 2, 1)
    return shift


def _with_drift(
    objective: JointObjective,
    cone: Cone,
    constant: Solution,
    is_of_drift: Flags,
    summaries: Sequence[Summaries],
) -> Solution:
    """Go on from the solution for a constant Q. All groups share the two parameters of drift.

    Without drift its persistence means nothing. So the search first asks, for some half-lives, whether
    a little drift would raise the likelihood. If none would, the constant Q is the maximum.
    """
    scaled = objective.scaled
    no_drift = objective.at(scaled.scaled_parameters(_filled(constant.parameters, is_of_drift)))
    groups = [objective.knowledge(no_drift, group) for group in range(len(summaries))]
    signs, variances, arc_length = _signs_of_drift(groups)
    inside = _start_from(objective, constant, is_of_drift)
    starts = []
    n_researchers = sum(members.n_researchers for members in summaries)
    close_enough = max(WITHIN_NOISE, _CLOSE_FOR_A_RESEARCHER * n_researchers)

    def climb_from(place: int) -> Maximum:
        # A step of scoring falls short, and the more so the stronger the sign is.
        variance = variances[place] * (1 + signs[place])
        starts.append(_with_some_drift(groups, cone, inside, variance, _PERSISTENCES[place]))
        gain = signs[place] ** 2 / 2
        return maximise(
            objective, cone, starts[-1], gain, is_thorough=False, close_enough=close_enough
        )

    maximum = _best_maximum(climb_from, signs, constant.loglik, n_researchers < _SMALL_SAMPLE)
    if maximum is None:
        zeros = np.abs(cone.eigenvalues(no_drift.parameters)) < 1e-12
        maximum = Maximum(no_drift, objective.derivatives(no_drift), zeros)
    else:
        maximum = _checked(objective, search_nearby_faces(objective, cone, maximum, starts[0]))
    ratio = max(2 * (maximum.point.loglik - constant.loglik), 0.0)
    return replace(solution_at(objective, cone, maximum), drift_test=DriftTest(ratio, arc_length))


def _signs_of_drift(groups: Sequence[Knowledge]) -> tuple[Floats, Floats, float]:
    """Return the gradient by the variance of drift at each persistence, in standard errors.

    Return too the variances that one step of scoring gives, and the sum of the angles between the
    researchers' gradients at successive persistences.
    """
    totals = np.zeros(len(_PERSISTENCES))
    parts = []
    for known in groups:
        assert isinstance(known.observation, DriftObservation)
        gradients, own_parts = known.observation.onset_of_drift(*known.by_career, _PERSISTENCES)
        totals += gradients.sum(axis=1)
        parts.append(own_parts)
    scores = np.hstack(parts)
    lengths = np.maximum(np.linalg.norm(scores, axis=1), 1e-9)
    correlations = (scores[1:] * scores[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1])
    arc_length = float(np.arccos(np.clip(correlations, -1, 1)).sum())
    return totals / lengths, totals / lengths**2, arc_length


def _best_maximum(
    climb_from: Callable[[int], Maximum],
    signs: Floats,
    constant_loglik: float,
    is_small_sample: bool,
) -> Maximum | None:
    """Climb from the most promising of the persistences. Return nothing if none promises a gain."""
    if signs.max() <= _LEAST_SIGN:
        return None
    # At the longest half-life, drift is so like the lasting part that it makes a slow start.
    first = int(np.argmax(signs[:-1] if signs[:-1].max() > _LEAST_SIGN else signs))
    if signs[_USUAL_PLACE] > _NEARLY_AS_STRONG * signs[first]:
        first = _USUAL_PLACE
    maxima = []
    for place in dict.fromkeys([first, *_FURTHER_STARTS]):
        if signs[place] > _LEAST_SIGN:
            with suppress(NotConvergedError):
                maxima.append(climb_from(place))
        if maxima and (
            not is_small_sample or maxima[0].point.loglik > constant_loglik + _SMALL_GAIN
        ):
            break
    if not maxima and signs.max() > _FAINT_SIGN:
        raise NotConvergedError
    return max(maxima, key=lambda maximum: maximum.point.loglik, default=None)


def _with_some_drift(
    groups: Sequence[Knowledge], cone: Cone, start: Floats, variance: float, persistence: float
) -> Floats:
    """Return a start with some drift, whose variance is taken out of those of luck and of Q."""
    variance = min(variance, _USUAL_DRIFT * groups[0].career_parameters[0])
    weights = []
    changes = []
    for known in groups:
        ram = known.members.ram
        assert isinstance(known.observation, DriftObservation)
        share_of_q = known.observation.mean_correlation(persistence)
        weights += [
            *ram.weights[ram.career_cells[:2]],
            _variance_weights(ram, _carriers(ram, start)),
        ]
        changes += [(share_of_q - 1) * variance, variance, -share_of_q * variance]
    return _moved(start + persistence * ram.weights[ram.career_cells[2]], cone, weights, changes)


def _carriers(ram: Ram, parameters: Floats) -> list[int]:
    """Return the outcome's part between people, and the factor Q that it measures."""
    paths, _, _ = ram.matrices(ram.values(parameters))
    return [ram.between[0], *np.flatnonzero(paths[ram.between[0]] == 1)]
