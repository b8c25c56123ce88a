"""Standard errors that allow for the papers that researchers have written together.

The residuals of two researchers have the correlation R = shared papers / sqrt(n1 * n2). Each one's
gradient is a sum of parts, and each part is a standardized residual times some loadings. So the
gradients of co-authors covary by R times the product of their loadings, which the sandwich adds to the
information. The parts are those of the mean outcome, of log_n, of their squares, and of each paper's
deviation from its author's mean. Nothing here grows with the square of a paper's number of authors.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, all_start_at_one, are_ids_of_papers
from qsem.data.cells import clean_paper_ids
from qsem.data.dataset import Dataset
from qsem.engine.between.researchers import Researchers, one_batch
from qsem.engine.ram import ABSENT, implied
from qsem.engine.search.solution import Solution
from qsem.engine.within.papers import CovariateMatrix, Summaries
from qsem.estimation.problem import Estimates
from qsem.estimation.summarising import summarise
from qsem.model.model import Model
from qsem.model.terms import covariate_matrix
from qsem.syntax.table import COVARIANCE, DRIFT, WITHIN
from qsem.threads import one_thread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_COLUMNS_AT_ONCE = 16
_RESEARCHERS_PROBED = 200


class Excess(NamedTuple):
    """What shared papers add to the covariance of the gradient."""

    matrix: (
        Floats  # in units in which the information is the identity, as `covariance_root` has them
    )
    multiplicity: float  # the mean number of the researchers on a researcher's paper


class _Loadings(NamedTuple):
    """One chunk's members of a group who have a shared paper, and those authorships."""

    ids: pd.Index  # (researchers,)
    n_papers: Floats  # (researchers,) with a count
    for_means: list[Floats]  # each (researchers, parameters)
    for_squares: list[Floats]
    papers: Ints  # (authorships,) places among the shared ids
    owners: Ints  # (authorships,)
    impact: Floats  # (authorships,)
    # For each outcome, a deviation's loadings are a row of the first, less its owner's of the second.
    for_deviations: list[tuple["csr_array", Floats]]


class _Residuals(NamedTuple):
    """The moments of one variable of a group's members. Each array has a row a researcher."""

    mean_jacobian: Floats
    variance_jacobian: Floats
    variances: Floats  # with one column
    unit_variance: float
    unit_shares: "csr_array | None"


def _standardized(by_group: list[_Residuals]) -> list[tuple[Floats, Floats]]:
    """Return each group's two loadings.

    The part of a residual that a unit's effect takes up does not bear on the estimates. All groups
    share that effect, so a difference between them is not taken up.
    """
    sums: Floats | float = 0.0
    totals: Floats | float = 1.0
    for mean_jacobian, _, variances, unit_variance, shares in by_group:
        if shares is not None:
            sums = sums + shares.T @ (unit_variance / variances * mean_jacobian)
            totals = totals + shares.T @ (unit_variance / variances)
    loadings = []
    for mean_jacobian, variance_jacobian, variances, _, shares in by_group:
        left = mean_jacobian if shares is None else mean_jacobian - shares @ np.divide(sums, totals)
        loadings.append((left / np.sqrt(variances), variance_jacobian / (np.sqrt(2) * variances)))
    return loadings


