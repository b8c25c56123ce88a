"""The one interface between what lies within a career and what lies between people.

Whatever a career's papers are like, they say the same few things about its Q: a mean, its weight, and
a constant of the log-likelihood. That is the career's `Evidence`, and the level between people needs
nothing else. To add a likelihood, write an `Observer` that gives it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from qsem.arrays import Floats


class Normal(NamedTuple):
    """Each researcher's normal distribution of one variable."""

    mean: Floats  # (researchers,)
    variance: Floats  # (researchers,)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What each career says about its Q, whatever its papers are like.

    A researcher's mean is Q + covariates @ slopes + an error with the variance 1 / weight. Someone
    without papers has the weight 0. With c = (1, -slopes), the log-likelihood of all careers is

        sum(constants - weights * (means - covariates @ slopes - Q)² / 2) - c @ scatter @ c / 2.

    Rankings leave luck open. So their variances are in units of luck, and they have no constants.
    """

    weights: Floats  # (researchers,)
    means: Floats  # (researchers,)
    constants: Floats | float = 0.0  # (researchers,) of which only the sum has a meaning
    # These two are costly, and only estimates of the slopes need them.
    # The regressors are what the mean of Q counts, which for a career is 1, and then the covariates.
    regressors: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (researchers, 1 + x)
    scatter: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (1 + x, 1 + x)

    @classmethod
    def matching(cls, prior: Normal, loglik: Floats, first: Floats, second: Floats) -> "Evidence":
        """Return the normal evidence that does to this prior what some other likelihood does.

        `loglik` is that likelihood's logarithm, with the variable integrated over the prior. `first`
        and `second` are its derivatives by the prior's mean. The two posteriors then have the same
        mean and variance.
        """
        says_anything = second < 0
        curvature = np.where(says_anything, -second, 0.0)
        departures = first / np.where(says_anything, curvature, np.inf)
        share_left = 1 - curvature * prior.variance  # of the prior's variance
        if not (share_left > 0).all():  # by rounding, where the data are all but impossible
            raise np.linalg.LinAlgError
        constants = loglik + (first * departures - np.log(share_left)) / 2
        return cls(curvature / share_left, prior.mean + departures, constants)

    def removed_from(self, posterior: Normal) -> Normal:
        """Return what a posterior would be without this evidence."""
        variance = posterior.variance / (1 - self.weights * posterior.variance)
        mean = posterior.mean + variance * self.weights * (posterior.mean - self.means)
        return Normal(mean, variance)


class Observation(Protocol):
    """A group's careers under some parameters: luck, those of any drift, and then the slopes.

    The level between people hands back two derivatives of the whole log-likelihood, each with a value
    for each researcher. `by_mean` is that by their expected Q, and `by_variance` that by its variance.
    """

    @property
    def evidence(self) -> Evidence:
        """The evidence on Q, with the effects of the slopes taken out."""

    def slope_information(self) -> tuple[Floats, Floats]:
        """Return the evidence's covariates (researchers, x), and their scatter (x, x)."""

    def gradient(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of the log-likelihood by the parameters."""

    def researcher_gradients(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return each researcher's part of that gradient, (researchers, parameters)."""

    def nearby(self, parameters: Floats, prior: Normal) -> "Observation":
        """Return the observation a tiny step away. Only its evidence and `gradient` will be used."""


# From those parameters, and from what all other data say of each researcher's Q.
Observer = Callable[[Floats, Normal], Observation]
