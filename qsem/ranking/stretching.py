"""Putting researchers on one scale, although few citations are usual for the papers of some.

A change in the logarithm of a rate r of citations changes ln(r + 1) only r / (r + 1) times as much.
So where few citations are usual, as for recent papers and in some fields, people seem more alike than
they are, and are seldom at either end of a ranking. Subtracting what is usual does not undo that.

Each researcher's departure from the typical Q is therefore stretched. Someone who has so many times
the usual rate gets the Q that this multiple would give on the population's average paper. Below the
usual, that would make much of a few uncited papers, so there the stretch stays what it is at the usual.
"""

from dataclasses import replace

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.model.terms import Term
from qsem.ranking.baselines import offsets
from qsem.ranking.career_summaries import CareerSummaries
from qsem.ranking.grid import Grid

# Where hardly any paper is cited, a greater stretch would only enlarge the luck of the few that are.
_LEAST_USUAL_RATE = 1 / 3
_LEAST_DEPARTURE = 1e-5  # at which the stretch is as good as that at 0


def has_a_floor(dataset: Dataset) -> bool:
    """Return whether no impact is negative. Otherwise it is not ln(count + 1), and not compressed."""
    return dataset.chunks.total(_count_negative) == 0


def stretches_of(
    terms: tuple[Term, ...], grid: Grid, summaries: CareerSummaries, careers: Careers
) -> Floats:
    """Return the factor by which each researcher's departure is stretched, (researchers,)."""
    coefficients = grid.weights @ grid.coefficients
    typical = coefficients[0]
    slopes = coefficients[summaries.predictors.shape[1] :]
    usual = typical + summaries.covariates @ slopes
    departures = summaries.means - usual
    if summaries.drift is not None:
        departures += summaries.drift.estimates @ np.append(1.0, -slopes)
    departures = np.maximum(departures, _LEAST_DEPARTURE)

    subtracted = offsets(terms, careers)
    if subtracted is not None:
        has_count = careers.papers["impact"].notna().to_numpy()
        n_counts = np.bincount(careers.owners, has_count, len(usual))
        usual += np.bincount(careers.owners, subtracted * has_count, len(usual)) / n_counts.clip(1)

    usual_rates = np.maximum(np.expm1(usual), _LEAST_USUAL_RATE)
    typical_rate = max(np.expm1(typical), _LEAST_USUAL_RATE)
    gains = (1 + usual_rates) * np.expm1(departures) / usual_rates  # as multiples of the usual rate
    return np.log1p(gains * typical_rate / (1 + typical_rate)) / departures


def stretched(summaries: CareerSummaries, stretches: Floats, typical: float) -> CareerSummaries:
    """Return the summaries with their departures from the `typical` Q stretched.

    Their weights stay, because luck shrinks about as much as the differences between people do.
    """
    drift = summaries.drift
    if drift is not None:
        drift = drift._replace(estimates=drift.estimates * stretches[:, None])
    return replace(
        summaries,
        means=typical + stretches * (summaries.means - typical),
        covariates=summaries.covariates * stretches[:, None],
        drift=drift,
        stretches=stretches,
    )


def _count_negative(careers: Careers) -> int:
    return int((careers.papers["impact"] < 0).sum())
