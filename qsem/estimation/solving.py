"""From a problem to its estimates: constraints, the solution, its errors, and failures by name."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.chunks import Chunks
from qsem.engine.between.gaussian import Group
from qsem.engine.between.patterns import covariate_moments
from qsem.engine.search.optimizer import NotConvergedError
from qsem.engine.search.sampling import bootstrap, compressed, with_draws, with_robust_errors
from qsem.engine.search.solution import NotIdentifiedError, Solution
from qsem.engine.search.solving import TooLargeError, solve, solve_jointly
from qsem.engine.within.counts import CountModel
from qsem.engine.within.drift_likelihood import TooFewYearsError
from qsem.errors import ConvergenceError, ModelError, counted, listing, quote
from qsem.estimation.estimability import check_observed
from qsem.estimation.problem import Estimates, Methods, Problem, SummarisedChunk, all_summaries
from qsem.model.specification import LOGNORMAL
from qsem.progress import progress_bar
from qsem.syntax.structure import (
    RowValues,
    Structure,
    constrained,
    structure_of,
    unconstrained,
    violations,
)
from qsem.syntax.table import REGRESSION, Equation, ParameterTable
from qsem.threads import one_thread

MOST_PARAMETERS = 3_000

_MOST_LINEARISATIONS = 200
_FULL_STEPS = 10  # later linearisations move only part of the way, which ends any swinging
_MOST_NAMED = 12

OtherProgram = Callable[[Structure], Floats]

USUAL_RESAMPLES = 1_000
FEWEST_BEHIND_AN_EFFECT = 5  # researchers


def estimate(
    problem: Problem,
    chunks: Chunks[SummarisedChunk],
    methods: Methods,
    other_program: OtherProgram | None = None,
) -> Estimates:
    """Solve the problem, or verify the estimates that `other_program` gives."""
    check_observed(problem)
    table = problem.table
    guesses = _guesses(table)
    linear = _linear_constraints(table, guesses)
    is_linear = len(linear) == len(table.constraints)
    if is_linear:
        values = constrained(table, guesses[0])
        structure, solution = _solve(problem, chunks, values, other_program, methods.is_rough)
    elif methods.se == "bootstrap":
        raise ModelError("The bootstrap needs a model whose == constraints are linear.")
    else:
        structure, solution = _linearise(problem, chunks, linear, guesses[0])

    solution, thin_rows, notes = with_errors(problem, chunks, solution, methods)
    return Estimates(
        problem=problem,
        structure=structure,
        solution=solution,
        covariates=[covariate_moments(patterns) for patterns in problem.patterns],
        se="observed" if methods.se == "auto" else methods.se,
        is_linear=is_linear,
        notes=tuple(notes),
        thin_rows=thin_rows,
    )


def _solve(
    problem: Problem,
    chunks: Chunks[SummarisedChunk],
    values: RowValues,
    other_program: OtherProgram | None = None,
    is_rough: bool = False,
) -> tuple[Structure, Solution]:
    """Maximise the likelihood, with the rows of the table as this function of the parameters."""
    structure = structure_of(problem.table, values)
    if not structure.n_parameters:
        raise ModelError("Every parameter of this model is fixed, so there is nothing to estimate.")
    rams = structure.rams
    if problem.long_form is not None:
        rams = structure_of(problem.long_form.table, problem.long_form.values(values)).rams
    groups = [Group(ram, patterns) for ram, patterns in zip(rams, problem.patterns, strict=True)]

    try:
        if problem.is_normal:
            estimates = None if other_program is None else other_program(structure)
            return structure, solve(groups, estimates)
        counts = None if problem.family == LOGNORMAL else CountModel(problem.family, is_rough)
        bar: Any = progress_bar("Fitting", "steps")
        with bar:
            return structure, solve_jointly(groups, all_summaries(chunks), counts, bar.update)
    except TooFewYearsError as error:
        raise ModelError(
            "Drift needs careers with papers in three years or more"
            f"{', in every group' if problem.groups else ''}. These cannot tell drift from Q and luck."
        ) from error
    except NotConvergedError as error:
        raise not_converged(problem, by_semopy=other_program is not None) from error
    except NotIdentifiedError as error:
        raise _not_identified(problem, values, error) from error
    except TooLargeError as error:
        raise _too_large(structure.n_parameters) from error


def _guesses(table: ParameterTable) -> list[Floats]:
    """Return two sets of row values that are nothing special."""
    n_free = table.n_free
    if n_free > MOST_PARAMETERS:
        raise _too_large(n_free)
    values = unconstrained(table)
    places = np.arange(1, n_free + 1)
    return [values.at(0.5 + np.sin(step * places) ** 2) for step in (1.0, 1.7)]


def _linear_constraints(table: ParameterTable, guesses: list[Floats]) -> tuple[Equation, ...]:
    """Return the == constraints that have the same gradient at three arbitrary places."""
    if not table.constraints:
        return ()
    at_places = [violations(table, place) for place in (*guesses, -guesses[1])]
    linear = []
    for equation, first, *others in zip(table.constraints, *at_places, strict=True):
        if all(np.allclose(first.gradient, other.gradient, rtol=1e-12, atol=0) for other in others):
            linear.append(equation)
    return tuple(linear)


def _linearise(
    problem: Problem, chunks: Chunks[SummarisedChunk], linear: tuple[Equation, ...], near: Floats
) -> tuple[Structure, Solution]:
    """Fit with the constraints' tangents, again and again, until the estimates stay put."""
    table = problem.table
    # Start from the fit under the linear constraints alone, unless it takes the others to have one.
    with suppress(ModelError, ConvergenceError):
        values = constrained(replace(table, constraints=linear), near)
        structure, solution = _solve(problem, chunks, values)
        near = structure.values.at(solution.parameters)

    for count in range(_MOST_LINEARISATIONS):
        structure, solution = _solve(problem, chunks, constrained(table, near))
        step = structure.values.at(solution.parameters) - near
        errors = np.linalg.norm(structure.values.weights @ solution.covariance_root, axis=1)
        if (np.abs(step) <= 1e-6 * errors + 1e-9 * np.abs(near)).all():
            return structure, solution
        near = near + (step if count < _FULL_STEPS else 0.3 * step)
    raise ConvergenceError(
        "The fit did not converge under these == constraints. Write them in a simpler form."
    )


