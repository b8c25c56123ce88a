"""A parameter table and its data to estimates: constraints, and failures by name."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qsem.arrays import Floats
from qsem.engine.counts.solution import solve_counts
from qsem.engine.optimizer import NotConvergedError
from qsem.engine.scaling import Group
from qsem.engine.solution import NotIdentifiedError, Solution, TooLargeError, solve
from qsem.errors import ConvergenceError, ModelError
from qsem.estimation.problem import Problem, check_observed
from qsem.estimation.standard_errors import Errors, with_errors
from qsem.results.estimates import Estimates, described
from qsem.syntax.constraints import RowValues, constrained, unconstrained, violations
from qsem.syntax.structure import Structure, structure_of
from qsem.syntax.table import Equation, ParameterTable

MOST_PARAMETERS = 3_000
_MOST_LINEARISATIONS = 200
_MOST_NAMED = 12
_PROGRESS_AFTER = 1.5  # seconds


def estimate(
    problem: Problem, errors: Errors, elsewhere: Callable[[Structure], Floats] | None = None
) -> Estimates:
    """`elsewhere` gives another program's estimates, which are verified."""
    check_observed(problem)
    table = problem.table
    guesses = _guesses(table)
    linear = _linear_constraints(table, guesses)
    is_linear = len(linear) == len(table.constraints)
    if not is_linear and errors.kind == "bootstrap":
        raise ModelError("The bootstrap needs a model whose == constraints are linear.")
    if is_linear:
        structure, solution = _solve(problem, constrained(table, guesses[0]), elsewhere)
    else:
        structure, solution = _linearise(problem, linear, guesses[0])
    solution, thin, notes = with_errors(problem, solution, errors)
    return Estimates(
        thin=thin,
        structure=structure,
        covariates=[data.covariate_moments() for data in problem.summaries],
        solution=solution,
        variables=problem.variables,
        summaries=problem.summaries,
        labels=problem.labels,
        groups=problem.groups,
        se=errors.kind,
        is_linear=is_linear,
        notes=notes,
    )


def _solve(
    problem: Problem, values: RowValues, elsewhere: Callable[[Structure], Floats] | None = None
) -> tuple[Structure, Solution]:
    structure, pooled = structure_of(problem.table, values), problem.pooled
    if not structure.n_parameters:
        raise ModelError("Every parameter of this model is fixed, so there is nothing to estimate.")
    rams = structure_of(pooled.table, pooled.values(values)).rams if pooled else structure.rams
    try:
        groups = [Group(*pair) for pair in zip(rams, problem.summaries, strict=True)]
        if problem.family != "lognormal":
            return structure, _solve_counts(problem.family, groups)
        return structure, solve(groups, elsewhere(structure) if elsewhere else None)
    except NotConvergedError as error:
        if problem.family != "lognormal":
            raise ConvergenceError(
                f"The fit with family={problem.family!r} did not converge, so there are no results. "
                "Too few papers may be cited, in all or in some combination of categories: merge "
                "those."
            ) from error
        raise ConvergenceError(
            "semopy did not converge: it stopped where the likelihood has no maximum, so there are "
            "no results. Use the default engine, 'native'."
            if elsewhere
            else "The fit did not converge, so there are no results. The data may be too few for "
            "this model, or its fixed values impossible: try a smaller model, without covariates "
            "that have many gaps or categories, or give start() values."
        ) from error
    except NotIdentifiedError as error:
        places = np.argmax(values.weights[:, error.parameters] != 0, axis=0)
        rows = [problem.table.rows[place] for place in places]
        names = [described(row, problem.labels, problem.groups) for row in rows]
        rest = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        verb = "tell apart" if len(names) > 1 else "determine"
        raise ModelError(
            f"The model is not identified: the data cannot {verb} {', '.join(names[:_MOST_NAMED])}"
            f"{rest}. Fix one of these at a value, or leave it out."
        ) from error
    except TooLargeError as error:
        raise _too_large(structure.n_parameters) from error


def _solve_counts(family: str, groups: list[Group]) -> Solution:
    from tqdm import tqdm

    with tqdm(
        desc=f"Fitting ({family})", unit=" steps", delay=_PROGRESS_AFTER, leave=False
    ) as progress:
        return solve_counts(family, groups, progress.update)


def _too_large(n_parameters: int) -> ModelError:
    return ModelError(
        f"This model, with {n_parameters:,} parameters, is too large: it would take hours. Use "
        "fewer variables, groups or categories. Columns of a wide table are quick only if they "
        "share their loading, intercept and variance."
    )


def _guesses(table: ParameterTable) -> list[Floats]:
    """Two sets of row values that are nothing special."""
    n_free = len(set(table.free_index) - {None})
    if n_free > MOST_PARAMETERS:
        raise _too_large(n_free)
    free = unconstrained(table)
    return [free.at(0.5 + np.sin(step * np.arange(1, n_free + 1)) ** 2) for step in (1.0, 1.7)]


def _linear_constraints(table: ParameterTable, guesses: list[Floats]) -> tuple[Equation, ...]:
    if not table.constraints:
        return ()
    places = [*guesses, -guesses[1]]
    at_places = zip(table.constraints, *(violations(table, place) for place in places), strict=True)
    return tuple(
        equation
        for equation, first, *others in at_places
        if all(np.allclose(first.gradient, other.gradient, rtol=1e-12, atol=0) for other in others)
    )


def _linearise(
    problem: Problem, linear: tuple[Equation, ...], near: Floats
) -> tuple[Structure, Solution]:
    """Fit with the constraints' tangents, again and again, until the estimates stay put."""
    table = problem.table
    try:
        structure, solution = _solve(problem, constrained(replace(table, constraints=linear), near))
        near = structure.values.at(solution.parameters)
    except (ModelError, ConvergenceError):  # the other constraints may be what identifies it
        pass
    for count in range(_MOST_LINEARISATIONS):
        structure, solution = _solve(problem, constrained(table, near))
        step = structure.values.at(solution.parameters) - near
        errors = np.linalg.norm(structure.values.weights @ solution.covariance_root, axis=1)
        if (np.abs(step) <= 1e-6 * errors + 1e-9 * np.abs(near)).all():
            return structure, solution
        near = near + step * (1 if count < 10 else 0.3)
    raise ConvergenceError(
        "The fit did not converge under these == constraints. Write them in a simpler form."
    )
