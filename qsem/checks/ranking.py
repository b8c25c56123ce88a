"""Checks of the model that ranks, on the papers of those who are ranked.

With many papers even a slight departure is no chance. So it is a reservation only if it is also large
enough to matter. With few papers a check finds nothing, and that is no evidence for the model.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats
from qsem.engine.regression import shrinkage
from qsem.ranking.forecast import ForecastModel
from qsem.ranking.model.families import Rounded
from qsem.ranking.model.observations import Observed
from qsem.results.tables import Z_95

_YEARS_LATER = 10
_LITTLE_CHANGE = 0.15  # as a share of the differences between people
_SURE_OF_DRIFT = 0.5  # as the standard deviation of its logarithm; without any it is near 1

_FEWEST_PEOPLE = 30
_LARGE_DEPARTURE = 0.05  # of a share from what is expected
_NO_CHANCE = 2.5  # standard errors
_LARGE_MOVE = 0.08  # of the mean rank, as a share of the list


class Status(Enum):
    """What a check comes to, with its word in the report."""

    RESERVATION = "Reservation"
    OPEN = "Open"
    FINE = "Fine"


class Remark(NamedTuple):
    """What a check found, and what follows from it for a decision."""

    status: Status
    found: str
    follows: str


def change_over_time(model: ForecastModel) -> Remark:
    """Say how much of the differences between people passes, by the forecast's own posterior."""
    grid = model.grid
    passing = grid.drift_ratios * (1 - grid.persistences**_YEARS_LATER)
    share, deviation = _mean_and_deviation(
        passing / (grid.drift_ratios + grid.ratios), grid.weights
    )
    _, log_deviation = _mean_and_deviation(np.log(passing), grid.weights)
    if share + 3 * deviation < _LITTLE_CHANGE and not model.is_drift_assumed:
        follows = "So the record and the forecast say about the same."
        return Remark(Status.FINE, "These careers change little over the years.", follows)
    if log_deviation < _SURE_OF_DRIFT and not model.is_drift_assumed:
        return Remark(
            Status.RESERVATION,
            f"Careers change: about {share:.0%} of the differences between people are gone "
            f"{_YEARS_LATER} years later.",
            "So the record describes the past, and the forecast separates people less.",
        )
    return Remark(
        Status.OPEN,
        "These careers are too few or too short to tell how much they change.",
        "Real careers do, so the record describes the past, and the forecast allows for change.",
    )


def agreement_of_years(observed: Observed) -> Remark:
    """Say whether the scores from odd and from even years differ as much as their ranges allow."""
    papers = observed.papers.counted
    remainders = papers.years % 2
    odd_means, odd_weights = _means_of(observed, remainders == 1)
    even_means, even_weights = _means_of(observed, remainders == 0)
    has_both = (odd_weights >= 1) & (even_weights >= 1)
    n_people = int(has_both.sum())
    if n_people < _FEWEST_PEOPLE:
        found = "There are too few people or years to test the ranges."
        return Remark(Status.OPEN, found, "They are taken on trust.")

    variances = observed.parameters.luck * (1 / odd_weights[has_both] + 1 / even_weights[has_both])
    differences = (odd_means - even_means)[has_both]
    share = float(np.mean(np.abs(differences) <= Z_95 * np.sqrt(variances)))
    found = (
        f"Scores from odd and from even years agree for {share:.0%} of the people, where the model "
        "expects 95%."
    )
    if share < 0.95 and _departs(share, 0.95, n_people):
        follows = "So the record's ranges are somewhat too narrow. Treat close calls as open."
        return Remark(Status.RESERVATION, found, follows)
    return Remark(Status.FINE, found, "So the ranges are about right.")


def uncited_papers(observed: Observed) -> Remark | None:
    """Compare the share of uncited papers with what the model expects of these authors' papers."""
    from scipy.special import ndtr

    parameters = observed.parameters
    if not isinstance(parameters.family, Rounded):
        return None
    half_a_citation = parameters.family.converted(
        np.log1p(0.5), observed.papers.log_multiples(parameters)
    )
    deviations = np.sqrt(parameters.luck * (1 + observed.guesses.paper_variances))
    expected = float(ndtr((half_a_citation - observed.guesses.paper_means) / deviations).mean())
    impact = observed.papers.counted.impact
    share = float(np.mean(impact < np.log1p(0.5)))
    found = f"Of the papers, {share:.0%} are uncited, where the model expects {expected:.0%}."
    if _departs(share, expected, len(impact)):
        follows = "Be careful with people whose papers are mostly new or uncited."
        return Remark(Status.RESERVATION, found, follows)
    if abs(share - expected) > _LARGE_DEPARTURE:
        return Remark(Status.OPEN, found, "Among so few papers, that may be chance.")
    return Remark(Status.FINE, found, "So it allows for them.")


def weight_of_best_papers(observed: Observed) -> Remark | None:
    """Say how far the ranks move if everyone loses their best paper."""
    papers = observed.papers.counted
    if papers.n_researchers < 2:
        return None
    is_best = np.zeros(len(papers.rows), dtype=bool)
    is_best[pd.Series(observed.normal.values).groupby(papers.owners).idxmax()] = True
    ranks = _ranks(observed, np.ones_like(is_best))
    other_ranks = _ranks(observed, ~is_best)
    move = float(np.abs(other_ranks - ranks).mean())
    found = f"Without everyone's best paper, ranks move by {move:,.1f} places on average."
    if move > max(_LARGE_MOVE * papers.n_researchers, 1):
        follows = "So the order rests much on single papers. Look at those papers."
        return Remark(Status.RESERVATION, found, follows)
    if other_ranks[ranks.argmax()] < other_ranks.max():
        follows = "Someone else is then first, so the first place rests on single papers."
        return Remark(Status.RESERVATION, found, follows)
    return Remark(Status.FINE, found, "So the order does not rest on single papers.")


def _mean_and_deviation(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = float(weights @ values)
    return mean, float(np.sqrt(weights @ (values - mean) ** 2))


def _departs(share: float, expected: float, n: int) -> bool:
    """Return whether a share of n is too far from the expected one for chance, and matters."""
    error = np.sqrt(expected * (1 - expected) / n)
    return bool(abs(share - expected) > max(_LARGE_DEPARTURE, _NO_CHANCE * error))


def _means_of(observed: Observed, is_taken: Flags) -> tuple[Floats, Floats]:
    """Return each person's mean of some of their papers, and the weight of that mean."""
    rows = observed.adjusted_rows.only(is_taken)
    return rows.outcome_means[:, 0], rows.counts


def _ranks(observed: Observed, is_taken: Flags) -> Floats:
    """Return the ranks that some of the papers give, at the parameters' means."""
    means, weights = _means_of(observed, is_taken)
    shares, _ = shrinkage(weights, observed.parameters.ratio)
    typical = observed.parameters.coefficients[0]
    # Whatever everyone loses alike would move the typical score too.
    typical += np.average(
        means - observed.adjusted_rows.outcome_means[:, 0], weights=shares + 1e-12
    )
    return pd.Series(shares * (means - typical)).round(10).rank().to_numpy()
