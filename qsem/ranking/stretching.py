"""Putting researchers on one scale, although few citations are usual for the papers of some.

A change in the logarithm of a rate r of citations changes ln(r + 1) only r / (r + 1) times as much.
So where few citations are usual, as for recent papers and in some fields, people seem more alike than
they are, and are seldom at either end of a ranking. Subtracting what is usual does not undo that.

Each researcher's departure from the typical Q is therefore stretched. Someone who has so many times
the usual rate gets the Q that this multiple would give on the population's average paper. Below the
usual, that would make much of a few uncited papers, so there the stretch stays what it is at the usual.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.ranking.career_summaries import CareerSummaries

# Where hardly any paper is cited, a greater stretch would only enlarge the luck of the few that are.
_LEAST_USUAL_RATE = 1 / 3
_LEAST_DEPARTURE = 1e-5  # at which the stretch is as good as that at 0


def has_a_floor(dataset: Dataset) -> bool:
    """Return whether no impact is negative. Otherwise it is not ln(count + 1), and not compressed."""
    return dataset.chunks.total(_count_negative) == 0


class Stretch(NamedTuple):
    """How each researcher's summaries change. The arrays are (researchers,)."""

    typical: float  # the mean of Q
    factors: Floats  # of the departures from it
    shares_of_weight: Floats

    def applied(self, summaries: CareerSummaries) -> CareerSummaries:
        """Return the stretched summaries."""
        drift = summaries.drift
        if drift is not None:
            drift = drift._replace(estimates=drift.estimates * self.factors[:, None])
        return replace(
            summaries,
            weights=summaries.weights * self.shares_of_weight,
            means=self.typical + self.factors * (summaries.means - self.typical),
            covariates=summaries.covariates * self.factors[:, None],
            drift=drift,
            stretches=self.factors,
        )


def stretch_of(summaries: CareerSummaries, coefficients: Floats, usual: Floats) -> Stretch:
    """Return the stretch for researchers whose papers have this `usual` impact, (researchers,)."""
    typical = float(coefficients[0])
    slopes = coefficients[summaries.predictors.shape[1] :]
    departures = summaries.means - typical - summaries.covariates @ slopes
    if summaries.drift is not None:
        departures += summaries.drift.estimates @ np.append(1.0, -slopes)
    departures = np.maximum(departures, _LEAST_DEPARTURE)

    usual_rates = np.maximum(np.expm1(usual), _LEAST_USUAL_RATE)
    typical_rate = max(np.expm1(typical), _LEAST_USUAL_RATE)
    gains = (1 + usual_rates) * np.expm1(departures) / usual_rates  # as multiples of the usual rate
    factors = np.log1p(gains * typical_rate / (1 + typical_rate)) / departures

    # Luck shrinks about as much as differences do, so weights stay unless hardly any paper is cited.
    least_rate = np.clip(np.expm1(typical), _LEAST_DEPARTURE, _LEAST_USUAL_RATE)
    return Stretch(typical, factors, np.clip(np.expm1(usual) / least_rate, 0, 1))


def _count_negative(careers: Careers) -> int:
    return int((careers.papers["impact"] < 0).sum())
