"""Partial pooling: the normal priors of the effects of years and categories.

The coefficients are `basis @ parts`. A part has a flat prior, or belongs to a component. The parts
of one component are independent and normal, with a variance that is estimated.
"""

from dataclasses import dataclass, replace

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.model.encodings import Categories, YearPools, items_of
from qsem.model.terms import Term
from qsem.model.years import recency

FLAT = -1  # the component of a part that has a flat prior
UNIT = -2  # the component of a part whose variance is that of luck

_YEARS_IN_A_STEP = 10  # that a trend or a random walk takes for one unit


@dataclass(frozen=True)
class Pooling:
    """The priors of all coefficients."""

    basis: Floats  # (coefficients, parts)
    components: Ints  # (parts,) FLAT, UNIT, or a place in `titles`
    titles: tuple[str, ...]  # of each component's term

    def precisions(self, variances: Floats) -> Floats:
        """Return each part's prior precision, for these variances of the components."""
        return np.append(1 / variances, [1.0, 0.0])[self.components]

    def scaled(self, scales: Floats) -> "Pooling":
        """Return priors under which each coefficient's deviation is so many times as large."""
        return replace(self, basis=self.basis * scales[:, None])


def pooling_of(first_components: list[int], terms: tuple[Term, ...]) -> Pooling:
    """Return the priors of some first coefficients, such as the mean of Q, and then of the terms."""
    from scipy.linalg import block_diag

    blocks = [np.eye(len(first_components))]
    components = list(first_components)
    titles: list[str] = []
    for term in terms:
        if not term.is_pooled:
            blocks.append(np.eye(len(term.all_effects)))
            components += [FLAT] * len(term.all_effects)
            continue
        (column,) = term.categorical_columns
        estimated, fixed = _year_bases(column) if isinstance(column, YearPools) else _bases(column)
        blocks.append(np.hstack([*estimated, fixed]))
        for basis in estimated:
            components += [len(titles)] * basis.shape[1]
            titles.append(term.title)
        components += [UNIT] * fixed.shape[1]
    return Pooling(block_diag(*blocks), np.array(components, dtype=np.intp), tuple(titles))


def _bases(column: Categories) -> tuple[list[Floats], Floats]:
    """Give each category a part. A list such as "Chemistry; Physics" also shares those of its items."""
    levels = column.levels[1:]
    bases: list[Floats] = [np.eye(len(levels))]
    items_of_level = [items_of(level) for level in levels]
    items = sorted(set().union(*items_of_level))
    has_lists = any(len(level_items) > 1 for level_items in items_of_level)
    if has_lists and len(items) <= 2 * len(levels):
        has_item = np.array([[item in level for item in items] for level in items_of_level])
        bases.append(has_item / has_item.sum(axis=1, keepdims=True))
    return bases, np.zeros((len(levels), 0))


def _year_bases(pools: YearPools) -> tuple[list[Floats], Floats]:
    """Let the years follow a trend, a drop for recent papers, and a random walk.

    Unlike categories, neighbouring years are alike, so even a year with few papers is well known.
    Return the bases of those components, and that of the papers without a year.
    """
    years = np.array([year for year in pools.first_years if year is not None], dtype=float)
    steps = np.diff(years) / _YEARS_IN_A_STEP
    trend = years[:, None] / _YEARS_IN_A_STEP
    recent = recency(years, years[-1])[:, None]
    walk = np.tri(len(years), len(steps), -1) * np.sqrt(steps)

    bases = []
    for shape in (np.hstack([trend, recent]), walk):
        # The last level is for undated papers, which are like an average year.
        all_levels = np.vstack([shape, shape.mean(axis=0)])
        bases.append(all_levels[1:] - all_levels[0])
    undated = np.zeros((len(years), 1))
    undated[-1] = 1.0
    return bases, undated
