"""Events such as grants: which papers come after one, and how they are made comparable.

The effect is that of a paper covariate. What makes it hold is the drift in the model, which expects
that the good years before an event will pass.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats
from qsem.data.careers import INDICES, Careers, labels_of, years_of
from qsem.data.columns import lookup
from qsem.data.dataset import Dataset
from qsem.data.options import as_names
from qsem.data.records import FIRST_YEAR, LAST_YEAR, unchecked_years
from qsem.errors import ModelError, counted, listing, quote
from qsem.model.career_time import check_has_years
from qsem.model.specification import Specification
from qsem.model.variables import person_values, resolve, varies
from qsem.model.years import are_recent_papers_less_cited, pool_years
from qsem.notes import Note, NoteKind, without_kind

AFTER_EVENT = "after_event"

_CONVERSION_NOTE = Note(
    "Citations are converted to those of the average year, since young papers would otherwise hide "
    "the recipients' lead.",
    NoteKind.CONVERSION,
)
_FEWEST_RECIPIENTS = 2
_LARGEST_SHARE_OF_RECIPIENTS = 0.9
_MULTIPLES = np.exp(np.linspace(-9, 5, 141))  # among which a year's is looked for
_QUANTILES = np.linspace(0.001, 0.999, 500)


def with_event(dataset: Dataset, specification: Specification) -> Dataset:
    """Return the data with the column AFTER_EVENT, and with the impact that its effect is fitted to.

    The data of a fit with an event may come here again, for another model.
    """
    (column,) = resolve(dataset, [str(specification.event)], "column of events")
    check_has_years(dataset.has_years(), "event= (--event)")
    dataset = _as_counted(dataset)
    careers = dataset.careers()
    has_event = ~np.isnan(event_years(careers, column))
    years_since = years_since_event(careers, column)
    for where, is_member in _groups(dataset, specification).items():
        _check_some_were_passed_over(has_event[is_member], column, where)
        _check_both_sides(careers, years_since, is_member, column, where)
    _check_nothing_foretells(dataset, specification, has_event)

    impact, notes = _usable_impact(careers, years_since)
    # A count family's year effects multiply already, and a negative impact is of no count.
    may_convert = not specification.for_counts and not (impact < 0).any()
    wants_years = specification.year_effects is not False
    if may_convert and wants_years and are_recent_papers_less_cited(dataset):
        impact = _as_in_the_average_year(impact, years_of(careers))
        notes.append(_CONVERSION_NOTE)
    return dataset.with_paper_columns(
        {"impact": impact, AFTER_EVENT: 1.0 * (years_since > 0)}, notes
    )


def check_name_is_free(dataset: Dataset) -> None:
    """Refuse a user's data that have a column AFTER_EVENT of their own."""
    if AFTER_EVENT in dataset.variables():
        raise ModelError(
            f"event= works out {AFTER_EVENT} from the years, but the data have such a column "
            "already. Rename it."
        )


def event_years(careers: Careers, column: str) -> Floats:
    """Return the year of each researcher's event, or NaN if they had none."""
    advice = "Give each person the year of their event, and leave it empty for those who had none."
    if varies(careers, column):
        raise ModelError(
            f"{quote(column)} differs between the papers of one person. {advice} Of several "
            "events, take the first."
        )
    values = person_values(careers, column)
    years = unchecked_years(values.astype(float) if values.dtype == bool else values)
    is_no_year = (years < FIRST_YEAR) | (years > LAST_YEAR)
    if is_no_year.any():
        row = int(is_no_year.argmax())
        raise ModelError(
            f"{quote(column)} is {quote(values.iloc[row])} for {quote(values.index[row])}, which is "
            f"no year. {advice}"
        )
    if np.isnan(years).all():
        raise ModelError(f"{quote(column)} is empty for everyone. {advice}")
    return years


def years_since_event(careers: Careers, column: str) -> Floats:
    """Return each paper's year less that of its author's event, or NaN if either is lacking."""
    return years_of(careers) - event_years(careers, column)[careers.owners]


def papers_by_side(careers: Careers, years_since: Floats) -> Floats:
    """Return each researcher's numbers of papers with a count, up to their event and after it.

    The shape is (2, researchers).
    """
    has_count = careers.papers["impact"].notna().to_numpy()
    n_before = np.bincount(careers.owners, has_count & (years_since <= 0))
    n_after = np.bincount(careers.owners, has_count & (years_since > 0))
    return np.array([n_before, n_after])


def _as_counted(dataset: Dataset) -> Dataset:
    """Undo any conversion. Papers that have been left out stay so."""
    if _CONVERSION_NOTE not in dataset.notes:
        return dataset
    papers = dataset.careers().papers
    impact = np.log1p(papers["citations"]).where(papers["impact"].notna())
    dataset = dataset.with_paper_columns({"impact": impact})
    return replace(dataset, notes=without_kind(dataset.notes, NoteKind.CONVERSION))


