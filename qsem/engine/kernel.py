"""The normal log-likelihood of many patterns at once, and its derivatives by the moments.

A row y of the data has one value for each slot, and its regressors are x. Its mean is B x, where
B holds the coefficients. Its covariance matrix C is that of its pattern, and the precision P is
the inverse of C. With the residual r = y - B x, a pattern of n observations of p slots adds

    -(n p ln(2 pi) + n ln|C| + sum over rows of r' P r) / 2

to the log-likelihood. The derivatives depend on the residuals only through w = P r, which is
called the whitened residual here. Slots that a pattern does not observe are 0 in P and in w.

The slots are weighted sums of some sources, whose covariance matrix V is the same in all patterns.
So C = M V M', where only the mixing matrix M belongs to the pattern.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.blocks import Blocks
from qsem.engine.sandwiches import sandwiches


@dataclass(frozen=True)
class Evaluation:
    """The log-likelihood at one point, with the terms that its derivatives use again."""

    loglik: float
    precision: Floats  # (patterns, slots, slots), 0 where not observed
    whitened: Floats  # (rows, slots) precision times residual


@dataclass(frozen=True)
class MomentDerivatives:
    """The gradient and the information of the log-likelihood as a function of V and B.

    The gradient covers all of V and B. The information covers only the directions of V and the
    entries of B that `differentiate` was given.
    """

    by_covariance: Floats  # (sources, sources)
    by_coefficient: Floats  # (slots, regressors)
    covariance_expected: Floats  # (directions, directions)
    covariance_observed: Floats  # (directions, directions)
    cross_observed: Floats  # (directions, entries); its expectation is 0
    coefficient_information: Floats  # (entries, entries), both expected and observed


def invert(covariances: Floats, observed: Flags) -> tuple[Floats, Floats]:
    """Return the precision and the log-determinant of each pattern's observed slots.

    `covariances` and the precisions are (patterns, slots, slots), `observed` is (patterns, slots),
    and the log-determinants are (patterns,). Raise LinAlgError unless the observed part of every
    matrix is positive definite.
    """
    both_observed = observed[:, :, None] & observed[:, None, :]
    # Padding with the identity changes neither the observed part's inverse nor the determinant.
    padded = np.where(both_observed, covariances, np.eye(observed.shape[1]))
    cholesky_diagonal = np.diagonal(np.linalg.cholesky(padded), axis1=1, axis2=2)
    precision = np.linalg.inv(padded) * both_observed
    log_determinant = 2 * np.log(cholesky_diagonal).sum(axis=1)
    return precision, log_determinant


def apply(matrices: Floats, pattern: Ints, rows: Floats) -> Floats:
    """Return each row times the symmetric matrix of its pattern.

    `matrices` is (patterns, slots, slots) and `pattern` is (rows,). `rows` and the result are
    (rows, slots).
    """
    if len(matrices) == 1:
        return rows @ matrices[0]
    return np.einsum("rab,rb->ra", matrices[pattern], rows)


def evaluate(blocks: Blocks, covariances: Floats, coefficients: Floats) -> Evaluation:
    """Return the log-likelihood of the patterns.

    `covariances` is (patterns, slots, slots), and `coefficients` is (slots, regressors).
    """
    precision, log_determinant = invert(covariances, blocks.observed)
    residuals = blocks.values - blocks.regressors @ coefficients.T
    whitened = apply(precision, blocks.pattern, residuals)
    n_observed = blocks.observed.sum(axis=1)
    deviance = blocks.counts @ (n_observed * np.log(2 * np.pi) + log_determinant)
    deviance += np.vdot(residuals, whitened)
    return Evaluation(-0.5 * float(deviance), precision, whitened)


def differentiate(
    blocks: Blocks, at: Evaluation, mixing: Floats, directions: Floats, entries: tuple[Ints, Ints]
) -> MomentDerivatives:
    """Return the gradient and the information at an evaluated point.

    `mixing` is (patterns, slots, sources). `directions` is (directions, sources, sources), and
    holds D_k, the derivatives of V by some parameters. `entries` holds the slots and the
    regressors of some entries of B.

    Let R = M' P M. Over a pattern's rows, let W be the sum of M' w w' M, and let X be the sum of
    w x'. Each pattern adds these terms:

        gradient by V                       (W - n R) / 2
        gradient by B                       X
        expected information of D_k, D_l    n tr(R D_k R D_l) / 2
        observed information of D_k, D_l    tr(R D_k W D_l) - n tr(R D_k R D_l) / 2
        observed information of D_k, B      P M D_k M' X
    """
    unmixing = mixing.transpose(0, 2, 1)  # M'
    pulls = at.precision @ mixing  # P M
    relative = unmixing @ pulls  # R
    counted = blocks.counts[:, None, None] * relative  # n R
    squares = unmixing @ _cross_products(blocks.pattern, at.whitened, at.whitened) @ mixing  # W
    crossed = _cross_products(blocks.pattern, at.whitened, blocks.regressors)  # X
    flat_shape = (len(directions), mixing.shape[2] ** 2)

    def traces(matrices: Floats) -> Floats:
        """Return the sum over patterns of tr(R D_k matrices D_l), (directions, directions)."""
        sums = sandwiches(relative, directions, matrices, are_symmetric=True)
        return sums.reshape(flat_shape) @ directions.reshape(flat_shape).T

    expected = 0.5 * traces(counted)
    return MomentDerivatives(
        by_covariance=0.5 * (squares - counted).sum(axis=0),
        by_coefficient=crossed.sum(axis=0),
        covariance_expected=expected,
        covariance_observed=traces(squares) - expected,
        cross_observed=_cross_information(pulls, directions, unmixing @ crossed, entries),
        coefficient_information=_coefficient_information(blocks, at.precision, entries),
    )


def _cross_products(pattern: Ints, left: Floats, right: Floats) -> Floats:
    """Return left' right over the rows of each pattern, (patterns, left columns, right columns).

    `pattern` is (rows,) and must be in rising order.
    """
    has_one_pattern = pattern[-1] == 0
    if has_one_pattern:
        return (left.T @ right)[None]
    from scipy.sparse import csc_array

    # In this matrix each pattern has its own copy of the left columns, with 0 for other rows.
    n_patterns = int(pattern[-1]) + 1
    width = left.shape[1]
    places = (pattern[:, None] * width + np.arange(width)).ravel()
    starts = np.arange(0, left.size + 1, width)
    spread = csc_array((left.ravel(), places, starts), (n_patterns * width, len(left)))
    return (spread @ right).reshape(n_patterns, width, -1)


def _cross_information(
    pulls: Floats, directions: Floats, crossed: Floats, entries: tuple[Ints, Ints]
) -> Floats:
    """Return these entries of the sum over patterns of pulls @ D_k @ crossed, (directions, entries).

    Most regressors, such as years, predict few slots. So those with the same slots go together.
    """
    is_entry = np.zeros((crossed.shape[2], pulls.shape[1]), dtype=bool)  # (regressors, slots)
    is_entry[entries[1], entries[0]] = True
    alike = defaultdict(list)
    for regressor in np.flatnonzero(is_entry.any(axis=1)):
        alike[is_entry[regressor].tobytes()].append(regressor)

    sums = np.zeros((len(directions), *is_entry.T.shape))
    for regressors in alike.values():
        slots = np.flatnonzero(is_entry[regressors[0]])
        left = pulls.take(slots, axis=1)
        right = crossed.take(regressors, axis=2)
        sums[:, slots[:, None], regressors] = sandwiches(left, directions, right)
    return sums[:, entries[0], entries[1]]


def _coefficient_information(
    blocks: Blocks, precision: Floats, entries: tuple[Ints, Ints]
) -> Floats:
    """Return the information of these entries of B, (entries, entries).

    For the entries B[a, i] and B[b, j], it is the sum over rows of P[a, b] x[i] x[j]. The slots of
    the entries must be in rising order.
    """
    slots, regressors = entries
    design = blocks.regressors.take(regressors, axis=1)  # (rows, entries)
    if len(precision) == 1:
        return precision[0][np.ix_(slots, slots)] * (design.T @ design)
    # The entries go by their slot, so that each slot's are a slice. Symmetry gives the lower half.
    information = np.zeros((len(slots), len(slots)))
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    for start, end in pairwise([*starts, len(slots)]):
        weights = precision[:, slots[start]]  # (patterns, slots)
        roots = np.sqrt(weights[:, slots[start]]).take(blocks.pattern)
        # A product of a matrix with itself takes half the time.
        rooted = design[:, start:end] * roots[:, None]
        information[start:end, start:end] = rooted.T @ rooted
        later = design[:, end:] * weights.take(slots[end:], axis=1).take(blocks.pattern, axis=0)
        information[start:end, end:] = design[:, start:end].T @ later
    return np.triu(information) + np.triu(information, 1).T