def not_converged(problem: Problem, by_semopy: bool = False) -> ConvergenceError:
    """Return the error for a search that reached no maximum, with advice for this kind of model."""
    family = problem.family
    if problem.table.binary:
        return ConvergenceError(
            f"The probit for {quote(problem.shown(problem.table.binary))} did not converge, so there "
            "are no results. Its predictors may tell every yes from every no, as when nobody in some "
            "category has a yes. Use fewer predictors, or merge categories."
        )
    if family != LOGNORMAL:
        return ConvergenceError(
            f"The fit with family={family!r} did not converge, so there are no results. Too few "
            "papers may be cited, in all or in some combination of categories: merge those."
        )
    if by_semopy:
        return ConvergenceError(
            "semopy did not converge: it stopped where the likelihood has no maximum, so there are "
            "no results. Use the default engine, 'native'."
        )
    return ConvergenceError(
        "The fit did not converge, so there are no results. The data may be too few for this "
        "model, or its fixed values impossible: try a smaller model, without covariates that have "
        "many gaps or categories, or give start() values."
    )


def _not_identified(problem: Problem, values: RowValues, error: NotIdentifiedError) -> ModelError:
    places = np.argmax(values.weights[:, error.parameters] != 0, axis=0)
    rows = [problem.table.rows[place] for place in places]
    names = []
    for row in rows:
        where = f" in {problem.groups[row.group]}" if problem.groups else ""
        names.append(problem.described(row) + where)
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    verb = "tell apart" if len(names) > 1 else "determine"
    advice = "Fix one of these at a value, or leave it out."
    if all(row.lhs == problem.table.binary for row in rows):
        advice = f"The predictors may tell every yes from every no. {advice}"
    return ModelError(f"The model is not identified: the data cannot {verb} {listed}. {advice}")


def _too_large(n_parameters: int) -> ModelError:
    return ModelError(
        f"This model, with {n_parameters:,} parameters, is too large: it would take hours. Use "
        "fewer variables, groups or categories. Columns of a wide table are quick only if they "
        "share their loading, intercept and variance."
    )


class _Support(NamedTuple):
    """How many of a group's researchers bear on the effect of each covariate."""

    # For each person covariate, the counts of its commonest values. If fewer than five researchers
    # depart from one value, that value is among the five commonest of every chunk.
    commonest: dict[int, dict[float, int]]
    n_with_paper_covariate: Ints


