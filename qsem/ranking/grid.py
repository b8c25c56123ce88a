"""The posterior of the parameters, on a grid over the spread sqrt(Var(Q | log_n) / luck).

The prior of the spread is flat. Given the spread and the variances of the pooled effects, the
coefficients and luck are integrated out exactly. Those variances are set to their posterior mode
given the spread, since what is not due to people may be due to their fields.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats
from qsem.engine.patterns import Patterns
from qsem.engine.regression import Regression
from qsem.engine.sample_moments import quantile_of_counts
from qsem.ranking.career_summaries import CareerSummaries
from qsem.ranking.pooling import FLAT, Pooling
from qsem.ranking.sharing import Discounts
from qsem.threads import one_thread

N_NODES = 24

_LARGEST_SPREAD = 100.0
_AS_IF_KNOWN = 1e12  # degrees of freedom
_NEGLIGIBLE_DROP = 12.0  # in the log density
_LOG_SPREADS = (-8.0, 3.0)  # between which modes are sought
_NO_VARIANCE = 1e-14
_KNOTS = np.array([0.02, 0.25, 1.0, 4.0])  # as multiples of the most probable ratio


@dataclass(frozen=True)
class Grid:
    """At each node the coefficients, of predictors and then covariates, have a t distribution."""

    weights: Floats  # (nodes,)
    ratios: Floats  # (nodes,) Var(Q | log_n) / luck
    luck: Floats  # (nodes,)
    coefficients: Floats  # (nodes, p)
    roots: Floats  # (nodes, rows, p) their covariance is luck * root.T @ root
    freedom: float

    @property
    def mean_coefficients(self) -> Floats:
        """The posterior mean of the coefficients, (p,)."""
        return self.weights @ self.coefficients


class RegressionData(NamedTuple):
    """The papers as a regression. A row is a researcher, or a row of a pattern."""

    row_weights: Floats  # (rows,)
    regressors: Floats  # (rows, p)
    means: Floats  # (rows,)
    scatter: Floats  # (1 + x, 1 + x) of impact and the last x regressors, within researchers
    weights: Floats  # the researchers' distinct weights, in rising order
    sizes: Floats  # how many researchers have each
    n_papers: float | None  # None if luck is known to be 1, as in the summaries of counts

    @classmethod
    def of_patterns(cls, patterns: Patterns) -> "RegressionData":
        """Return log-normal careers, from the patterns of `summarise_careers`."""
        (papers,) = patterns.sets
        (columns,) = patterns.set_columns
        n_papers = patterns.n_papers[:, 0].astype(float)
        return cls(
            row_weights=n_papers[patterns.pattern],
            regressors=patterns.rows[:, [0, *patterns.covariate_columns, *columns[1:]]],
            means=patterns.rows[:, columns[0]],
            scatter=papers.scatter,
            weights=n_papers,
            sizes=patterns.sizes.astype(float),
            n_papers=float(patterns.sizes @ n_papers),
        )

    @classmethod
    def of_summaries(cls, summaries: CareerSummaries, n_papers: float | None) -> "RegressionData":
        """Return careers that each have a weight of their own."""
        return cls(
            row_weights=summaries.weights,
            regressors=summaries.regressors,
            means=summaries.means,
            scatter=summaries.scatter,
            weights=np.sort(summaries.weights),
            sizes=np.ones(len(summaries.weights)),
            n_papers=n_papers,
        )


class _Node(NamedTuple):
    """The posterior of the parts, given the ratio and the components' variances."""

    log_density: float
    luck: float
    parts: Floats
    root: Floats


class Mode(NamedTuple):
    """The most probable ratio and variances, and the coefficients there."""

    ratio: float
    variances: Floats  # of the components, in units of luck
    coefficients: Floats


