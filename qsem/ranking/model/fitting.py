"""Fitting the ranking's model, by iterated weighted least squares.

Each round takes the papers for normal observations near the present estimates, and fits the weighted
mixed model to them. That gives new effects on ln m, a new luck, and new guesses of everyone's Q.

The last round gives the posterior of the parameters, on a grid over the spread sqrt(Var(Q) / luck).
Every standard deviation has a half-normal prior, with that of luck as its scale. Given the spread and
the variances of the pooled effects, the coefficients and luck are integrated out exactly. Those
variances are set to their posterior mode given the spread, since what is not due to people may be due
to their fields.

Drift and units bring further variances. Each value of those is one of the `Conditions` under which the
same weighted model is solved, and `hermite_mixture` integrates over them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.engine.quadrature import hermite_nodes, normal_approximation
from qsem.engine.regression import Regression, shrinkage
from qsem.engine.within.evidence import Evidence
from qsem.ranking.model.effects import FLAT, NO_EFFECTS, Pooling
from qsem.ranking.model.families import Family, Guesses
from qsem.ranking.model.observations import AdjustedPapers, LuckCount, Observed, Parameters
from qsem.ranking.model.papers import Discounts

PRIOR_LUCK = 2.0  # real careers have shown 1.7 to 3.9

_FEWEST_NODES = 5
_MOST_NODES = 24
_NODES_A_LOG_UNIT = 8  # further nodes, for each factor of e between the lowest and highest spread
_LARGEST_SPREAD = 100.0
_NEGLIGIBLE_DROP = 12.0  # in the log density
_NO_VARIANCE = 1e-14
_LEAST_VARIANCE = 1e-7  # in units of luck
_MOST_STEPS = 50
_LEAST_GAIN = 1e-3  # in the log density

# With so small a deviation of its logarithm, a variance adds under 0.5% to the error of any score.
_AS_GOOD_AS_KNOWN = 0.05

_FIRST_VARIANCE = 0.2  # of Q and of the pooled effects, in units of luck
_LARGEST_LUCK = 25.0  # which one much-cited paper among uncited ones would drive on without end
_MOST_ROUNDS = 60
_LONGEST_ROUND = 3.0
_SHORTEST_ROUND = 0.01
_LEAST_GAIN_OF_A_ROUND = 0.05  # in the log density; the next round climbs on


class DriftParameters(NamedTuple):
    """The parameters of drift, in the order in which a `Weighing` takes them."""

    ratio: float  # its variance / luck
    persistence: float
    correlation: float  # the `correlation` of a `Weighing`, in the fitted careers


NO_DRIFT = DriftParameters(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Grid:
    """At each node the coefficients, the mean of Q and then the effects, have a t distribution."""

    weights: Floats  # (nodes,)
    ratios: Floats  # (nodes,) Var(Q) / luck
    luck: Floats  # (nodes,)
    coefficients: Floats  # (nodes, p)
    roots: Floats  # (nodes, rows, p) their covariance is luck * root.T @ root
    freedom: float

    @property
    def mean_coefficients(self) -> Floats:
        """The posterior mean of the coefficients, (p,)."""
        return self.weights @ self.coefficients

    @property
    def drifts(self) -> list[DriftParameters]:
        """The drift of each node. Only a forecast's grid has any."""
        return [NO_DRIFT] * len(self.weights)


class Conditions(NamedTuple):
    """What a weighted model takes as known, besides its evidence."""

    luck_count: LuckCount
    discounts: Discounts = Discounts()
    pooling: Pooling = NO_EFFECTS
    constant_nodes: Sequence["GridNode"] = ()  # of a constant Q, once that has been fitted
    drift: DriftParameters = NO_DRIFT
    ratio_within_units: float = 0.0
    log_factor: float = 0.0  # of the density, which those two bring

    def variances_at(self, ratio: float) -> Floats:
        """Return the likeliest variances of the pooled effects, if the lasting Q has this one."""
        # To a constant Q, the mean drift of a career looks like a part of Q.
        ratio += self.drift.ratio * self.drift.correlation
        ratios = [node.ratio for node in self.constant_nodes]
        by_component = np.transpose([node.variances for node in self.constant_nodes])
        return np.array([np.interp(ratio, ratios, variances) for variances in by_component])


