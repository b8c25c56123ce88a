"""What a fit expects: of each paper for its covariates, of each researcher, and of their outcome."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, citations_and_h_index
from qsem.engine.between.joint import OUTCOME, JointObjective
from qsem.engine.between.researchers import prior_of
from qsem.engine.ram import implied
from qsem.engine.within.evidence import Normal
from qsem.errors import ModelError, quote
from qsem.estimation.summarising import summaries_of
from qsem.model.model import ADJUSTED_IMPACT
from qsem.model.terms import Term, covariate_matrix
from qsem.results.analysis import Analysis
from qsem.results.quantities import Quantities
from qsem.syntax.table import BETWEEN, REGRESSION


class Expectations(NamedTuple):
    """What the person variables alone say of each researcher's part of impact."""

    mean: Floats
    variance: Floats
    luck: Floats  # the variance of luck in their group


class Drift(NamedTuple):
    """Both are 0 for a constant Q."""

    variance: float
    persistence: float


def paper_offsets(analysis: Analysis, careers: Careers) -> Floats:
    """Return what each paper's year and covariates add to its impact."""
    design = analysis.model.design
    encoded = design.papers.encode(careers)
    paper_groups = design.group_codes(careers)[careers.owners]
    offsets = np.zeros(len(careers.papers))
    for group, slopes in enumerate(analysis.paper_slopes):
        rows = np.flatnonzero(paper_groups == group)
        covariates = covariate_matrix(encoded, list(slopes), rows)
        if covariates is not None:
            offsets[rows] = covariates.times(np.array(list(slopes.values()))[covariates.covariates])
    return offsets


def adjusted_impact(analysis: Analysis, careers: Careers) -> pd.Series:
    """Return each paper's impact less the effects of its year and covariates, by researcher."""
    analysis.model.check_allows(ADJUSTED_IMPACT)
    impact = careers.papers["impact"].to_numpy() - paper_offsets(analysis, careers)
    return pd.Series(impact, careers.researchers.index.take(careers.owners), name="impact")


def drift_of(analysis: Analysis) -> Drift:
    """Return the estimates of drift, which all groups share."""
    values = Quantities(analysis.estimates, 0)
    return Drift(values.drift("variance").value, values.drift("persistence").value)


def expectations(analysis: Analysis, careers: Careers) -> Expectations:
    """Return what is expected of each researcher before their papers are seen."""
    design = analysis.model.design
    estimates = analysis.estimates
    group_codes = design.group_codes(careers)
    person_columns = design.person_columns(careers)
    expected = Expectations(*np.empty((3, len(group_codes))))
    for group in np.unique(group_codes).tolist():
        members = np.flatnonzero(group_codes == group)
        variables = estimates.problem.variables[group]
        moments = implied(estimates.structure.rams[group], estimates.solution.parameters)
        people = summaries_of(variables, [], person_columns, members)
        prior = prior_of(moments, people, variables.index[BETWEEN, "impact"])
        expected.mean[members] = prior.mean
        expected.variance[members] = prior.variance
        expected.luck[members] = Quantities(estimates, group).luck("impact").value
    return expected


def chances(analysis: Analysis, outcome: object) -> pd.Series:
    """Return each researcher's chance of a yes, given all their data but that outcome."""
    from scipy.special import ndtr

    binary = analysis.model.design.binary
    is_its_name = outcome is None or (
        isinstance(outcome, str) and binary and outcome == binary.label
    )
    if binary is None or not is_its_name:
        has = "has none" if binary is None else f"has {quote(binary.label)}"
        raise ModelError(
            f"predict takes a yes-or-no outcome of the model, as in 'prize ~ Q + N'. This fit {has}, "
            f"not {quote(outcome)}. It gives chances for the fitted researchers only."
        )
    careers = analysis.dataset.careers()
    groups = analysis.model.design.group_codes(careers)
    values = np.empty(len(groups))
    for group in range(analysis.estimates.n_groups):
        mean, variance = _propensity(analysis, group)
        values[groups == group] = ndtr(mean / np.sqrt(variance))
    return pd.Series(values, careers.researchers.index, name=binary.label)


def chances_with_higher_q(analysis: Analysis, group: int) -> tuple[float, float] | None:
    """Return a group's mean chance, and that with a Q that is one standard deviation higher.

    The other predictors stay as they are. There is no result unless Q is among the predictors.
    """
    from scipy.special import ndtr

    table = analysis.model.table
    place = table.places.get((group, BETWEEN, table.binary, REGRESSION, "Q"))
    if place is None:
        return None
    values = Quantities(analysis.estimates, group)
    shift = (values.estimate(place) * values.variance(BETWEEN, "Q").sqrt()).value
    mean, variance = _propensity(analysis, group)
    before, after = ndtr([mean, mean + shift] / np.sqrt(variance)).mean(axis=1)
    return float(before), float(after)


def discrimination(analysis: Analysis) -> dict[str, float]:
    """Return the AUC of the model's chances and of the usual indices, among the fitted researchers.

    That is the chance that someone with a yes is placed above someone with a no.
    """
    design = analysis.model.design
    assert design.binary is not None
    careers = analysis.dataset.careers()
    outcomes = design.person_columns(careers)[design.binary.name]
    is_known = ~np.isnan(outcomes)
    citations, h_index = citations_and_h_index(careers)
    model = chances(analysis, None).to_numpy()
    scores = {"model": model, "h_index": h_index, "total_citations": citations}
    is_yes = outcomes[is_known] == design.binary.yes
    return {name: _area(np.nan_to_num(score[is_known]), is_yes) for name, score in scores.items()}


def outcome_results(analysis: Analysis) -> dict[str, object] | None:
    """Return what the summary says of a yes-or-no outcome, and everyone's chance."""
    binary = analysis.model.design.binary
    if binary is None:
        return None
    groups = range(analysis.estimates.n_groups)
    return {
        "name": binary.label,
        "auc": discrimination(analysis),
        "mean_chance_and_with_one_sd_more_q": [
            chances_with_higher_q(analysis, one) for one in groups
        ],
        "chances": chances(analysis, None).rename(index=str),
    }


def _area(scores: Floats, is_yes: np.ndarray) -> float:
    ranks = pd.Series(scores).rank().to_numpy()
    return float((ranks[is_yes].mean() - (is_yes.sum() + 1) / 2) / (~is_yes).sum())


def _propensity(analysis: Analysis, group: int) -> Normal:
    """Return what all data but their own outcome say of the variable behind each one's outcome."""
    solution = analysis.estimates.solution
    assert isinstance(solution.objective, JointObjective)
    return solution.objective.knowledge(solution.maximum.point, group).priors[OUTCOME]


def adjustments(analysis: Analysis) -> tuple[Term, ...]:
    """Return the papers' terms, with only the effects that bear on impact in some group."""
    used = {name for slopes in analysis.paper_slopes for name, slope in slopes.items() if slope}
    terms = (
        term.keeping(lambda effect: effect.name in used)
        for term in analysis.model.design.papers.terms
    )
    return tuple(term for term in terms if term.all_effects)