class Marginal:
    """The density of the ratio and the variances, with all other parameters integrated out."""

    def __init__(self, data: RegressionData, pooling: Pooling, discounts: Discounts) -> None:
        self.pooling = pooling
        self._data = data
        # To let data count less, their squares and their number are multiplied alike.
        self._means = data.means * np.sqrt(discounts.between)
        self._sizes = data.sizes * discounts.between
        scatter = data.scatter * discounts.within
        of_covariates = pooling.basis[len(pooling.basis) - len(scatter) + 1 :]
        self._within_squares = scatter[0, 0]
        self._within_products = scatter[0, 1:] @ of_covariates
        self._regression = Regression(
            data.row_weights,
            data.regressors @ pooling.basis * np.sqrt(discounts.between),
            of_covariates.T @ scatter[1:, 1:] @ of_covariates,
            pooling.precisions(np.ones(len(pooling.titles))),
        )

        self.freedom = _AS_IF_KNOWN
        if data.n_papers is not None:
            n_means = data.sizes[data.weights > 0].sum()
            n_deviations = data.n_papers - n_means
            n_flat = np.count_nonzero(pooling.components[self._regression.estimable] == FLAT)
            n_observations = discounts.between * n_means + discounts.within * n_deviations
            self.freedom = max(float(n_observations - n_flat), 1.0)

    @property
    def typical_error(self) -> float:
        """The standard error of a median researcher's mean, in units of luck's deviation."""
        has_papers = self._data.weights > 0
        weights = self._data.weights[has_papers]
        return quantile_of_counts(weights, self._data.sizes[has_papers], 0.5) ** -0.5

    def at(self, ratio: float, variances: Floats) -> _Node:
        """Return the posterior of the parts, and the log-likelihood of the ratio and variances."""
        precisions = self.pooling.precisions(variances)
        regression = self._regression.at(ratio, precisions)
        projection = regression.projection(self._means, self._within_products)
        squares = regression.weights @ self._means**2 + self._within_squares
        residual = squares - projection @ projection
        deviance = self._sizes @ np.log1p(self._data.weights * ratio)
        deviance -= 2 * np.log(np.diag(regression.root)[self._regression.estimable]).sum()
        deviance -= np.log(precisions[precisions > 0]).sum()

        if self._data.n_papers is None:
            luck = 1.0
            deviance += residual
        else:
            residual = max(residual, _NO_VARIANCE)
            luck = residual / self.freedom
            deviance += self.freedom * np.log(residual)
        return _Node(-0.5 * deviance, luck, regression.root.T @ projection, regression.root)

    def mode(self, start: Mode | None = None, given_ratio: float | None = None) -> Mode:
        """Return the mode of the logarithms of the spreads, which is never at a variance of 0."""
        from scipy.optimize import minimize

        variances = np.full(1 + len(self.pooling.titles), 0.1)
        if start is not None:
            variances = np.append(start.ratio, start.variances)
        bounds = [_LOG_SPREADS] * len(variances)
        first_logs = np.log(variances) / 2
        if given_ratio is not None:
            first_logs[0] = np.log(given_ratio) / 2
            bounds[0] = (first_logs[0], first_logs[0])
        options: dict[str, float] = {"ftol": 0.0, "gtol": 1e-4, "maxfun": 100}
        with one_thread():  # again, since SciPy may only now have been loaded
            best = minimize(self._loss, first_logs, jac=True, bounds=bounds, options=options)  # type: ignore[call-overload]
        ratio, *variances_of_components = np.exp(2 * best.x)
        variances = np.array(variances_of_components)
        return Mode(ratio, variances, self.pooling.basis @ self.at(ratio, variances).parts)

    def gain_from(self, title: str, mode: Mode) -> float:
        """Return how much the effects of one pooled term raise the log-likelihood."""
        is_of_term = np.array(self.pooling.titles) == title
        without = self.at(mode.ratio, np.where(is_of_term, _NO_VARIANCE, mode.variances))
        return self.at(mode.ratio, mode.variances).log_density - without.log_density

    def _loss(self, logs: Floats) -> tuple[float, Floats]:
        """Return minus the log posterior of the logarithms of the spreads, and its gradient."""
        ratio = np.exp(2 * logs[0])
        variances = np.exp(2 * logs[1:])
        node = self.at(ratio, variances)
        log_posterior = node.log_density + logs[0] + log_prior(variances)

        # Each derivative is the expected square of the normal values over their variance, less 1.
        expected_squares = node.parts**2 / node.luck + (node.root**2).sum(axis=0)
        components = self.pooling.components
        is_pooled = components >= 0
        excess = expected_squares[is_pooled] / variances[components[is_pooled]] - 1
        by_spreads = np.bincount(components[is_pooled], excess, len(variances)) + 1 - variances

        weights = self._regression.weights_at(ratio)
        regressors = self._regression.regressors
        errors = (self._means - regressors @ node.parts) ** 2 / node.luck
        errors += ((regressors @ node.root.T) ** 2).sum(axis=1)
        all_weights = self._data.weights / (1 + self._data.weights * ratio)
        by_ratio = ratio * (weights**2 @ errors - self._sizes @ all_weights) + 1
        return -log_posterior, -np.append(by_ratio, by_spreads)


