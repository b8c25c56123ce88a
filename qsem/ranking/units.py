"""Ranking units, such as departments, by the mean Q of the population that each draws its people from.

Given the variance of Q within units, a unit is to its members what a researcher is to their papers.
So each unit is summarised as a career is, and is then ranked in the same way. That variance is
integrated over on a few nodes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.data.options import as_names
from qsem.data.repeats import paper_keys
from qsem.engine.projection import Sums
from qsem.engine.quadrature import hermite_nodes, normal_approximation
from qsem.errors import ModelError, quote
from qsem.model.specification import LOGNORMAL
from qsem.model.units import unit_codes, unit_names
from qsem.ranking.adjustments import columns_to_adjust
from qsem.ranking.career_summaries import CareerSummaries, career_summaries
from qsem.ranking.estimation import Companion, fit_companion
from qsem.ranking.grid import Grid, Marginal, Mode, RegressionData, grid_with_mass, log_prior
from qsem.ranking.posterior import JointPosterior
from qsem.ranking.sharing import Discounts, sharing_of
from qsem.ranking.table import Basis, Context, Ranking, checked_top, ranking_of
from qsem.results.analysis import Analysis
from qsem.threads import one_thread

_N_POINTS = 3


class _Given(NamedTuple):
    """The units at one variance of Q within them."""

    summaries: CareerSummaries
    marginal: Marginal
    mode: Mode
    log_factor: float  # what the marginal's density lacks


class _Units:
    """The members' summaries, and who is in which unit."""

    def __init__(self, companion: Companion, careers: Careers, members: Sums) -> None:
        self._companion = companion
        self._members = members
        self._people = career_summaries(
            companion.parts["terms"],
            companion.parts["mean_log_n"],
            None,
            companion.correct(careers),
        )
        self.sharing = sharing_of(careers)

        # Productivity is judged within units, since its part in a unit's mean Q belongs to the unit.
        sizes = np.bincount(members.codes)
        log_n = self._people.predictors[:, 1:]
        self._log_n = log_n - (members.of(log_n) / sizes[:, None])[members.codes]
        mode = companion.mode
        predicted = self._log_n @ mode.coefficients[1 : 1 + log_n.shape[1]]
        luck = companion.marginal.at(mode.ratio, mode.variances).luck
        self._of_productivity = predicted @ predicted / (len(log_n) - len(sizes)) / luck / sizes

    def given(self, ratio: float) -> _Given:
        """Return the units, if the members' Q has this variance around theirs, in units of luck."""
        people = self._people
        members = self._members
        weights = people.weights / (1 + people.weights * ratio)
        totals = members.of(weights)
        columns = np.column_stack([people.means, self._log_n, people.covariates])
        means = members.of(columns, weights) / np.where(totals > 0, totals, 1)[:, None]
        deviations = columns - means[members.codes]
        scatter = (deviations.T * weights) @ deviations
        of_papers = np.delete(np.arange(len(scatter)), 1 + np.arange(self._log_n.shape[1]))
        scatter[np.ix_(of_papers, of_papers)] += people.scatter * self._companion.discounts.within

        errors = self._of_productivity + self._of_shared_papers(weights, totals)
        summaries = CareerSummaries(
            weights=totals / (1 + totals * errors),
            means=means[:, 0],
            covariates=means[:, 1:],
            predictors=np.ones((len(totals), 1)),
            scatter=scatter,
        )
        n_people = np.count_nonzero(people.weights)
        n_papers = n_people + (people.weights.sum() - n_people) * self._companion.discounts.within
        data = RegressionData.of_summaries(summaries, n_papers)
        marginal = Marginal(data, self._companion.marginal.pooling, Discounts())
        log_determinant = np.log1p(people.weights * ratio).sum() + np.log1p(totals * errors).sum()
        log_factor = log_prior(np.array([ratio])) - log_determinant / 2
        return _Given(summaries, marginal, marginal.mode(self._companion.mode), log_factor)

    def log_density(self, log_ratio: Floats) -> float:
        """Return the log posterior of the logarithm (1,) of that variance, at the others' mode."""
        given = self.given(float(np.exp(log_ratio[0])))
        ratio, variances, _ = given.mode
        of_others = np.log(ratio) / 2 + log_prior(variances)
        return given.marginal.at(ratio, variances).log_density + of_others + given.log_factor

    def _of_shared_papers(self, weights: Floats, totals: Floats) -> Floats | float:
        """Return what the correlations of a unit's members add to the variance of its mean."""
        from scipy.sparse import csr_array

        if self.sharing is None:
            return 0.0
        everyone = np.arange(len(weights))
        in_units = csr_array((np.sqrt(weights), (self._members.codes, everyone)))
        loadings = self.sharing.loadings
        of_all_pairs = (in_units @ loadings).power(2).sum(axis=1)
        of_oneself = self._members.of(loadings.power(2).sum(axis=1), weights)
        return np.maximum(of_all_pairs - of_oneself, 0) / np.where(totals > 0, totals, 1) ** 2


