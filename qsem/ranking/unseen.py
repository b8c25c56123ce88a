"""Categories that a ranking model has not seen, such as a newcomer's field, and unknown ones.

The effect of an unseen category has the prior that all effects of its column have. The papers of
those who are ranked then say more about it. A paper of an unknown category could be in any.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.data.dataset import PAPERS
from qsem.model.design import effects_of
from qsem.model.encodings import MISSING, OTHER, Categories, items_of
from qsem.model.learning import MOST_EFFECTS
from qsem.model.terms import Term
from qsem.model.variables import paper_values
from qsem.ranking.adjustments import commonest_first, researchers_by_level_in, term_of
from qsem.ranking.career_summaries import CareerSummaries, at_each_node, mean_by_researcher
from qsem.ranking.grid import Grid
from qsem.ranking.pooling import pooling_of

_AS_IF_KNOWN = 1e-8  # a prior variance
# The variance of a new column's effects, in units of luck. It is the median of a fitted column's prior.
_RATIO_OF_A_NEW_COLUMN = 0.45


@dataclass(frozen=True)
class Unseen:
    """The terms of the unseen categories, and the normal priors of their effects."""

    terms: tuple[Term, ...]
    prior_weights: Floats  # (new, old) each prior mean is this times the old coefficients
    prior_covariance: Floats  # (new, new) in units of luck
    labels: tuple[str, ...]  # the unseen categories, each with the name of its column
    of_new_columns: Mapping[str, Sequence[Term]]  # by their kind, the last of the terms

    @property
    def new_terms(self) -> list[Term]:
        """The terms of the columns that are new as a whole."""
        return _all_of(self.of_new_columns)


def unseen_of(
    terms: tuple[Term, ...],
    pooled_ratios: dict[str, float],
    grid: Grid,
    careers: Careers,
    of_new_columns: Mapping[str, Sequence[Term]],
) -> Unseen:
    """Return a further term for each pooled column in which these papers have other categories.

    The terms `of_new_columns` come last.
    """
    from scipy.linalg import block_diag

    n_old = grid.coefficients.shape[1]
    further_terms = []
    prior_weights = []
    prior_ratios = []
    labels = []
    for term, column, places in _pooled_categories(terms, n_old):
        levels = pd.Series(commonest_first(researchers_by_level_in(column.name, careers)))
        unseen = levels[column.codes(levels, np.ones(len(levels), dtype=bool)) == 0]
        if unseen.empty:
            continue
        new_column = replace(column, levels=(OTHER, *unseen.head(MOST_EFFECTS)))
        further_terms.append(term_of(new_column, prefix="unseen "))
        for level in new_column.levels[1:]:
            weights = np.zeros(n_old)
            weights[places] = _likeness(level, term)
            prior_weights.append(weights)
            prior_ratios.append(_AS_IF_KNOWN if level == MISSING else pooled_ratios[term.title])
            if level != MISSING:
                labels.append(f"{term.title} = {level}")

    pooling = pooling_of([], tuple(_all_of(of_new_columns)))
    variances = 1 / pooling.precisions(np.full(len(pooling.titles), _RATIO_OF_A_NEW_COLUMN))
    prior_weights += [np.zeros(n_old)] * len(pooling.basis)
    return Unseen(
        terms=(*further_terms, *_all_of(of_new_columns)),
        prior_weights=np.reshape(prior_weights, (-1, n_old)),
        prior_covariance=block_diag(
            np.diag(prior_ratios), pooling.basis * variances @ pooling.basis.T
        ),
        labels=tuple(labels),
        of_new_columns=of_new_columns,
    )


def extended_grid(grid: Grid, by_node: Sequence[CareerSummaries], unseen: Unseen) -> Grid:
    """Add the posterior of the last coefficients, which are new, given those that the grid has."""
    n_old = grid.coefficients.shape[1]
    n_of_new_columns = len(effects_of(unseen.new_terms))
    prior_precision = np.linalg.inv(unseen.prior_covariance)

    coefficients = []
    roots = []
    nodes = zip(by_node, grid.ratios, grid.coefficients, grid.roots, strict=True)
    for summaries, ratio, old, old_root in nodes:
        weights = summaries.weights / (1 + summaries.weights * ratio)
        # A shortlist may be stronger than its reference, so only differences within it show these.
        regressors = summaries.regressors.copy()
        of_new_columns = regressors[:, regressors.shape[1] - n_of_new_columns :]
        of_new_columns -= weights @ of_new_columns / max(weights.sum(), _AS_IF_KNOWN)

        n_predictors = summaries.predictors.shape[1]
        within = np.pad(summaries.scatter[1:, 1:], (n_predictors, 0))[n_old:]
        within_products = np.pad(summaries.scatter[0, 1:], (n_predictors, 0))[n_old:]
        weighted = regressors[:, n_old:].T * weights
        products = weighted @ regressors + within  # (new, old and new)
        new_root = np.linalg.inv(np.linalg.cholesky(products[:, n_old:] + prior_precision))
        covariance = new_root.T @ new_root
        by_old = covariance @ (prior_precision @ unseen.prior_weights - products[:, :n_old])
        new = covariance @ (weighted @ summaries.means + within_products) + by_old @ old
        coefficients.append(np.append(old, new))
        below = np.hstack([np.zeros((len(new), n_old)), new_root])
        roots.append(np.vstack([np.hstack([old_root, old_root @ by_old.T]), below]))
    return replace(grid, coefficients=np.array(coefficients), roots=np.array(roots))


def with_doubt_about_gaps(
    by_node: Sequence[CareerSummaries], terms: tuple[Term, ...], grid: Grid, careers: Careers
) -> list[CareerSummaries]:
    """Let the papers of an unknown category say less about Q.

    Two people whose fields are unknown need not have the same one. So each one's mean has a further
    error, with the variance that the column's effects have among the fitted papers.
    """
    has_count = careers.papers["impact"].notna().to_numpy()
    variances = np.zeros(len(careers.researchers))
    for term, column, places in _pooled_categories(terms, grid.coefficients.shape[1]):
        gaps = replace(column, levels=(OTHER, MISSING))
        is_gap = gaps.codes(paper_values(careers, PAPERS, column.name), has_count)
        share_unknown = mean_by_researcher(is_gap.astype(float), careers)
        variances += share_unknown**2 * _variance_of_effects(grid, places, _shares(term))

    def with_doubt(summaries: CareerSummaries) -> CareerSummaries:
        return replace(summaries, weights=summaries.weights / (1 + summaries.weights * variances))

    return at_each_node(with_doubt, by_node)


def _all_of(terms_by_kind: Mapping[str, Sequence[Term]]) -> list[Term]:
    return [term for terms in terms_by_kind.values() for term in terms]


def _pooled_categories(
    terms: tuple[Term, ...], n_coefficients: int
) -> list[tuple[Term, Categories, slice]]:
    """Return each pooled term of categories, with its column and the places of its coefficients."""
    found = []
    start = n_coefficients - len(effects_of(terms))
    for term in terms:
        end = start + len(term.all_effects)
        if term.is_pooled and term.effects and isinstance(term.columns[0], Categories):
            found.append((term, term.columns[0], slice(start, end)))
        start = end
    return found


def _shares(term: Term) -> Floats:
    """Return each category's share of the fitted papers."""
    return np.array([effect.centre for effect in term.effects])


def _likeness(level: str, term: Term) -> Floats:
    """Return the weights of the term's effects in what to expect of an unseen category.

    A gap is like the average paper. Each item of a list is like the papers that have that item.
    """
    shares = _shares(term)
    if level == MISSING:
        return shares / shares.sum()
    items = items_of(level)
    weights = np.zeros(len(shares))
    for item in items:
        with_item = shares * [item in items_of(effect.levels[0]) for effect in term.effects]
        if with_item.any():
            weights += with_item / with_item.sum() / len(items)
    return weights


def _variance_of_effects(grid: Grid, places: slice, shares: Floats) -> float:
    """Return the expected variance of these effects among the papers, in units of luck."""
    node = grid.weights.argmax()
    shares = shares / shares.sum()
    estimates = grid.coefficients[node, places] / np.sqrt(grid.luck[node])
    # The rows of the root add what is uncertain about the effects.
    rows = np.vstack([estimates, grid.roots[node][:, places]])
    return float((rows**2 @ shares - (rows @ shares) ** 2).sum())