class GridNode(NamedTuple):
    """The posterior of the parts, given the ratio, the components' variances and the conditions."""

    conditions: Conditions
    ratio: float
    variances: Floats  # of the pooled components, in units of luck
    # The log-likelihood plus the log prior. Once placed, it includes the node's width too.
    log_density: float
    luck: float
    freedom: float
    parts: Floats
    root: Floats

    @property
    def coefficients(self) -> Floats:
        """The posterior mean of the coefficients."""
        return self.conditions.pooling.basis @ self.parts

    def scaled(self, log_factor: float) -> "GridNode":
        """Return the node with its density multiplied by a factor."""
        return self._replace(log_density=self.log_density + log_factor)


class WeightedModel:
    """The density of the ratio and the variances, with all other parameters integrated out."""

    def __init__(self, careers: Evidence, conditions: Conditions) -> None:
        count, discounts, pooling, *_ = conditions
        self._conditions = conditions
        self._pooling = pooling
        self._weights = careers.weights
        self._discount = discounts.between
        # To let data count less, their squares and their number are multiplied alike.
        self._means = careers.means * np.sqrt(discounts.between)
        scatter = careers.scatter * discounts.within
        effects_basis = pooling.basis[1:]
        self._within_squares = scatter[0, 0] + count.inflation * count.n_prior_papers * PRIOR_LUCK
        self._within_products = scatter[0, 1:] @ effects_basis
        self._regression = Regression(
            careers.weights,
            careers.regressors @ (pooling.basis * np.sqrt(discounts.between)),
            effects_basis.T @ scatter[1:, 1:] @ effects_basis,
            pooling.precisions(np.ones(pooling.n_pooled)),
        )

        n_means = np.minimum(careers.weights, 1).sum()
        n_papers = discounts.between * n_means + discounts.within * (count.n_papers - n_means)
        n_flat = np.count_nonzero(pooling.components[self._regression.estimable] == FLAT)
        n_free = max(float(n_papers - n_flat), 1.0)
        self._freedom = n_free + count.n_prior_papers
        self._n_squares = self._freedom * count.inflation

    def at(self, ratio: float, variances: Floats) -> GridNode:
        """Return the posterior of the parts, and the density of this ratio and these variances."""
        precisions = self._pooling.precisions(variances)
        regression = self._regression.at(ratio, precisions)
        projection = regression.projection(self._means, self._within_products)
        squares = regression.weights @ self._means**2 + self._within_squares
        residual = max(squares - projection @ projection, _NO_VARIANCE)
        deviance = self._discount * np.log1p(self._weights * ratio).sum()
        deviance -= 2 * np.log(np.diag(regression.root)[self._regression.estimable]).sum()
        deviance -= np.log(precisions[precisions > 0]).sum()
        deviance += self._n_squares * np.log(residual)
        return GridNode(
            conditions=self._conditions,
            ratio=ratio,
            variances=variances,
            log_density=log_prior(variances) - deviance / 2 + self._conditions.log_factor,
            freedom=self._freedom,
            luck=residual / self._n_squares,
            parts=regression.root.T @ projection,
            root=regression.root,
        )

    def mode(
        self,
        ratio: float,
        variances: Floats,
        keeps_ratio: bool = False,
        least_gain: float = _LEAST_GAIN,
    ) -> GridNode:
        """Climb from here to the mode of the logarithms of the spreads, which is never at 0.

        At the mode, each variance is the sum of its estimates' squares over the number of them that
        the data determine, both with a term from the prior. That is repeated (MacKay's update).
        """
        node = self.at(ratio, variances)
        for _ in range(_MOST_STEPS):
            q_terms = (node.ratio, 1.0) if keeps_ratio else self._squares_of_q(node)
            squares, n_determined = np.column_stack([q_terms, self._squares_of_parts(node)])
            old = np.append(node.ratio, node.variances)
            new = np.maximum((squares + old) / (n_determined + old), _LEAST_VARIANCE)
            if keeps_ratio:
                new[0] = ratio
            if (n_determined + 1) @ np.log(new / old) ** 2 / 4 < least_gain:
                break
            node = self.at(float(new[0]), new[1:])
        return node

    def nodes(self, mode: GridNode) -> list[GridNode]:
        """Place Gauss-Legendre nodes over the range of spreads where the density is not negligible."""
        # The spread is unit * t / (1 - t). In t the density is near enough a polynomial.
        unit = float(np.median(self._weights[self._weights > 0])) ** -0.5
        low, high = (self._end(mode, unit, limit) for limit in (0.0, _LARGEST_SPREAD))
        width = np.log(high / low) if low > 0 else np.inf
        n_nodes = int(min(_FEWEST_NODES + _NODES_A_LOG_UNIT * width, _MOST_NODES))
        points, widths = np.polynomial.legendre.leggauss(n_nodes)
        first, last = low / (low + unit), high / (high + unit)
        places = first + (last - first) * (points + 1) / 2
        ratios = (unit * places / (1 - places)) ** 2

        # Each node starts from the variances of its neighbour on the side of the mode.
        nodes = [mode] * n_nodes
        middle = int(np.searchsorted(ratios, mode.ratio))
        for side in (range(middle, n_nodes), reversed(range(middle))):
            node = mode
            for place in side:
                node = nodes[place] = self._mode_at(ratios[place], node)

        log_widths = np.log(widths * (last - first) * unit / (1 - places) ** 2)
        log_priors = -ratios / 2
        return list(map(GridNode.scaled, nodes, log_widths + log_priors))

    def _mode_at(self, ratio: float, neighbour: GridNode) -> GridNode:
        return self.mode(ratio, neighbour.variances, keeps_ratio=True, least_gain=10 * _LEAST_GAIN)

    def _end(self, mode: GridNode, unit: float, limit: float) -> float:
        """Return the spread, from the mode toward the limit, past which the density is negligible."""

        def log_density(node: GridNode) -> float:
            return node.log_density - node.ratio / 2 + 2 * np.log1p(np.sqrt(node.ratio) / unit)

        shares = self._regression.weights_at(mode.ratio) * mode.ratio
        spread = np.sqrt(mode.ratio)
        step = 4 * spread / np.sqrt(2 * self._discount * shares @ shares + 2)  # four deviations
        highest = log_density(mode)
        node, depth = mode, 0.0
        while spread != limit:
            farther = spread + np.clip(limit - spread, -step, step)
            farther = limit if abs(limit - spread) <= step else farther
            node = self._mode_at(max(farther**2, _NO_VARIANCE), node)
            highest = max(highest, log_density(node))
            # For a normal density, the root of the drop grows in a straight line.
            farther_depth = np.sqrt((highest - log_density(node)) / _NEGLIGIBLE_DROP)
            if farther_depth >= 1:
                return spread + (farther - spread) * (1 - depth) / (farther_depth - depth)
            spread, depth = farther, farther_depth
        return limit

    def _squares_of_q(self, node: GridNode) -> tuple[float, float]:
        """Return the squares of the estimates of Q around its mean, and how many are determined."""
        weights = self._regression.weights_at(node.ratio)
        regressors = self._regression.regressors
        estimates = node.ratio * weights * (self._means - regressors @ node.parts)
        weighted = regressors * weights[:, None]
        leverage = np.sum(node.root @ (weighted.T @ weighted) * node.root)
        n_determined = node.ratio * (self._discount * weights.sum() - leverage)
        return estimates @ estimates / node.luck, n_determined

    def _squares_of_parts(self, node: GridNode) -> Floats:
        """Return the same for each pooled component, (2, components)."""
        is_pooled = self._pooling.components >= 0
        components = self._pooling.components[is_pooled]
        left = np.einsum("ij,ij->j", node.root, node.root)[is_pooled] / node.variances[components]
        terms = (node.parts[is_pooled] ** 2 / node.luck, 1 - left)
        return np.array([np.bincount(components, term, len(node.variances)) for term in terms])


