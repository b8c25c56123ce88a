"""Fitting the ranking's model, by iterated weighted least squares.

Each round takes the papers for normal observations near the present estimates, and fits the weighted
mixed model to them. That gives new effects on ln m, a new luck, and new guesses of everyone's Q.
"""

from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.engine.regression import shrinkage
from qsem.ranking.effects import Pooling
from qsem.ranking.evidence import AdjustedPapers, Observed, Parameters
from qsem.ranking.grid import PRIOR_LUCK, Marginal, Node
from qsem.ranking.likelihoods import Family, Guesses
from qsem.ranking.sharing import Discounts

_FIRST_VARIANCE = 0.2  # of Q and of the pooled effects, in units of luck
_LARGEST_LUCK = 25.0  # which one much-cited paper among uncited ones would drive on without end
_MOST_ROUNDS = 60
_LONGEST_STEP = 3.0
_SHORTEST_STEP = 0.01
_LEAST_GAIN_OF_A_ROUND = 0.05  # in the log density; the next round climbs on


class Estimate(NamedTuple):
    """The last round: its observations, their weighted model, and the posterior of that."""

    observed: Observed
    discounts: Discounts
    marginal: Marginal
    mode: Node
    nodes: list[Node]
    log_weights: Floats

    def variances_at(self, ratio: float) -> Floats:
        """Return the likeliest variances of the pooled effects, if Q has this one."""
        ratios = [node.ratio for node in self.nodes]
        by_component = np.transpose([node.variances for node in self.nodes])
        return np.array([np.interp(ratio, ratios, variances) for variances in by_component])


def estimate(papers: AdjustedPapers, family: Family) -> Estimate:
    """Repeat the rounds until the estimates stay."""
    counted = papers.counted
    pooling = Pooling.of(papers.adjustments.effects, counted)
    discounts = Discounts()
    if counted.teams is not None:
        discounts = counted.teams.sharing(papers.shares).discounts

    parameters = _start(papers, family, len(pooling.basis))
    variances = np.full(pooling.n_pooled, _FIRST_VARIANCE)
    departures = np.zeros(counted.n_researchers)  # of everyone's Q from its mean
    variances_of_q: Floats = np.zeros(counted.n_researchers)
    luck_step = 0.0
    luck_pace = 1.0
    for _ in range(_MOST_ROUNDS):
        guesses = Guesses(parameters.coefficients[0] + departures, variances_of_q)
        observed = papers.observer(parameters)(guesses.take(counted.owners))
        careers = observed.summaries()
        marginal = Marginal(careers, observed.luck_count, pooling, discounts)
        mode = marginal.mode(parameters.ratio, variances, least_gain=_LEAST_GAIN_OF_A_ROUND)
        variances = mode.variances

        coefficients = marginal.coefficients(mode)
        shares, variances_of_q = shrinkage(careers.weights, mode.ratio)
        steps_of_q = shares * (careers.means - careers.regressors @ coefficients) - departures
        steps = coefficients - parameters.coefficients
        # An effect that runs off, as that of papers which are all uncited, soon has no weight.
        paper_steps = papers.effects(steps) * np.sqrt(observed.weights)
        # Where few papers are cited, the steps in luck go too far, and would swing for ever.
        new_luck_step = np.log(min(mode.luck, _LARGEST_LUCK) / parameters.luck)
        if new_luck_step * luck_step < -(luck_step**2) / 2:
            luck_pace /= 2
        luck_step = new_luck_step
        length = max(np.abs(one).max() for one in (steps[0], paper_steps, steps_of_q, luck_step))
        if length < _SHORTEST_STEP:
            break

        pace = min(_LONGEST_STEP / length, 1)
        departures += pace * steps_of_q
        coefficients = parameters.coefficients + pace * steps
        luck = parameters.luck * np.exp(pace * luck_pace * luck_step)
        parameters = Parameters(parameters.family, coefficients, luck, mode.ratio)
        family = family.suited_to(coefficients[0], papers.log_multiples(parameters))
        parameters = parameters._replace(family=family)

    mode = marginal.mode(mode.ratio, variances)
    return Estimate(observed, discounts, marginal, mode, *marginal.nodes(mode))


def _start(papers: AdjustedPapers, family: Family, n_coefficients: int) -> Parameters:
    """Start from papers that are all alike, and that have the right mean impact."""
    mean_impact = papers.counted.impact.mean()
    coefficients = np.zeros(n_coefficients)
    for _ in range(2):  # the mean and the family's offset depend on each other
        coefficients[0] = family.mean_of_q(mean_impact, PRIOR_LUCK * (1 + _FIRST_VARIANCE))
        family = family.suited_to(coefficients[0], 0.0)
    return Parameters(family, coefficients, PRIOR_LUCK, _FIRST_VARIANCE)
