"""What a fit adjusts impact for, in a form that can be saved and applied to other papers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Ints
from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.labels import tidy_text
from qsem.data.numbers import is_number_column
from qsem.data.reshape import with_counts
from qsem.engine.summaries import Design
from qsem.errors import DataError, listing, quote
from qsem.estimation.inputs import design_of
from qsem.model.covariates import paper_term
from qsem.model.terms import MISSING, Term, categories, n_plain_values, numbers_of, product, slope
from qsem.results.fitted import Fitted


@dataclass(frozen=True)
class Column:
    name: str
    levels: list[str] | None = None  # None for numbers; the first is the reference
    holds_pools: bool = False  # whether the levels are pools of years


@dataclass(frozen=True)
class Adjustment:
    """One covariate, or one product of several. Without columns, it is 0 on every paper."""

    columns: list[Column]
    centres: dict[str, float]  # of the effects in use, by label
    takes_gaps: bool = False  # in its numbers
    gap_centre: float | None = None  # if those have an effect of their own

    @property
    def title(self) -> str:
        return ":".join(column.name for column in self.columns)


def adjustments_of(fit: Fitted) -> list[Adjustment]:
    papers, used, found = fit.model.papers, fit.paper_effects(), []
    for term in papers.terms:
        own = {
            label: papers.centres[name]
            for label, name in zip(term.labels, term.names, strict=True)
            if name in used
        }
        if term.names == papers.year_names:
            found.append(Adjustment([Column("year", _levels(term), holds_pools=True)], own))
        elif term.sources:
            parts = (
                paper_term(papers.careers, papers.careers, name, papers.counted)
                for name in term.sources
            )
            found.append(Adjustment([Column(part.column, _levels(part)) for part in parts], own))
        else:
            found[-1] = replace(
                found[-1], takes_gaps=True, gap_centre=next(iter(own.values()), None)
            )
    return [each for each in found if each.centres or each.gap_centre]


def members(column: Column, careers: Careers) -> dict[str, Ints]:
    """For each category, the researchers who have a paper with a count in it."""
    rows, size = with_counts(careers), len(careers.researchers)
    if column.levels is None or column.holds_pools:
        return {}
    pairs = np.unique(
        (term_for(column, careers, rows).codes[rows] + 1) * size + careers.owners[rows]
    )
    return {
        level: pairs[pairs // size == place] % size for place, level in enumerate(column.levels)
    }


def _levels(term: Term) -> list[str] | None:
    others = [label[len(term.column) + 1 : -1] for label in term.labels]
    return None if term.reference is None else [term.reference, *others]


def design_for(adjustments: Sequence[Adjustment], careers: Careers, rows: Flags) -> Design | None:
    """The centred covariates of these papers. What the fit has not seen is an error."""
    terms: list[Term] = []
    centres: dict[str, float] = {}
    for number, adjustment in enumerate(adjustments):
        term = product_for(adjustment, careers, rows)
        gaps = np.isnan(term.values)
        if (gaps & rows).any() and not adjustment.takes_gaps:
            raise _unseen(
                careers, gaps & rows, f"no value for {quote(adjustment.title)}", "Fill it in"
            )
        filling = sum(adjustment.centres.values()) if term.reference is None else 0.0
        names = tuple(f"{number} {label}" for label in term.labels)
        terms.append(replace(term, values=np.where(gaps, filling, term.values), names=names))
        centres |= {f"{number} {label}": centre for label, centre in adjustment.centres.items()}
        if adjustment.gap_centre is not None:
            terms.append(replace(slope(MISSING, gaps.astype(float)), names=(str(number),)))
            centres[str(number)] = adjustment.gap_centre
    return design_of(terms, centres, list(centres), rows)


def product_for(adjustment: Adjustment, careers: Careers, rows: Flags) -> Term:
    parts = [term_for(column, careers, rows) for column in adjustment.columns]
    return reduce(product, parts or [slope("", np.zeros(len(rows)))])


def term_for(column: Column, careers: Careers, rows: Flags) -> Term:
    name = columns.lookup(column.name, careers.papers.columns)
    if name is not None:
        values = careers.papers[name]
    elif column.name in careers.researchers:
        values = careers.researchers[column.name].take(careers.owners)
    else:
        raise DataError(
            f"The reference adjusts for {quote(column.name)}, but these papers have no such column. "
            "Add it."
        )
    values = pd.Series(values.array, pd.Index(careers.papers["researcher"]), name=column.name)
    n_plain_values(values)
    if column.levels is None:
        return slope(column.name, numbers_of(_truth_as_numbers(values)))
    if is_number_column(values) and any(
        re.fullmatch(r"-?\d*[.,]\d+", own) for own in column.levels
    ):
        raise DataError(
            f"The reference has {quote(column.name)} as categories, but here it is read as numbers, "
            "among which 1.1 and 1.10 are one. Name it in qsem.read(..., categories=) or --category."
        )
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    texts = tidy_text(pd.Series(distinct, dtype=object).fillna(MISSING))
    places = (_pool_places if column.holds_pools else _level_places)(list(texts), column.levels)
    if (unseen := (places[codes] < 0) & rows).any():
        advice = (
            f"It has {listing(sorted(column.levels, reverse=column.holds_pools), 8)}. Recode it"
        )
        raise _unseen(
            careers, unseen, f"{column.name} {quote(texts[codes[unseen.argmax()]])}", advice
        )
    return categories(column.name, column.levels, np.maximum(places[codes], 0), reference=0)


def _truth_as_numbers(values: pd.Series) -> pd.Series:
    """A column of booleans comes back from a CSV file as text."""
    if is_number_column(values):
        return values
    words = values.astype(str).str.lower()
    return values.astype(object).mask(words == "true", 1).mask(words == "false", 0)


def _level_places(texts: list[str], levels: list[str]) -> Ints:
    def spelled(text: str) -> str:
        return text.casefold().removesuffix(".")

    alike = {spelled(level): place for place, level in enumerate(levels)}
    return np.array(
        [levels.index(text) if text in levels else alike.get(spelled(text), -1) for text in texts]
    )


def _pool_places(texts: list[str], pools: list[str]) -> Ints:
    """Earlier years join the oldest pool, but later ones have had less time than any."""
    dated = sorted(pool for pool in pools if pool != MISSING)

    def pool_of(text: str) -> str:
        if text == MISSING:
            return next((pool for pool in pools if pool.endswith(MISSING)), text)
        if not dated or text > dated[-1].split()[0][-4:]:
            return text
        return max((pool for pool in dated if pool[:4] <= text), default=dated[0])

    return _level_places(list(map(pool_of, texts)), pools)


def _unseen(careers: Careers, rows: Flags, what: str, advice: str) -> DataError:
    person = careers.papers["researcher"].iloc[int(rows.argmax())]
    return DataError(
        f"A paper of {quote(person)} has {what}, which the reference has not seen. {advice}, leave "
        "such papers out, or fit a reference that has some."
    )
