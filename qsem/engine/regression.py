"""Generalized least squares of impact on the predictors of Q and on the paper covariates.

Given the ratio Var(Q | predictors) / luck, the Q model is a linear regression. A researcher's mean
of n papers has the weight n / (1 + n * ratio), and each deviation from that mean has the weight 1.
"""

from dataclasses import dataclass

import numpy as np

from qsem.arrays import Floats
from qsem.engine.scatter import dependent_columns


def shrinkage(
    weights: Floats,
    ratios: Floats | float,
    covariances: Floats | float = 0.0,
    variances: Floats | float = 0.0,
) -> tuple[Floats, Floats]:
    """Return the share of a mean's departure from Q's prior that counts, and the variance left.

    The mean measures Q with the error variance 1 / weight, and Q's prior variance is the ratio. All
    are in units of luck. What is wanted may be Q plus a further part, such as drift. That part has
    the `variances`, and the `covariances` with the mean's error.
    """
    divisors = 1 + weights * ratios
    shares = weights * (ratios + covariances) / divisors
    left = (ratios - weights * covariances * (2 * ratios + covariances)) / divisors + variances
    return shares, np.maximum(left, 0)


@dataclass(frozen=True)
class WeightedRegression:
    """The regression at one ratio, which can be solved for any impact."""

    weights: Floats  # (rows,)
    regressors: Floats  # (rows, p)
    root: Floats  # (p, p) lower triangular; the coefficients' covariance is luck * root.T @ root

    def projection(self, means: Floats, within_products: Floats) -> Floats:
        """Return a vector (p,) whose squared length is the sum of squares that is explained.

        `means` are the researchers' mean impacts. `within_products` (x,) are the sums of each
        covariate times the papers' deviations from those means.
        """
        products = (self.weights * means) @ self.regressors
        products[len(products) - len(within_products) :] += within_products
        return self.root @ products

    def coefficients(self, means: Floats, within_products: Floats) -> Floats:
        """Return the coefficients (p,) for such an impact."""
        return self.root.T @ self.projection(means, within_products)


class Regression:
    """The regressors of some researchers. One that others determine gets a coefficient of 0."""

    def __init__(
        self,
        n_papers: Floats,
        regressors: Floats,
        within_scatter: Floats,
        precisions: Floats | None = None,
    ) -> None:
        """Take (rows,), (rows, p) with the x covariates' means last, and their scatter (x, x).

        A row is a researcher, or a row of a pattern. `precisions` (p,) are those of normal priors
        on the coefficients, in units of luck. Only which of them are 0 matters here.
        """
        self._n_papers = n_papers
        self.regressors = regressors
        n_regressors = regressors.shape[1]
        self._within = np.pad(within_scatter, (n_regressors - len(within_scatter), 0))
        self._determined = [
            column for column, _ in dependent_columns(self._products(n_papers, precisions))
        ]
        self.estimable = np.delete(np.arange(n_regressors), self._determined)

    def at(self, ratio: float, precisions: Floats | None = None) -> WeightedRegression:
        """Return the regression at this ratio of Var(Q | predictors) to luck."""
        from scipy.linalg.lapack import dpotrf, dtrtri

        weights = self.weights_at(ratio)
        products = self._products(weights, precisions)
        # A regressor that others determine is set apart, so that Cholesky's factor exists.
        determined = self._determined
        products[determined] = 0.0
        products[:, determined] = 0.0
        products[determined, determined] = 1.0
        factor, failure = dpotrf(products.T, lower=True, overwrite_a=True)
        if failure:
            raise np.linalg.LinAlgError
        root, _ = dtrtri(factor, lower=True, overwrite_c=True)  # its inverse
        root[determined, determined] = 0.0
        return WeightedRegression(weights, self.regressors, root)

    def weights_at(self, ratio: float) -> Floats:
        """Return the weight of each row's mean at this ratio."""
        return self._n_papers / (1 + self._n_papers * ratio)

    def _products(self, weights: Floats, precisions: Floats | None) -> Floats:
        weighted = self.regressors * np.sqrt(weights)[:, None]
        products = weighted.T @ weighted
        products += self._within
        if precisions is not None:
            products[np.diag_indices_from(products)] += precisions
        return products
