"""Rank intervals and chances of the top, from seeded joint draws of everyone's Q."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats, Ints

_MOST_DRAWS = 20_000
_FEWEST_DRAWS = 400
_DRAWN_VALUES = 4_000_000  # draws times people
# The errors that co-authors share are drawn freely, and not evenly, so they need more draws.
_TIMES_WITH_SHARING = 4
_VALUES_AT_ONCE = 50_000
_N_ORDERS = 16
_LEAST_RANGE = 1e-100
_NO_CHANCE = -5.0  # in standard deviations below the top


class Conditionals(NamedTuple):
    """Some draws of all that people have in common. Given that, their Q are independent normals."""

    means: Floats  # (draws, people)
    deviations: Floats  # (draws, people)


def number_of_draws(n_people: int, has_shared_papers: bool) -> int:
    """Return fewer draws for more people, since each draw then says more about the others' Q."""
    n_values = _DRAWN_VALUES * (_TIMES_WITH_SHARING if has_shared_papers else 1)
    return int(np.clip(n_values // n_people, _FEWEST_DRAWS, _MOST_DRAWS))


def drawn_ranks(
    blocks: Iterable[Conditionals],
    n_draws: int,
    n_people: int,
    top: int,
    random: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return the ranks (people, draws), and how often each is expected in the top (people,)."""
    normals, first_normals = _even_normals(n_draws, n_people, random)
    ranks = np.empty((n_draws, n_people), dtype=np.int32)
    places = np.arange(n_people, 0, -1, dtype=np.int32)
    top_counts = np.zeros(n_people)
    start = 0
    for block in _in_small_parts(blocks):
        draws = np.arange(start, start + len(block.means))[:, None]
        rows = slice(start, start + len(draws))
        start = rows.stop
        q = block.means + block.deviations * normals.take(first_normals + draws)
        order = _order_of(q)
        ranks.ravel()[n_people * draws + order] = places  # one index is much quicker than two
        top_counts += _expected_top_counts(q, order, ranks[rows], top, block)
    return ranks.T, top_counts


def _in_small_parts(blocks: Iterable[Conditionals]) -> Iterator[Conditionals]:
    """Yield the same draws in parts that stay in the processor's cache."""
    for means, deviations in blocks:
        step = max(_VALUES_AT_ONCE // means.shape[1], 1)
        for start in range(0, len(means), step):
            yield Conditionals(means[start : start + step], deviations[start : start + step])


def _order_of(q: Floats) -> Ints:
    """Return the order of each row, as `np.argsort` would, to 13 digits of the values' range.

    Sorting whole numbers that end in each one's position takes half the time.
    """
    n_people = q.shape[1]
    n_bits = n_people.bit_length()
    scaled = q - q.min()
    scaled *= 2.0 ** (62 - n_bits) / max(scaled.max(), _LEAST_RANGE)
    keys = scaled.astype(np.int64)
    keys <<= n_bits
    keys |= np.arange(n_people)
    keys.sort(axis=1)
    keys &= 2**n_bits - 1
    return keys


def _even_normals(n_draws: int, n_people: int, random: np.random.Generator) -> tuple[Floats, Ints]:
    """Return normal numbers, and where each person's run of them starts, (people,).

    A run has each quantile once (a Latin hypercube). The ends of a rank's interval then carry hardly
    any noise from the person's own draws.
    """
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(n_draws) + 0.5) / n_draws)
    orders = random.permuted(np.tile(quantiles, (_N_ORDERS, 1)), axis=1)
    # Each person takes one of a few orders from a random place on, which is quicker than a shuffle.
    choices = random.choice(_N_ORDERS * n_draws, n_people, replace=n_people > n_draws)
    order, place = np.divmod(choices, n_draws)
    return np.tile(orders, 2).ravel(), order * 2 * n_draws + place


def _expected_top_counts(
    q: Floats, order: Ints, ranks: Ints, top: int, given: Conditionals
) -> Floats:
    """Return each person's chance of being in the top, summed over the draws, (people,).

    All arrays are (draws, people), and `order` sorts each draw of `q` from low to high. A person is
    in the top if their Q exceeds the `top`-th highest Q of the others. Given the others, that is
    a normal probability. Summing it is less noisy than counting the draws (Rao-Blackwellization).
    """
    from scipy.special import ndtr

    n_draws, n_people = q.shape
    if top == n_people:
        return np.full(n_people, float(n_draws))
    last_in_top = np.take_along_axis(q, order[:, [-top]], axis=1)
    first_outside = np.take_along_axis(q, order[:, [-top - 1]], axis=1)
    best_distances = given.means.max(axis=0) - first_outside.min()
    rivals = np.flatnonzero(best_distances > _NO_CHANCE * given.deviations.max(axis=0))
    to_beat = np.where(ranks[:, rivals] <= top, first_outside, last_in_top)
    distances = (given.means[:, rivals] - to_beat) / given.deviations[:, rivals]
    counts = np.zeros(n_people)
    counts[rivals] = ndtr(distances).sum(axis=0)
    return counts