class GradientLoadings:
    """How the gradients of some members of one group depend on their standardized residuals.

    A normal variable with the mean m and the variance v adds z * dm / sqrt(v) + (z² - 1) * dv / (2 v)
    to the gradient, where z is its standardized residual. The loadings are the factors of z, and of
    (z² - 1) / sqrt(2). Each is (researchers, scaled parameters).
    """

    def __init__(self, solution: Solution, group: int, members: Summaries) -> None:
        self._solution = solution
        self._group = group
        self._members = members
        point = solution.maximum.point
        self._moments = solution.objective.moments(point, group)
        with_units = implied(solution.scaled.rams_in_data_units[group], point.parameters)
        self._unit_variances = np.diag(with_units.covariance - self._moments.covariance)

    def mean_outcome(self, outcome: int) -> _Residuals:
        """Return the moments of each one's mean outcome, given their person variables."""
        variable = self._moments.ram.between[outcome]
        if variable == ABSENT:
            zeros = np.zeros((self._members.n_researchers, len(self._solution.parameters)))
            return _Residuals(zeros, zeros, np.ones((len(zeros), 1)), 0.0, None)
        point = self._solution.maximum.point
        errors = self._solution.objective.mean_errors(point, self._group, self._members, outcome)
        by_slopes = self._covariate_means(outcome) @ self._slope_jacobian(outcome)
        return self._residuals(self._members, variable, by_slopes, errors)

    def person_variable(self, place: int) -> _Residuals:
        """Return the moments of one person variable, given the others."""
        values = self._members.person_variables.copy()
        values[:, place] = np.nan
        variable = self._moments.ram.between[self._members.n_outcomes + place]
        return self._residuals(replace(self._members, person_variables=values), variable, 0.0, 0.0)

    def deviations(
        self, outcome: int, covariates: CovariateMatrix, people: Ints, owners: Ints
    ) -> tuple["csr_array", Floats]:
        """Return the loadings of some papers' deviations from their author's mean, in two parts.

        The first has a row a paper. From it, take its owner's row of the second, who is one of these
        `people`.
        """
        from scipy.sparse import csr_array

        point = self._solution.maximum.point
        variances = self._solution.objective.paper_errors(
            point, self._group, self._members, outcome
        )
        weights = variances[people, None] ** -0.5
        jacobian = self._slope_jacobian(outcome)[covariates.covariates]
        means = self._covariate_means(outcome)[np.ix_(people, covariates.covariates)]
        by_paper = covariates.matrix.multiply(weights[owners]) @ csr_array(jacobian)
        return csr_array(by_paper), weights * (means + covariates.centres) @ jacobian

    def information(self, directions: Floats) -> Floats:
        """Return what each one's papers say along these directions, as (researchers, directions).

        The directions (parameters, directions) move means, and the covariances of a paper's outcomes.
        Any drift is left aside.
        """
        members = self._members
        point = self._solution.maximum.point
        information = np.zeros((members.n_researchers, directions.shape[1]))
        for outcome in range(members.n_outcomes):
            means = self.mean_outcome(outcome)
            information += (means.mean_jacobian @ directions) ** 2 / means.variances
            slopes = self._slope_jacobian(outcome) @ directions
            errors = self._solution.objective.paper_errors(point, self._group, members, outcome)
            for works in members.sets:
                if outcome in works.outcomes and len(works.covariates):
                    squares = map(works.papers.covariate_squares, slopes[works.covariates].T)
                    information += np.column_stack(list(squares)) / errors[:, None]
        for works in members.sets:
            if len(works.outcomes) > 1:
                variables = self._moments.ram.within[works.outcomes]
                cells = np.ix_(variables, variables)
                jacobian = self._moments.covariance_jacobian().T[cells]
                changes = (jacobian @ directions[self._moments.ram.covariance_parameters]).T
                relative = np.linalg.solve(self._moments.covariance[cells], changes)
                information += np.outer(
                    works.counts, np.einsum("dij,dji->d", relative, relative) / 2
                )
        return information

    def _residuals(
        self, members: Summaries, variable: int, by_slopes: Floats | float, errors: Floats | float
    ) -> _Residuals:
        batch = one_batch(self._moments.ram, replace(members, sets=()), [variable])
        researchers = Researchers.of(batch, self._moments)
        mean_jacobian, variance_jacobian = researchers.slot_jacobians(-1)
        mean_jacobian += by_slopes
        variances = (researchers.slot_posterior(-1).variance + errors)[:, None]
        unit_variance = self._unit_variances[variable]
        return _Residuals(
            mean_jacobian, variance_jacobian, variances, unit_variance, members.unit_shares
        )

    def _slope_jacobian(self, outcome: int) -> Floats:
        """Return the Jacobian (paper covariates, parameters) of an outcome's slopes."""
        first = 1 + self._members.person_covariates.shape[1]
        return self._moments.all_coefficient_jacobians()[self._moments.ram.within[outcome], first:]

    def _covariate_means(self, outcome: int) -> Floats:
        """Return the centred means (researchers, paper covariates) of the papers with an outcome."""
        members = self._members
        sums = np.zeros((members.n_researchers, members.n_paper_covariates))
        for works in members.sets:
            if outcome in works.outcomes:
                sums[:, works.covariates] += (
                    works.counts[:, None] * works.means[:, len(works.outcomes) :]
                )
        return sums / np.maximum(members.paper_counts(outcome), 1)[:, None]


