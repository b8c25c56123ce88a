"""Whether a fit's effects survive the other models that a referee would ask about."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import years_of
from qsem.data.dataset import PAPERS, Dataset
from qsem.data.reader import with_columns
from qsem.errors import ModelError, QsemError, quote
from qsem.model.events import AFTER_EVENT
from qsem.model.variables import paper_values, person_values, varies
from qsem.progress import progress_bar
from qsem.ranking.model.adjustments import DOCUMENT_TYPE, columns_of_kind, recognised_columns
from qsem.ranking.model.papers import LARGEST_WHOLE_TEAM, CountedPapers, paper_columns
from qsem.results.analysis import Analysis
from qsem.results.predictions import paper_offsets
from qsem.syntax.table import REGRESSION
from qsem.threads import one_thread

AS_FITTED = "As fitted"
WITH_DRIFT = "With drift"

_ALREADY = "The fitted model has that already."
_MOST_UNKNOWN_TEAMS = 0.1  # as a share of the papers


class Alternatives(NamedTuple):
    """The fit and its alternatives by their names, and the reason for each that is lacking."""

    fits: dict[str, Analysis]
    not_fitted: dict[str, str]


@one_thread()
def alternatives(analysis: Analysis) -> Alternatives:
    """Make each other choice on its own, as far as the data allow."""
    choices: dict[str, Callable[[Analysis], Analysis]] = {
        "With year effects": _with_year_effects,
        "With document type": partial(_with_categories, DOCUMENT_TYPE),
        "With field": partial(_with_categories, "field"),
        WITH_DRIFT: _with_drift,
        "With departments": _with_departments,
        "Negative binomial": _negative_binomial,
        "Without each one's best paper": _without_best_papers,
        "Without large collaborations": _without_large_teams,
    }
    fits = {AS_FITTED: analysis}
    not_fitted = {}
    for name, refit in progress_bar("Refitting", "models", choices.items()):
        try:
            fits[name] = refit(analysis)
        except QsemError as error:
            not_fitted[name] = str(error)
    return Alternatives(fits, not_fitted)


def _with_year_effects(analysis: Analysis) -> Analysis:
    if analysis.model.year_effects.on:
        raise ModelError(_ALREADY)
    if not analysis.dataset.has_years():
        raise ModelError("The papers have no years.")
    other = analysis.with_year_effects
    if not other.model.year_effects.on:
        raise ModelError("The papers fill only one pool of years.")
    return other


def _with_categories(kind: str, analysis: Analysis) -> Analysis:
    """Add the column of document types, or that of fields, as a paper covariate."""
    dataset = _with_recognised_columns(analysis)
    papers = CountedPapers(dataset.careers(), None)
    names = columns_of_kind(papers, kind)
    if not names:
        raise ModelError(f"No column with the {kind} was found.")
    specification = analysis.model.specification
    for name in specification.names():
        if columns.lookup(name, names):
            raise ModelError(f"The fitted model has {quote(name)} already.")
    column = names[0]
    if papers.values(column).nunique(dropna=False) == 1:
        raise ModelError(f"{quote(column)} is the same for all papers.")
    categories = _as_categories(paper_values(papers.careers, PAPERS, column))
    return analysis.refitted(
        dataset.with_paper_columns({column: categories}),
        paper_covariates=(*specification.paper_covariates, column),
    )


def _as_categories(values: pd.Series) -> pd.Categorical:
    """Return a column as categories, even if they are numbers. The commonest is the reference."""
    return pd.Categorical(values, values.value_counts().index.tolist())


def _with_drift(analysis: Analysis) -> Analysis:
    if analysis.model.has_drift:
        raise ModelError(_ALREADY)
    if not analysis.dataset.has_years():
        raise ModelError("The papers have no years.")
    return analysis.refitted(drift=True)


def _with_departments(analysis: Analysis) -> Analysis:
    specification = analysis.model.specification
    if specification.unit is not None:
        raise ModelError(_ALREADY)
    dataset = _with_recognised_columns(analysis)
    careers = dataset.careers()
    names = columns.all_matching(columns.UNIT, list(map(str, dataset.variables())))
    names = [name for name in names if not varies(careers, name)]
    if not names:
        raise ModelError("No column with each person's department was found.")
    factors = set(analysis.model.design.factors)
    for row in analysis.model.table.rows:
        if row.op == REGRESSION and {row.lhs, row.rhs} <= factors:
            raise ModelError(f"{row.lhs} ~ {row.rhs} would be only the effect within departments.")
    # Of a department and its faculty, the department says more.
    finest = max(names, key=lambda name: person_values(careers, name).nunique())
    return analysis.refitted(dataset, unit=finest)


def _negative_binomial(analysis: Analysis) -> Analysis:
    if analysis.model.family == "negative_binomial":
        raise ModelError(_ALREADY)
    if analysis.model.has_drift:
        raise ModelError("Counts cannot have drift.")
    return analysis.refitted(family="negative_binomial")


def _without_best_papers(analysis: Analysis) -> Analysis:
    """Put the mean of each person's other papers, plus the usual lead, in place of their best.

    Merely leaving it out would cost short careers most, and so give an effect to all that goes with
    productivity. The best is chosen net of year and paper covariates, to keep their effects whole.
    """
    careers = analysis.dataset.careers()
    impact = careers.papers["impact"].to_numpy(copy=True)
    adjusted = impact - paper_offsets(analysis, careers)
    papers = pd.DataFrame({"owner": careers.owners, "impact": adjusted, "year": years_of(careers)})
    in_order = papers.dropna(subset="impact").sort_values(["impact", "year"], ascending=False)
    people = in_order.groupby("owner")["impact"].agg(["idxmax", "max", "sum", "size"])
    people = people[people["size"] > 1]
    if people.empty:
        raise ModelError("Nobody has two papers with a count.")

    lead = people["max"] - (people["sum"] - people["max"]) / (people["size"] - 1)
    powers = np.vander(np.log(people["size"]), 3)  # the usual lead is a parabola in ln(papers)
    usual_lead = powers @ np.linalg.lstsq(powers, lead)[0]
    floor = -np.inf if (impact < 0).any() else 0.0  # counts must stay counts
    impact[people["idxmax"]] += usual_lead - lead
    dataset = analysis.dataset.with_paper_columns({"impact": impact.clip(floor)})
    specification = analysis.model.specification
    if specification.event is None:
        return analysis.refitted(dataset)
    # With the event itself, the fit would start from the citations again.
    covariates = (AFTER_EVENT, *specification.paper_covariates)
    return analysis.refitted(
        dataset, event=None, former_event=specification.event, paper_covariates=covariates
    )


def _without_large_teams(analysis: Analysis) -> Analysis:
    """Keep only the papers that are known to have few authors."""
    dataset = _with_recognised_columns(analysis)
    careers = dataset.careers()
    if not paper_columns(careers, columns.TEAM_SIZE):
        raise ModelError("No column with the number of authors was found.")
    papers = CountedPapers(careers, None)
    is_large = papers.shares < 1
    is_unknown = ~is_large & ~(papers.n_authors > 0)
    if is_unknown.mean() > _MOST_UNKNOWN_TEAMS:
        raise ModelError(
            f"The list of authors is cut or unknown for {is_unknown.mean():.0%} of the papers."
        )
    if not is_large.any():
        raise ModelError(
            f"The data give no paper more than {LARGEST_WHOLE_TEAM} authors, perhaps because long "
            "lists were cut."
        )
    impact = careers.papers["impact"].to_numpy(copy=True)
    impact[papers.rows[is_large | is_unknown]] = np.nan
    return analysis.refitted(dataset.with_paper_columns({"impact": impact}))


def _with_recognised_columns(analysis: Analysis) -> Dataset:
    names = [*recognised_columns(analysis.dataset), columns.MIN_AUTHORS]
    return with_columns(analysis.dataset, names)
