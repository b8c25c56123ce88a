"""What a fit of an event says: its effect, that effect by years since, and the recipients' course."""

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, years_of
from qsem.engine.within.drift import DriftPapers, Weighing, q_of_cells
from qsem.engine.within.papers import PaperRows
from qsem.errors import ModelError
from qsem.model.events import AFTER_EVENT, years_since_event
from qsem.results.analysis import Analysis
from qsem.results.predictions import adjusted_impact, drift_of, expectations
from qsem.results.tables import by_group, parameter_table

_SPANS = {"1-2": 1, "3-5": 3, "6-10": 6, "11+": 11}  # with their first years since the event
_COLUMNS = ["est", "se", "ci_lower", "ci_upper"]
_EFFECTS = ["est", "ci_lower", "ci_upper"]
TIMES = ["times", "times_lower", "times_upper"]
_SHARES = (np.arange(1_000) + 0.5) / 1_000  # the quantiles that stand for all papers
_LOG_MULTIPLES = np.linspace(-7, 7, 281)


def _effects_on_impact(analysis: Analysis, names: list[str]) -> list[pd.DataFrame]:
    """Return each group's rows of `parameters` for these free effects on impact, by their names."""
    table = parameter_table(analysis.estimates)
    table = table[(table["lhs"] == "impact") & table["rhs"].isin(names) & table["free"]]
    if not analysis.groups:
        return [table.set_index("rhs")]
    return [table[table["group"] == group].set_index("rhs") for group in analysis.groups]


def multiples(analysis: Analysis, names: list[str]) -> list[pd.DataFrame]:
    """Return the same rows, with each effect as a multiple of citations: `times`, and its interval.

    An effect on ln(citations + 1) understates that multiple, the more so the less papers are cited. So
    it is the m by which these papers' citations must be divided to lower their impact by the effect.
    """
    careers = analysis.dataset.careers()
    papers = careers.papers
    group_codes = analysis.model.design.group_codes(careers)[careers.owners]
    is_log_of_citations = analysis.model.for_counts or (papers["impact"] < 0).any()
    tables = []
    for group, rows in enumerate(_effects_on_impact(analysis, names)):
        table = rows.reindex(columns=[*rows, *TIMES])
        for name, effects in zip(rows.index, rows[_EFFECTS].to_numpy(), strict=True):
            impact = papers["impact"][(papers[name] == 1) & (group_codes == group)].dropna()
            if not is_log_of_citations:
                effects = _on_log_citations(effects, impact.to_numpy())
            table.loc[name, TIMES] = np.exp(effects)
        tables.append(table)
    return tables


def effects_by_span(analysis: Analysis) -> pd.DataFrame:
    """Fit again with an effect for each span of years since the event, and return those."""
    specification = analysis.model.specification
    careers = analysis.dataset.careers()
    years_since = _years_since(analysis, careers, "event_effects()")
    if AFTER_EVENT in specification.syntax_names():
        raise ModelError(
            f"event_effects() puts an effect for each span of years in place of {AFTER_EVENT}, which "
            "this model's syntax names. Use a fit without that."
        )
    has_count = careers.papers["impact"].notna().to_numpy()
    places = np.searchsorted(list(_SPANS.values()), np.nan_to_num(years_since), side="right")
    names = [f"{AFTER_EVENT} {span}" for span in _SPANS]
    in_span = {name: has_count & (places == place) for place, name in enumerate(names, 1)}
    columns = {name: 1.0 * flags for name, flags in in_span.items() if flags.any()}
    with_spans = analysis.refitted(
        analysis.dataset.with_paper_columns(columns),
        event=None,
        former_event=specification.event,
        paper_covariates=(*columns, *specification.paper_covariates),
    )

    group_codes = analysis.model.design.group_codes(careers)
    tables = []
    for group, rows in enumerate(multiples(with_spans, names)):
        people = [np.unique(careers.owners[in_span[name]]) for name in rows.index]
        n_researchers = [np.count_nonzero(group_codes[owners] == group) for owners in people]
        spans = pd.Index(rows.index.str.removeprefix(f"{AFTER_EVENT} "), name="years_since_event")
        table = rows[_COLUMNS + TIMES].assign(n_researchers=n_researchers)
        tables.append(table.set_axis(spans))
    return by_group(analysis.groups, tables)


def course(analysis: Analysis) -> pd.DataFrame:
    """Return the recipients' impact in each year since the event, above that of the typical person.

    The columns are `observed` with its `se`, what was `expected` from the papers up to the event, and
    `n_researchers`. Each person counts once in a year. Year, career curve and covariates are taken out.
    """
    careers = analysis.dataset.careers()
    years_since = _years_since(analysis, careers, "This figure")
    group_codes = analysis.model.design.group_codes(careers)
    effects = np.array([slopes.get(AFTER_EVENT, 0.0) for slopes in analysis.paper_slopes])
    impact = adjusted_impact(analysis, careers).to_numpy()
    impact = impact + effects[group_codes[careers.owners]] * (years_since > 0)

    typical = expectations(analysis, careers).mean.mean()
    papers = pd.DataFrame(
        {
            "years_since_event": years_since,
            "researcher": careers.owners,
            "observed": impact - typical,
            "expected": _expected_from_the_record(analysis, careers, impact, years_since) - typical,
        }
    )
    people = papers.dropna().groupby(["years_since_event", "researcher"]).mean()
    by_year = people.groupby(level=0)
    return by_year.mean().assign(se=by_year["observed"].sem(), n_researchers=by_year.size())


def _on_log_citations(effects: Floats, impact: Floats) -> Floats:
    """Return the logarithms of the multiples that have raised these papers' mean impact so much."""
    citations = np.expm1(np.quantile(impact, _SHARES, method="inverted_cdf"))
    without = np.log1p(np.outer(np.exp(-_LOG_MULTIPLES), citations)).mean(axis=1)
    gains = np.log1p(citations).mean() - without
    return np.interp(effects, gains, _LOG_MULTIPLES, left=-np.inf, right=np.inf)


def _expected_from_the_record(
    analysis: Analysis, careers: Careers, impact: Floats, years_since: Floats
) -> Floats:
    """Return the Q in each recipient's paper's year, given only their papers up to the event."""
    prior = expectations(analysis, careers)
    drift = drift_of(analysis)
    years = years_of(careers)
    is_of_recipient = ~np.isnan(impact + years_since)
    expected = np.full(len(impact), np.nan)
    for luck in np.unique(prior.luck[careers.owners[is_of_recipient]]):  # which goes by group
        rows = is_of_recipient & (prior.luck[careers.owners] == luck)
        weights = 1.0 * (years_since[rows] <= 0)
        sums = PaperRows.of(
            careers.owners[rows], len(prior.luck), impact[rows, None], None, weights
        )
        papers = DriftPapers.of(sums, years[rows])
        weighing = Weighing(papers, drift.variance / luck, drift.persistence)
        q = q_of_cells(weighing, prior.mean, prior.variance / luck)
        expected[rows] = q[papers.cells.paper_cells]
    return expected


def _years_since(analysis: Analysis, careers: Careers, subject: str) -> Floats:
    column = analysis.model.specification.event
    if column is None:
        raise ModelError(f"{subject} needs a fit with event= (--event).")
    return years_since_event(careers, column)