def log_prior(variances: Floats) -> float:
    """Return the log prior of the logarithms of the spreads that have these variances.

    A spread is half-normal, with the deviation of luck as its scale.
    """
    return float((np.log(variances) - variances).sum() / 2)


def _variances_by_ratio(marginal: Marginal, mode: Mode) -> Callable[[float], Floats]:
    """Return the components' most probable variances, as a function of the ratio."""
    from scipy.interpolate import PchipInterpolator

    if len(mode.variances) == 0:
        return lambda _: mode.variances
    ratios = mode.ratio * _KNOTS
    knots = np.log([marginal.mode(mode, ratio).variances for ratio in ratios])
    curve = PchipInterpolator(np.log(ratios), knots)
    return lambda ratio: np.exp(curve(np.log(np.clip(ratio, ratios[0], ratios[-1]))))


def grid_of(marginal: Marginal, joint_mode: Mode) -> Grid:
    """Place Gauss-Legendre nodes over the range where the density is not negligible."""
    return grid_with_mass(marginal, joint_mode)[0]


def grid_with_mass(marginal: Marginal, joint_mode: Mode) -> tuple[Grid, float]:
    """Return that grid, and the logarithm of the density's integral, but for a constant."""
    from scipy.optimize import brentq, minimize_scalar

    variances_at = _variances_by_ratio(marginal, joint_mode)
    # The spread is unit * t / (1 - t). In t the density is near enough a polynomial.
    unit = marginal.typical_error
    last = _LARGEST_SPREAD / (_LARGEST_SPREAD + unit)

    def ratio(t: float) -> float:
        return (unit * t / (1 - t)) ** 2

    def log_density(t: float) -> float:
        variances = variances_at(ratio(t))
        node = marginal.at(ratio(t), variances)
        return node.log_density + log_prior(variances) - 2 * np.log1p(-t)

    mode = minimize_scalar(lambda t: -log_density(t), bounds=(0, last), options={"xatol": 1e-4})
    negligible = -mode.fun - _NEGLIGIBLE_DROP

    def end_toward(limit: float) -> float:
        if log_density(limit) > negligible:
            return limit
        return brentq(lambda t: log_density(t) - negligible, mode.x, limit, xtol=1e-5)

    low = end_toward(0.0)
    high = end_toward(last)
    points, widths = np.polynomial.legendre.leggauss(N_NODES)
    places = low + (high - low) * (points + 1) / 2
    ratios = np.array([ratio(t) for t in places])
    nodes = [marginal.at(value, variances_at(value)) for value in ratios]
    densities = np.array([node.log_density for node in nodes])
    densities += [log_prior(variances_at(value)) for value in ratios]
    weights = widths * np.exp(densities - densities.max()) / (1 - places) ** 2
    basis = marginal.pooling.basis
    grid = Grid(
        weights=weights / weights.sum(),
        ratios=ratios,
        luck=np.array([node.luck for node in nodes]),
        coefficients=np.array([basis @ node.parts for node in nodes]),
        roots=np.array([node.root @ basis.T for node in nodes]),
        freedom=marginal.freedom,
    )
    return grid, float(np.log(weights.sum() * (high - low) * unit) + densities.max())
