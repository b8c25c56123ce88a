"""The additive model of format 2, converted to the ranking's model.

The old model is of ln(citations + 1) itself. The new one gets the parameters under which that has the
same mean and variance, the same variance between people, and the same mean in each year and category.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qsem.arrays import Floats
from qsem.ranking.baselines import log_multiples_for
from qsem.ranking.effects import Effects, TermEffects, places_of
from qsem.ranking.likelihoods import Family, Logarithms, Rounded

_N_PAPERS = 1_000  # that stand for the fitted ones
_N_ROUNDS = 15
_MOST_VARIANCE_OF_COUNTS = 4  # times their mean impact; a higher one takes negative values
_LEAST_IMPACT = 0.03  # added effects can give a category less, or even less than 0
_LARGEST_RATIO = 1.0  # very few people left far larger ones possible, under the flat prior of old
_SMALL_STEP = 0.01


def converted(effects: Sequence[Effects], grid: dict[str, Any]) -> tuple[Family, dict[str, Any]]:
    """Convert the arrays of a grid whose coefficients are the mean and these effects, all additive."""
    weights = grid["weights"]
    old = weights @ grid["coefficients"]
    old_luck = weights @ grid["luck"]
    old_ratios = np.minimum(grid["ratios"] + grid.get("drift_ratios", 0.0), _LARGEST_RATIO)
    old_between = weights @ (grid["luck"] * old_ratios)
    if old_luck + old_between > _MOST_VARIANCE_OF_COUNTS * old[0]:
        return Logarithms(), grid

    family = Rounded()
    variance = old_luck + old_between
    average_impact = old[0]
    for _ in range(_N_ROUNDS):
        new, drawn = _multiplying(family, effects, old, average_impact, variance)
        family = family.suited_to(family.mean_of_q(average_impact, variance), drawn)
        mean = family.mean_of_q(average_impact, variance)
        impacts, variances = family.moments(mean, drawn, variance)
        average_impact *= old[0] / impacts.mean()
        variance *= (old_luck + old_between) / variances.mean()

    # A difference in Q shows in ln(citations + 1) only by this slope.
    higher, _ = family.moments(mean + _SMALL_STEP, drawn, variance)
    lower, _ = family.moments(mean - _SMALL_STEP, drawn, variance)
    slope = np.mean(higher - lower) / (2 * _SMALL_STEP)
    for one, places in zip(effects, places_of(effects), strict=True):
        if isinstance(one, TermEffects):
            new[places] /= slope
    new[0] = mean
    luck_factor = max(variance - old_between / slope**2, old_luck) / old_luck
    ratios = {name: grid[name] for name in ("ratios", "drift_ratios") if name in grid}
    changed: dict[str, Any] = {
        name: values / slope**2 / luck_factor for name, values in ratios.items()
    }
    changed["luck"] = grid["luck"] * luck_factor
    changed["coefficients"] = new + (grid["coefficients"] - old) / slope
    return family, grid | changed


def _multiplying(
    family: Rounded,
    effects: Sequence[Effects],
    additive: Floats,
    average_impact: float,
    variance: float,
) -> tuple[Floats, Floats]:
    """Return the coefficients with the effects of years and categories on ln m.

    Return also the ln m of some papers, whose years and categories are drawn by their shares.
    """
    random = np.random.default_rng(0)
    coefficients = additive.copy()
    drawn = np.zeros(_N_PAPERS)
    for one, places in zip(effects, places_of(effects), strict=True):
        if not isinstance(one, TermEffects):
            impacts = np.maximum(additive[0] + additive[places], _LEAST_IMPACT * additive[0])
            log_multiples = log_multiples_for(family, impacts, average_impact, variance)
            coefficients[places] = log_multiples - log_multiples @ one.shares
            evenly = random.permutation(_N_PAPERS) / _N_PAPERS
            drawn += coefficients[places][np.searchsorted(np.cumsum(one.shares)[:-1], evenly)]
    return coefficients, drawn
