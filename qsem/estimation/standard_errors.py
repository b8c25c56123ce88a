"""Robust and bootstrap errors in place of the observed ones."""

from collections import Counter
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from qsem.engine.bootstrap import bootstrap, with_draws
from qsem.engine.by_researcher import gradients
from qsem.engine.robust import with_robust_errors
from qsem.engine.solution import Solution
from qsem.errors import ConvergenceError, ModelError, counted, listing, quote
from qsem.estimation.problem import Problem
from qsem.results.estimates import shown
from qsem.syntax.table import REGRESSION

MOST_RESAMPLES = 1_000_000
_FEWEST_FOR_RESAMPLING = 5


@dataclass(frozen=True)
class Errors:
    """How the standard errors are found."""

    kind: str = "observed"
    seed: int | None = None
    resamples: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("observed", "robust", "bootstrap"):
            raise ModelError(
                f"se must be 'observed', 'robust' or 'bootstrap', not {quote(self.kind)}."
            )
        for name, lowest, highest in (("seed", 0, 2**128), ("resamples", 20, MOST_RESAMPLES)):
            if (value := getattr(self, name)) is not None and self.kind != "bootstrap":
                raise ModelError(f"{name} is for se='bootstrap'. Ask for that, or leave it out.")
            if value is not None and not (
                isinstance(value, Integral) and lowest <= int(value) <= highest
            ):
                limits = f"{lowest} up" if name == "seed" else f"{lowest} to {highest:,}"
                raise ModelError(f"{name} must be a whole number from {limits}, not {value!r}.")


def with_errors(
    problem: Problem, solution: Solution, errors: Errors
) -> tuple[Solution, frozenset[int], tuple[str, ...]]:
    """Also the rows that can have no such errors, and notes."""
    if errors.kind == "observed":
        return solution, frozenset(), ()
    notes: tuple[str, ...] = ()
    if errors.kind == "robust":
        solution = with_robust_errors(solution, gradients(solution))
    else:
        solution, notes = _resampled(solution, errors)
    thin = _thin_effects(problem)
    if names := dict.fromkeys(
        shown(problem.table.rows[place].rhs, problem.labels) for place in sorted(thin)
    ):
        notes += (
            f"Effects that rest on fewer than {_FEWEST_FOR_RESAMPLING} researchers get no such "
            f"errors, which would be far too small: {listing(names, 5)}. Use se='observed' for them.",
        )
    return solution, thin, notes


def _thin_effects(problem: Problem) -> frozenset[int]:
    """The rows for categories of a few researchers, whose residuals the effect itself absorbs."""
    table, support = problem.table, Counter[int | None]()
    counts = [
        dict(zip(variables.covariates, data.covariate_support(), strict=True))
        for variables, data in zip(problem.variables, problem.summaries, strict=True)
    ]
    for row, index in zip(table.rows, table.free_index, strict=True):
        own = counts[row.group].get(row.rhs) if row.op == REGRESSION else None
        support[index] += _FEWEST_FOR_RESAMPLING if own is None else int(own)
    return frozenset(
        place
        for place, index in enumerate(table.free_index)
        if index is not None and support[index] < _FEWEST_FOR_RESAMPLING
    )


def _resampled(solution: Solution, errors: Errors) -> tuple[Solution, tuple[str, ...]]:
    from tqdm import trange

    wanted, seed = errors.resamples or 1000, errors.seed or 0
    rounds = trange(wanted, unit="resample", desc="Bootstrap")
    draws = bootstrap(solution, rounds, np.random.default_rng(seed))
    if len(draws) < 0.9 * wanted:
        raise ConvergenceError(
            f"Only {len(draws):,} of {wanted:,} resamples converged, too few to trust. The data "
            "are too few for a bootstrap of this model; use se='robust'."
        )
    failed = f"; {wanted - len(draws):,} more did not converge" * (len(draws) < wanted)
    return with_draws(solution, draws), (
        f"It has {counted(len(draws), 'resample')}, seed {seed}{failed}.",
    )