class Level(ABC):
    """What lies between people, whatever the evidence of their careers has come from.

    Its methods take the logarithm (1,) of the variance of people's own Q, in units of luck.
    """

    n_points: int  # of the quadrature over that logarithm

    @abstractmethod
    def mode_at(self, log_ratio: Floats) -> GridNode:
        """Return the node at the mode of any further variance."""

    def nodes_at(self, log_ratio: Floats) -> list[GridNode]:
        """Return the nodes that integrate over any further variance."""
        return [self.mode_at(log_ratio)]

    def nodes(self, start: Floats) -> list[GridNode]:
        """Return the nodes that integrate over this variance too, whose mode is sought from here."""
        mode, covariance = normal_approximation(lambda one: self.mode_at(one).log_density, start)
        return hermite_mixture(self.nodes_at, mode, covariance, self.n_points)


def hermite_mixture(
    nodes_at: Callable[[Floats], list[GridNode]], mode: Floats, covariance: Floats, n_points: int
) -> list[GridNode]:
    """Integrate over further parameters: return the nodes at all their Gauss-Hermite places."""
    if np.diag(covariance).max() < _AS_GOOD_AS_KNOWN**2:
        n_points = 1
    nodes = []
    for place, log_width in zip(*hermite_nodes(mode, covariance, n_points), strict=True):
        nodes += [node.scaled(log_width) for node in nodes_at(place)]
    return nodes