def excess_of(model: Model, dataset: Dataset, estimates: Estimates) -> Excess | None:
    """Return the excess, if papers are shared. Past a million papers it is that of a sample of ids."""
    from scipy.sparse import csr_array, vstack

    if not dataset.has_shared_papers:
        return None
    authorships = dataset.authorships
    work = partial(_loadings_of_chunk, model, estimates, authorships.shared_ids)
    parts, n_not_numbered = dataset.chunks.total(work)
    papers = np.concatenate([part.papers for part in parts])
    n_authors = np.bincount(papers, minlength=1)
    impact = np.concatenate([part.impact for part in parts])
    if not are_ids_of_papers(papers, impact, n_not_numbered == 0):
        return None

    first_rows = np.cumsum([0, *(len(part.ids) for part in parts)])
    owners = np.concatenate(
        [part.owners + row for part, row in zip(parts, first_rows, strict=False)]
    )
    authors = csr_array((np.ones(len(papers)), (papers, owners)), (len(n_authors), first_rows[-1]))
    roots = np.sqrt(np.concatenate([part.n_papers for part in parts]))
    shares = authors.multiply(1 / roots).tocsr()  # R is shares.T @ shares, off its diagonal
    ids = parts[0].ids.append([part.ids for part in parts[1:]])
    typical = min(_typical_correlation(shares, ids) / authorships.share, 1.0)

    total = np.zeros((estimates.n_parameters,) * 2)
    for loadings in zip(*(part.for_means for part in parts), strict=True):
        total += _between_authors(shares, np.vstack(loadings))
    for loadings in zip(*(part.for_squares for part in parts), strict=True):
        total += typical * _between_authors(shares, np.vstack(loadings))  # squares correlate by R²
    for pairs in zip(*(part.for_deviations for part in parts), strict=True):
        by_authorship, by_author = zip(*pairs, strict=True)
        total += _between_deviations(
            authors, papers, owners, csr_array(vstack(by_authorship)), np.vstack(by_author)
        )

    n_counted = dataset.n_papers - dataset.census.n_without_count
    n_others = float(n_authors @ (n_authors - 1)) / authorships.share / n_counted
    root = estimates.solution.scaled_root
    matrix = root.T @ total @ root / authorships.share + n_others * _within_variances(estimates)
    return Excess(matrix, 1 + n_others)


def _between_authors(authors: "csr_array", loadings: Floats) -> Floats:
    """Return the sum, over papers and over pairs of their authors, of the loadings' products."""
    total = np.zeros((loadings.shape[1],) * 2)
    used = np.flatnonzero(loadings.any(axis=0))
    with_themselves = np.asarray(authors.power(2).sum(axis=0))[:, None]
    for first in range(0, len(used), _COLUMNS_AT_ONCE):
        columns = used[first : first + _COLUMNS_AT_ONCE]
        block = loadings[:, columns]
        total[:, columns] = loadings.T @ (authors.T @ (authors @ block) - with_themselves * block)
    return total


