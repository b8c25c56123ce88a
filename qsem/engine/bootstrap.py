"""Estimates on researchers who are drawn again with replacement, within their groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from qsem.arrays import Floats
from qsem.engine.likelihood import Group, Likelihood
from qsem.engine.optimizer import WITHIN_NOISE, NotConvergedError, maximise, moved_inside
from qsem.engine.patterns import patterns_of
from qsem.engine.solution import Solution, undetermined_originals
from qsem.engine.start import start_values
from qsem.engine.summaries import Summaries


def bootstrap(
    solution: Solution,
    summaries: Sequence[Summaries],
    rounds: Iterable[object],
    random: np.random.Generator,
) -> Floats:
    """Return the estimates of the resamples that converged, as (resamples, parameters).

    `summaries` has all researchers of each group. What a resample says nothing about is NaN.
    """
    scaled = solution.scaled
    start = moved_inside(solution.maximum, start_values(scaled, solution.cone))
    draws = []
    for _ in rounds:
        groups = []
        for group, units, members in zip(scaled.groups, scaled.units, summaries, strict=True):
            drawn = random.integers(0, members.n_researchers, members.n_researchers)
            patterns = patterns_of(members.resampled(drawn))
            groups.append(Group(group.ram, units.standardize(patterns)))
        try:
            maximum = maximise(
                Likelihood(groups), solution.cone, start, groups=groups, close_enough=WITHIN_NOISE
            )
        except NotConvergedError:
            continue
        estimates = scaled.original_parameters(maximum.point.parameters)
        estimates[undetermined_originals(maximum.derivatives.expected, scaled.basis)] = np.nan
        draws.append(estimates)
    return np.array(draws).reshape(len(draws), len(start))


def with_draws(solution: Solution, draws: Floats) -> Solution:
    """Replace the solution's covariance by that of these draws."""
    counts = (~np.isnan(draws)).sum(axis=0)
    means = np.nansum(draws, axis=0) / np.maximum(counts, 1)
    freedom = np.where(counts > 1, counts - 1, np.nan)
    root = (np.nan_to_num(draws - means) / np.sqrt(freedom)).T
    return replace(solution, covariance_root=root, draws=draws)
