"""The posterior of Q by brute force: dense matrices over all papers, and a plain fine grid."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t

SPREADS = np.arange(0.005, 4, 0.01)  # of sqrt(Var(Q) / luck), whose prior is half-normal
N_DRAWS = 600_000


class DenseData(NamedTuple):
    """The fitted papers, and after them those of the newcomers."""

    n_fitted: int
    impact: np.ndarray  # (papers,)
    authors: np.ndarray  # (papers, researchers) of 0 and 1
    design: np.ndarray  # (papers, coefficients) a constant, and then the covariates
    predictors: np.ndarray  # (researchers, coefficients) with 0 for the covariates
    precisions: np.ndarray  # (coefficients,) of their normal priors, which are flat at 0


def as_logarithms(papers):
    """Return the papers with an impact that can be negative, and so counts as exactly normal."""
    return papers.drop(columns="citations").assign(impact=np.log(papers["citations"] + 0.5) - 3)


def dense_data(papers, newcomers, covariates_of, pooled_ratio=np.inf):
    """Return the papers as matrices.

    `covariates_of` takes a table of papers, and returns a table of their covariates as numbers.
    `pooled_ratio` is the prior variance of their effects, in units of luck.
    """
    everyone = pd.concat([papers, newcomers], ignore_index=True)
    authors = pd.get_dummies(everyone["researcher"], dtype=float)
    predictors = np.ones((authors.shape[1], 1))
    covariates = covariates_of(everyone).astype(float)
    covariates -= covariates.head(len(papers)).mean()
    return DenseData(
        n_fitted=len(papers),
        impact=everyone["impact"].to_numpy(),
        authors=authors.to_numpy(),
        design=np.column_stack([authors.to_numpy() @ predictors, covariates]),
        predictors=np.pad(predictors, [(0, 0), (0, covariates.shape[1])]),
        precisions=np.append(0.0, np.full(covariates.shape[1], 1 / pooled_ratio)),
    )


def draw_posterior(papers, newcomers, covariates_of):
    """Return draws of everyone's Q, a column a researcher. Only `papers` inform the parameters."""
    data = dense_data(papers, newcomers, covariates_of)
    ids = sorted({*papers["researcher"], *newcomers["researcher"]})
    nodes = [posterior_given_ratio(data, spread**2) for spread in SPREADS]
    log_densities = np.array([log_density for log_density, _ in nodes]) - SPREADS**2 / 2
    weights = np.exp(log_densities - log_densities.max())
    counts = np.round(N_DRAWS * weights / weights.sum()).astype(int)
    random = np.random.default_rng(1)
    draws = []
    for (_, distribution), count in zip(nodes, counts, strict=True):
        if count > 1:
            draws.append(distribution.rvs(count, random_state=random))
    return pd.DataFrame(np.vstack(draws), columns=ids)


def posterior_given_ratio(data, ratio):
    """Return the log-density of this ratio Var(Q) / luck, and the distribution of all Q."""
    precision = np.linalg.inv(np.eye(len(data.impact)) + ratio * data.authors @ data.authors.T)

    # Generalized least squares on the fitted papers. Covariances are in units of luck.
    fitted = slice(data.n_fitted)
    weights = precision[fitted, fitted]
    design = data.design[fitted]
    covariance = np.linalg.inv(design.T @ weights @ design + np.diag(data.precisions))
    coefficients = covariance @ design.T @ weights @ data.impact[fitted]
    residuals = data.impact[fitted] - design @ coefficients
    squares = residuals @ weights @ residuals + data.precisions @ coefficients**2
    freedom = data.n_fitted - np.count_nonzero(data.precisions == 0)
    log_determinants = (
        np.linalg.slogdet(weights).logabsdet + np.linalg.slogdet(covariance).logabsdet
    )
    log_determinants += np.log(data.precisions[data.precisions > 0]).sum()
    log_density = (log_determinants - freedom * np.log(squares)) / 2

    # Given the coefficients, the mean of Q is gain @ impact + loadings @ coefficients.
    gain = ratio * data.authors.T @ precision
    loadings = data.predictors - gain @ data.design
    mean = gain @ data.impact + loadings @ coefficients
    shape = ratio * (np.eye(len(gain)) - gain @ data.authors) + loadings @ covariance @ loadings.T
    return log_density, multivariate_t(mean, shape * squares / freedom, freedom)


def assert_same_posterior(ranking, draws):
    """Assert that a ranking agrees with the draws, within their sampling error."""
    draws = draws[ranking.index]
    np.testing.assert_allclose(ranking["q"], draws.mean(), atol=0.004)
    np.testing.assert_allclose(ranking["se"], draws.std(), rtol=0.005)
    np.testing.assert_allclose(ranking["ci_lower"], draws.quantile(0.025), atol=0.012)
    np.testing.assert_allclose(ranking["ci_upper"], draws.quantile(0.975), atol=0.012)

    ranks = draws.rank(axis=1, ascending=False)
    np.testing.assert_allclose(ranking["p_top"], (ranks <= ranking.top).mean(), atol=0.008)
    np.testing.assert_allclose(ranking["rank_lower"], ranks.quantile(0.025), atol=1)
    np.testing.assert_allclose(ranking["rank_upper"], ranks.quantile(0.975), atol=1)

    first, second = ranking.index[:2]
    chance = (draws[first] > draws[second]).mean()
    assert ranking.chance(first, second) == pytest.approx(chance, abs=0.003)