def _between_deviations(
    authors: "csr_array", papers: Ints, owners: Ints, by_authorship: "csr_array", by_author: Floats
) -> Floats:
    """Return the same sum for the loadings `by_authorship - by_author[owners]`, never formed."""
    from scipy.sparse import csr_array

    rows = np.arange(len(papers))
    by_paper = (
        csr_array((np.ones(len(rows)), (papers, rows)), (authors.shape[0], len(rows)))
        @ by_authorship
    )
    by_owner = (
        csr_array((np.ones(len(rows)), (owners, rows)), (len(by_author), len(rows))) @ by_authorship
    )
    crossed = (by_paper.T @ authors - by_owner.T) @ by_author
    own = (by_paper.T @ by_paper - by_authorship.T @ by_authorship).toarray()
    return own - crossed - crossed.T + _between_authors(authors, by_author)


def _typical_correlation(shares: "csr_array", ids: pd.Index) -> float:
    """Return sum(R²) / sum(R) over pairs, from the rows of evenly spaced researchers."""
    probed = ids.astype(str).argsort()[:: -(-len(ids) // _RESEARCHERS_PROBED)]
    rows = (shares[:, probed].T @ shares).tocoo()
    correlations = rows.data[probed[rows.row] != rows.col]
    return float(correlations @ correlations / max(correlations.sum(), 1e-300))


def _within_variances(estimates: Estimates) -> Floats:
    """Return the projection on luck and drift, for which a paper of k authors is one, and not k."""
    from scipy.linalg import orth

    structure = estimates.structure
    root = estimates.solution.scaled.basis @ estimates.solution.scaled_root
    is_within = [
        row.level == WITHIN and row.op in (COVARIANCE, DRIFT) for row in structure.table.rows
    ]
    basis = orth((structure.values.weights[is_within] @ root).T)
    return basis @ basis.T


@one_thread()
def _loadings_of_chunk(
    model: Model, estimates: Estimates, shared_ids: pd.Index, careers: Careers
) -> tuple[list[_Loadings], int]:
    """Return each group's loadings, and 0 if the ids may only number each career, or else 1."""
    design = model.design
    codes, ids = clean_paper_ids(careers.papers["paper"])
    places = np.append(shared_ids.get_indexer(ids), -1)[codes]
    impact = careers.papers["impact"].to_numpy()
    chunk = summarise(design, estimates.problem.variables, careers)
    encoded = design.papers.encode(careers)

    gradients = {}
    moments = []  # by group and variable
    for group, members in chunk.by_group.items():
        variables = estimates.problem.variables[group]
        gradients[group] = GradientLoadings(estimates.solution, group, members)
        outcomes = [variables.outcomes.index(name) for name in design.papers.outcomes]
        moments.append(list(map(gradients[group].mean_outcome, outcomes)))
        if model.has_productivity:
            place = variables.person_variables.index("log_n")
            moments[-1].append(gradients[group].person_variable(place))
    by_variable = [_standardized(list(by_group)) for by_group in zip(*moments, strict=True)]

    parts = []
    for (group, members), *pairs in zip(chunk.by_group.items(), *by_variable, strict=True):
        is_member = chunk.group_codes == group
        rows = np.flatnonzero((places >= 0) & ~np.isnan(impact) & is_member[careers.owners])
        sharers, owners = np.unique(
            (np.cumsum(is_member) - 1)[careers.owners[rows]], return_inverse=True
        )
        variables = estimates.problem.variables[group]
        covariates = covariate_matrix(encoded, variables.paper_covariates, rows)
        outcomes = [variables.outcomes.index(name) for name in design.papers.outcomes]
        for_deviations = []
        if covariates is not None:
            for_deviations = [
                gradients[group].deviations(outcome, covariates, sharers, owners)
                for outcome in outcomes
            ]
        parts.append(
            _Loadings(
                ids=chunk.ids[is_member][sharers],
                n_papers=members.paper_counts(outcomes[0])[sharers].astype(float),
                for_means=[for_means[sharers] for for_means, _ in pairs],
                for_squares=[for_squares[sharers] for _, for_squares in pairs],
                papers=places[rows],
                owners=owners,
                impact=impact[rows],
                for_deviations=for_deviations,
            )
        )
    return parts, int(not all_start_at_one(careers))