@one_thread()
def rank_units(analysis: Analysis, top: int | None, adjust: object) -> Ranking:
    """Rank a fit's units. People without a unit bear on the variances, and are not ranked."""
    column = analysis.model.design.unit
    if column is None:
        raise ModelError("Ranking units needs a fit with units. Give unit='department' (--unit).")
    names = columns_to_adjust(analysis.dataset, adjust)
    if column in as_names(adjust):
        raise ModelError(
            f"Units that are adjusted for {quote(column)} cannot differ. Leave it out."
        )
    companion = fit_companion(analysis, [name for name in names if name != column], LOGNORMAL)
    careers = companion.dataset.careers()
    codes, labels = unit_codes(unit_names(careers, column))
    top = checked_top(top, len(labels))

    units = _Units(companion, careers, Sums.by(codes))
    grid, by_node = _posterior(units, companion.mode.ratio)
    named = [_first_rows(summaries, len(labels)) for summaries in by_node]
    terms = companion.parts["terms"]
    remark = (
        f"Q is the mean of the population from which each {column} draws its people, so a small one is "
        "shrunk toward the typical Q, and has a wide interval."
    )
    basis = Basis(
        careers=_as_careers(careers, codes, labels, has_shared_papers=units.sharing is not None),
        posterior=JointPosterior(grid, named, None, 0.0),
        outlook=None,
        top=top,
        adjusted_for=tuple(dict.fromkeys(term.title for term in terms)),
        is_pooled=any(term.is_pooled for term in terms),
        left_out=companion.parts["left_out"],
        context=Context(f"the {len(labels):,} units", are_everyone=True, remarks=(remark,)),
        is_simulated=careers.is_simulated,
    )
    return ranking_of(basis)


def _posterior(units: _Units, start: float) -> tuple[Grid, list[CareerSummaries]]:
    """Return the nodes of all variances within units as one grid, and the summaries at each node."""
    mode, covariance = normal_approximation(units.log_density, np.log([start]))
    grids = []
    log_masses = []
    by_node = []
    for log_ratio, log_width in zip(*hermite_nodes(mode, covariance, _N_POINTS), strict=True):
        given = units.given(float(np.exp(log_ratio[0])))
        grid, log_mass = grid_with_mass(given.marginal, given.mode)
        grids.append(grid)
        log_masses.append(log_mass + given.log_factor + log_width)
        by_node += [given.summaries] * len(grid.weights)

    masses = np.exp(np.array(log_masses) - max(log_masses))
    return Grid(
        weights=np.concatenate(
            [one.weights * mass / masses.sum() for one, mass in zip(grids, masses, strict=True)]
        ),
        ratios=np.concatenate([one.ratios for one in grids]),
        luck=np.concatenate([one.luck for one in grids]),
        coefficients=np.concatenate([one.coefficients for one in grids]),
        roots=np.concatenate([one.roots for one in grids]),
        freedom=grids[0].freedom,
    ), by_node


def _first_rows(summaries: CareerSummaries, n_rows: int) -> CareerSummaries:
    return replace(
        summaries,
        weights=summaries.weights[:n_rows],
        means=summaries.means[:n_rows],
        covariates=summaries.covariates[:n_rows],
        predictors=summaries.predictors[:n_rows],
    )


def _as_careers(
    careers: Careers, codes: np.ndarray, labels: pd.Index, has_shared_papers: bool
) -> Careers:
    """Return each unit's papers as one career, in which a paper of several members stands once."""
    owners = codes[careers.owners]
    is_kept = owners < len(labels)
    if has_shared_papers:
        is_kept &= ~pd.Index(paper_keys(owners, careers.papers["paper"])).duplicated()
    units = pd.DataFrame(
        {
            "n_researchers": np.bincount(codes)[: len(labels)],
            "n_papers": np.bincount(owners[is_kept], minlength=len(labels)),
        },
        labels.rename("unit"),
    )
    papers = careers.papers[is_kept].filter(["citations", "impact"])
    return replace(
        careers, papers=papers, researchers=units, owners=owners[is_kept], aliases={}, absent=()
    )