def _groups(dataset: Dataset, specification: Specification) -> dict[str, Flags]:
    """Flag everyone, and then each group's members, under the words for them in a message."""
    groups = {"": np.ones(dataset.n_researchers, dtype=bool)}
    for column in resolve(dataset, as_names(specification.group), "group"):
        values = person_values(dataset.careers(), column)
        for value in values.dropna().unique():
            groups[f" with {column} {quote(value)}"] = values.isin([value]).to_numpy()
    return groups


def _check_some_were_passed_over(has_event: Flags, column: str, where: str) -> None:
    if has_event.mean() > _LARGEST_SHARE_OF_RECIPIENTS:
        raise ModelError(
            f"{has_event.sum():,} of the {len(has_event):,} researchers{where} have a year in "
            f"{quote(column)}. The people who were passed over are needed too: only they show how "
            "good the recipients' years had been, and without them a worthless grant seems to do "
            "harm. Add everyone who could have been chosen, with an empty year."
        )


def _check_both_sides(
    careers: Careers, years_since: Floats, is_member: Flags, column: str, where: str
) -> None:
    n_before, n_after = papers_by_side(careers, years_since)[:, is_member]
    n_recipients = np.count_nonzero(n_before * n_after)
    if n_recipients >= _FEWEST_RECIPIENTS:
        return
    lacking = "both before and after"
    if not n_after.any():
        lacking = "after"
    elif not n_before.any():
        lacking = "before or in"
    years = years_of(careers)
    raise ModelError(
        f"{'Only one person' if n_recipients else 'Nobody'}{where} has papers with a count {lacking} "
        f"a year in {quote(column)}, so no effect can be told. The papers are from "
        f"{np.nanmin(years):.0f} to {np.nanmax(years):.0f}. Check those years, and that the careers "
        "are whole."
    )


def _check_nothing_foretells(
    dataset: Dataset, specification: Specification, has_event: Flags
) -> None:
    """Refuse a variable that marks the recipients, such as "funded" or the grant's amount."""
    careers = dataset.careers()
    names = [*specification.covariates, *specification.paper_covariates]
    names += specification.syntax_names(unless_with=AFTER_EVENT)  # the effect may depend on these
    available = dataset.variables()
    for written in names:
        name = lookup(written, available)
        if name is None or name in INDICES or varies(careers, name):
            continue
        codes, _ = pd.factorize(person_values(careers, name), use_na_sentinel=False)
        of_others = np.unique(codes[~has_event])
        if len(of_others) == 1 and of_others[0] not in codes[has_event]:
            raise ModelError(
                f"{quote(name)} says who has the event. That depends on papers to come, so allowing "
                "for it would make a worthless grant seem to do harm. Leave it out of the model."
            )


def _usable_impact(careers: Careers, years_since: Floats) -> tuple[Floats, list[str]]:
    """Return the impact, with NaN for papers that would bias the effect, and notes on those."""
    n_before, n_after = papers_by_side(careers, years_since)
    lacks_record = (n_before == 0) & (n_after > 0)
    people = listing(labels_of(careers.researchers[lacks_record]), 5)
    unusable = {
        "they have no year": np.isnan(years_of(careers)),
        f"they are by people with no paper before their event ({people}), and what those were "
        "chosen for would pass for an effect": lacks_record[careers.owners],
    }
    impact = careers.papers["impact"].to_numpy(copy=True)
    notes: list[str] = []
    for reason, is_unusable in unusable.items():
        n_papers = int((is_unusable & ~np.isnan(impact)).sum())
        if n_papers:
            papers = counted(n_papers, "paper")
            notes.append(Note(f"The counts of {papers} are left out: {reason}.", NoteKind.EVENT))
        impact[is_unusable] = np.nan
    return impact, notes


def _as_in_the_average_year(impact: Floats, years: Floats) -> Floats:
    """Return ln(1 + citations / m), where m is the multiple of the paper's pool of years.

    It is the multiple by which the citations of all papers, rounded again, get that pool's mean impact.
    The year effects of the fit take up what is left, such as who published in those years.
    """
    is_known = ~np.isnan(impact)
    citations = np.expm1(impact[is_known])
    known_years = years[is_known].astype(np.intp)
    n_papers = np.bincount(known_years, minlength=LAST_YEAR + 1)
    pools = pool_years(n_papers, n_papers).level_of_year()[known_years]
    means = np.bincount(pools, impact[is_known]) / np.bincount(pools)

    multiplied = np.outer(_MULTIPLES, np.quantile(citations, _QUANTILES))
    multiples = np.interp(means, np.log1p(multiplied.round()).mean(axis=1), _MULTIPLES)
    converted = impact.copy()
    converted[is_known] = np.log1p(citations / multiples[pools])
    return converted