def with_errors(
    problem: Problem, chunks: Chunks[SummarisedChunk], solution: Solution, methods: Methods
) -> tuple[Solution, frozenset[int], list[str]]:
    """Return the solution with the errors asked for, the rows that can have none, and notes."""
    if methods.se in ("auto", "observed"):
        return solution, frozenset(), []
    notes: list[str] = []
    if methods.se == "robust":
        gradients = chunks.total(partial(_compressed_gradients, solution))
        solution = with_robust_errors(solution, np.vstack(gradients))
    else:
        solution, notes = _with_bootstrap(solution, chunks, methods)

    thin_rows = _thin_rows(problem, chunks.total(_support))
    names = dict.fromkeys(problem.shown(problem.table.rows[row].rhs) for row in sorted(thin_rows))
    if names:
        notes.append(
            f"Effects that rest on fewer than {FEWEST_BEHIND_AN_EFFECT} researchers get no such "
            f"errors, which would be far too small: {listing(names, 5)}. Use se='observed' for them."
        )
    return solution, thin_rows, notes


@one_thread()
def _compressed_gradients(solution: Solution, chunk: SummarisedChunk) -> list[Floats]:
    groups = chunk.by_group.items()
    gradients = [solution.researcher_gradients(group, members) for group, members in groups]
    shares = [members.unit_shares for _, members in groups if members.unit_shares is not None]
    if shares:  # then it is the units that are independent
        pairs = zip(shares, gradients, strict=True)
        gradients = [np.sum([its_shares.T @ rows for its_shares, rows in pairs], axis=0)]
    return [compressed(np.vstack(gradients))]


def _with_bootstrap(
    solution: Solution, chunks: Chunks[SummarisedChunk], methods: Methods
) -> tuple[Solution, list[str]]:
    n_wanted = methods.resamples or USUAL_RESAMPLES
    seed = methods.seed or 0
    rounds = progress_bar("Bootstrap", "resamples", range(n_wanted))
    draws = bootstrap(solution, all_summaries(chunks), rounds, np.random.default_rng(seed))
    if len(draws) < 0.9 * n_wanted:
        raise ConvergenceError(
            f"Only {len(draws):,} of {n_wanted:,} resamples converged, too few to trust. The data "
            "are too few for a bootstrap of this model; use se='robust'."
        )
    note = f"It has {counted(len(draws), 'resample')}, seed {seed}"
    if len(draws) < n_wanted:
        note += f"; {n_wanted - len(draws):,} more did not converge"
    return with_draws(solution, draws), [f"{note}."]


def _support(chunk: SummarisedChunk) -> dict[int, _Support]:
    by_group = {}
    for group, summaries in chunk.by_group.items():
        commonest = {}
        for place, column in enumerate(summaries.person_covariates.T):
            counts = pd.Series(column).value_counts().head(FEWEST_BEHIND_AN_EFFECT)
            commonest[place] = dict(zip(counts.index.tolist(), counts.tolist(), strict=True))
        uses = np.zeros((summaries.n_researchers, summaries.n_paper_covariates), dtype=bool)
        for works in summaries.sets:
            uses[:, works.covariates] |= works.papers.uses_covariates()
        by_group[group] = _Support(commonest, uses.sum(axis=0))
    return by_group


def _thin_rows(problem: Problem, supports: dict[int, _Support]) -> frozenset[int]:
    """Return the rows for categories of a few researchers, whose residuals the effect absorbs."""
    n_behind_covariate = {}
    for group, support in supports.items():
        n_researchers = problem.patterns[group].n_researchers
        n_unusual = [n_researchers - max(counts.values()) for counts in support.commonest.values()]
        sizes = [*n_unusual, *support.n_with_paper_covariate]
        for name, size in zip(problem.variables[group].covariates, sizes, strict=True):
            n_behind_covariate[group, name] = int(size)

    table = problem.table
    n_behind_parameter = Counter[int | None]()
    for row, parameter in zip(table.rows, table.free_index, strict=True):
        if row.op == REGRESSION and (row.group, row.rhs) in n_behind_covariate:
            n_behind_parameter[parameter] += n_behind_covariate[row.group, row.rhs]
        else:
            n_behind_parameter[parameter] += FEWEST_BEHIND_AN_EFFECT
    return frozenset(
        place
        for place, parameter in enumerate(table.free_index)
        if parameter is not None and n_behind_parameter[parameter] < FEWEST_BEHIND_AN_EFFECT
    )