def grid_of(nodes: Sequence[GridNode], least_weight: float = 0.0) -> tuple[Grid, list[GridNode]]:
    """Return the grid of the nodes that have the least weight or more, and those nodes."""
    log_densities = np.array([node.log_density for node in nodes])
    weights = np.exp(log_densities - log_densities.max())
    is_kept = weights >= least_weight * weights.sum()
    kept = list(compress(nodes, is_kept))
    grid = Grid(
        weights=weights[is_kept] / weights[is_kept].sum(),
        ratios=np.array([node.ratio for node in kept]),
        luck=np.array([node.luck for node in kept]),
        coefficients=np.array([node.coefficients for node in kept]),
        roots=np.array([node.root @ node.conditions.pooling.basis.T for node in kept]),
        freedom=nodes[-1].freedom,
    )
    return grid, kept


def log_prior(variances: Floats | float) -> float:
    """Return the log prior of the logarithms of the spreads that have these variances."""
    return float(np.sum(np.log(variances) - variances) / 2)


class LastRound(NamedTuple):
    """The observations of a fit's last round, and its conditions with the nodes that it found."""

    observed: Observed
    conditions: Conditions


def estimate(papers: AdjustedPapers, family: Family) -> LastRound:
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
        guesses = Guesses(parameters.coefficients[0] + departures, variances_of_q, counted.owners)
        observed = papers.observer(parameters)(guesses)
        careers = observed.rows.evidence()
        conditions = Conditions(observed.luck_count, discounts, pooling)
        weighted = WeightedModel(careers, conditions)
        mode = weighted.mode(parameters.ratio, variances, least_gain=_LEAST_GAIN_OF_A_ROUND)
        variances = mode.variances

        coefficients = mode.coefficients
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
        if length < _SHORTEST_ROUND:
            break

        pace = min(_LONGEST_ROUND / length, 1)
        departures += pace * steps_of_q
        coefficients = parameters.coefficients + pace * steps
        luck = parameters.luck * np.exp(pace * luck_pace * luck_step)
        parameters = Parameters(parameters.family, coefficients, luck, mode.ratio)
        family = family.suited_to(coefficients[0], papers.log_multiples(parameters))
        parameters = parameters._replace(family=family)

    nodes = weighted.nodes(weighted.mode(mode.ratio, variances))
    return LastRound(observed, conditions._replace(constant_nodes=nodes))


def _start(papers: AdjustedPapers, family: Family, n_coefficients: int) -> Parameters:
    """Start from papers that are all alike, and that have the right mean impact."""
    mean_impact = papers.counted.impact.mean()
    coefficients = np.zeros(n_coefficients)
    for _ in range(2):  # the mean and the family's offset depend on each other
        coefficients[0] = family.mean_of_q(mean_impact, PRIOR_LUCK * (1 + _FIRST_VARIANCE))
        family = family.suited_to(coefficients[0], 0.0)
    return Parameters(family, coefficients, PRIOR_LUCK, _FIRST_VARIANCE)
