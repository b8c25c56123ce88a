"""Covariates as terms. Each is encoded by the model's own rules, on its distinct values."""

from dataclasses import dataclass, replace
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.numbers import FIRST_YEAR, LAST_YEAR, BadValueError, parse_years, reject
from qsem.data.variables import coded, tidy_categories
from qsem.errors import DataError, ModelError, counted, quote
from qsem.model import covariates, years
from qsem.model.terms import MOST_EFFECTS, Term, encode
from qsem.model.years import RecencySums, YearEffects, YearOption
from qsem.pooled.cleaning import Covariate, Source
from qsem.pooled.parts import Frame, Parts, number_of
from qsem.pooled.people import by_researcher, check_one_value

_MOST_SPELLINGS = 5 * MOST_EFFECTS
HAS_COUNT = ~nw.col("y").is_null()


@dataclass(frozen=True)
class Encoded:
    """For categories, the engine's column holds a row of `term`. Numbers are summed less `centre`."""

    alias: str
    term: Term
    of_papers: bool
    centre: float | None = None
    is_years: bool = False


@dataclass(frozen=True)
class Encoding:
    papers: Parts  # id, y less its centre, and the aliases; a person's gaps are null
    centre: float
    terms: list[Encoded]
    year_effects: YearEffects
    reading_notes: list[str]
    notes: list[str]

    def of(self, papers: bool, numbers: bool) -> list[Encoded]:
        return [
            own
            for own in self.terms
            if (own.of_papers, own.centre is not None) == (papers, numbers)
        ]


def encoded(papers: Parts, source: Source, option: YearOption) -> Encoding:
    totals = papers.rows(
        lambda frame: frame.select(sum=nw.col("y").sum(), known=number_of(HAS_COUNT), rows=nw.len())
    ).sum()
    centre, n_empty = float(totals["sum"] / totals["known"]), int(totals["rows"] - totals["known"])
    papers = papers.mapped(lambda frame: frame.with_columns(y=nw.col("y") - centre))
    said = [
        f"{counted(n_empty, 'paper')} with an empty count: counted for productivity only. If empty "
        "means uncited, fill in 0."
    ] * (n_empty > 0)
    terms, notes = [], []
    for covariate in source.covariates:
        if covariate.is_derived:
            age = nw.col("year").max().over("id") - nw.col("year").min().over("id")
            papers = papers.mapped(
                partial(_with, covariate.alias, age if covariate.of_papers else nw.col("year"))
            )
        papers, own, merged = (_categories if covariate.is_text else _numbers)(papers, covariate)
        said += merged
        if not covariate.of_papers:
            terms.append(own)
            notes += covariates.person_gap_notes(own.term)
            continue
        filled, gaps = covariates.with_gaps_filled(own.term, np.asarray(own.term.times) > 0)
        terms += [own, *(Encoded(f"{own.alias}_gap", term, True) for term in filled[1:])]
        notes += gaps
        if own.centre is not None:
            gap = nw.when(nw.col(own.alias).is_null()).then(2).otherwise(0)
            papers = papers.mapped(partial(_with, f"{own.alias}_gap", gap)).mapped(
                partial(_with, own.alias, nw.col(own.alias).fill_null(0.0))
            )
    papers, decision, pools, undated = _years(papers, source, option)
    return Encoding(papers, centre, terms + pools, decision, said + undated, notes)


def _with(alias: str, expression: nw.Expr, frame: Frame) -> Frame:
    return frame.with_columns(expression.alias(alias))


def _distinct(papers: Parts, alias: str, column: str) -> pd.DataFrame:
    """Each value, with its papers and those of them that have a count. A gap comes last."""
    parts = []
    for part in papers.each(
        lambda frame: (
            frame.group_by(alias)
            .agg(rows=nw.len(), known=nw.col("y").count())
            .head(_MOST_SPELLINGS + 1)
        )
    ):
        parts.append(part)
        if pd.concat(parts)[alias].nunique(dropna=False) > _MOST_SPELLINGS:
            raise ModelError(
                f"{quote(column)} has more than {_MOST_SPELLINGS:,} different values, past the limit "
                f"of {MOST_EFFECTS:,} effects. Merge them into fewer categories."
            )
    found = (
        pd.concat(parts).astype({"rows": float, "known": float}).rename(columns={alias: "value"})
    )
    gaps = found[found["value"].isna()]
    last = pd.DataFrame(
        {"value": [None], "rows": [gaps["rows"].sum()], "known": [gaps["known"].sum()]}
    )
    return pd.concat([found.groupby("value", as_index=False).sum(), last], ignore_index=True)


def _categories(papers: Parts, covariate: Covariate) -> tuple[Parts, Encoded, list[str]]:
    alias, found = covariate.alias, _distinct(papers, covariate.alias, covariate.column)
    values: pd.Series = found["value"].astype(str)
    merged: list[str] = []
    if covariate.order is None:
        values, merged = tidy_categories(
            values, covariate.column, len(values), found["rows"].to_numpy()
        )
    else:
        values = (
            values.astype(pd.CategoricalDtype(list(covariate.order)))
            if covariate.order
            else coded(values)
        )
    codes, levels = pd.factorize(values)
    column = pd.Series(
        levels.array.take([*range(len(levels)), -1], allow_fill=True), name=covariate.column
    )
    places = np.where(codes < 0, len(levels), codes)
    table = dict(zip(found["value"][:-1], places.tolist(), strict=False))
    level = papers.lookup(alias, table).cast(nw.Int32) if table else nw.lit(len(levels), nw.Int32)
    if covariate.of_papers:
        times = np.bincount(places, found["known"]).astype(float)
        papers = papers.mapped(partial(_with, alias, level.fill_null(len(levels))))
    else:
        papers = papers.mapped(partial(_with, alias, level)).mapped(
            partial(_with, alias, nw.when(nw.col(alias) < len(levels)).then(nw.col(alias)))
        )
        check_one_value(papers, alias, covariate.column)
        people = papers.rows(
            lambda frame: by_researcher(frame, [alias]).group_by(alias).agg(n=nw.len())
        )
        times = np.bincount(
            people[alias].fillna(len(levels)).to_numpy(dtype=int), people["n"], len(column)
        ).astype(float)
    return papers, Encoded(alias, encode(column, times > 0, times), covariate.of_papers), merged


def _numbers(papers: Parts, covariate: Covariate) -> tuple[Parts, Encoded, list[str]]:
    """The term has three rows: the lowest value, the highest, and the gaps."""
    alias, value = covariate.alias, nw.col(covariate.alias)
    if not (covariate.of_papers or covariate.is_derived):
        check_one_value(papers, alias, covariate.column)

    def sums(frame: Frame) -> Frame:
        rows = frame.filter(HAS_COUNT) if covariate.of_papers else by_researcher(frame, [alias])
        return rows.select(
            low=value.min(), high=value.max(), sum=value.sum(), known=value.count(), rows=nw.len()
        )

    found = papers.rows(sums).astype(float)
    known, column = (
        found["known"].sum(),
        pd.Series([found["low"].min(), found["high"].max(), np.nan], name=covariate.column),
    )
    times = np.array([known / 2, known / 2, found["rows"].sum() - known])
    term, centre = encode(column, times > 0, times), float(found["sum"].sum() / known)
    if covariate.of_papers:
        papers = papers.mapped(partial(_with, alias, value - centre))
    return papers, Encoded(alias, term, covariate.of_papers, centre), []


def _years(
    papers: Parts, source: Source, option: YearOption
) -> tuple[Parts, YearEffects, list[Encoded], list[str]]:
    if "year" not in source.checked:
        return papers, years.decided(source.careers, option, False, lambda: (0, 0, 0, 0)), [], []
    found = _distinct(papers, "year", source.checked["year"])
    values = found["value"].to_numpy(dtype=float, na_value=np.nan)
    try:
        reject(
            parse_years(pd.Series(values[:-1])) != values[:-1],
            "is a date written as a number. Give the year.",
        )
    except BadValueError as bad:
        raise DataError(
            f"{source.name}, column {quote(source.checked['year'])}: '{values[bad.position]:.0f}' "
            f"{bad.problem}"
        ) from None
    n_undated, known = int(found["rows"].iloc[-1]), found["known"].to_numpy()
    notes = [f"{counted(n_undated, 'paper')} without a value for 'year'."] * (n_undated > 0)
    decision = years.decided(
        source.careers,
        option,
        len(values) > 1,
        partial(_recency_sums, papers, values[:-1], known[:-1]),
    )
    if not decision.on:
        return papers, decision, [], notes
    # A row for each possible year, so that the engine needs no lookup.
    every = np.append(np.arange(FIRST_YEAR, LAST_YEAR + 1.0), np.nan)
    times = np.bincount(
        np.nan_to_num(values, nan=LAST_YEAR + 1).astype(int) - FIRST_YEAR, known
    ).astype(float)
    decision, term = years.in_pools(decision, every, times > 0, times > 0, times)
    row = (nw.col("year").fill_null(LAST_YEAR + 1.0) - FIRST_YEAR).cast(nw.Int32)
    pools = [Encoded("pool", replace(term, times=times), True, is_years=True)] if term else []
    return papers.mapped(partial(_with, "pool", row)), decision, pools, notes


def _recency_sums(papers: Parts, values: Floats, counts: Floats) -> RecencySums:
    if not counts.any():
        return 0, 0, 0, 0
    place = 0.99 * (counts.sum() - 1)
    below, above = values[
        np.searchsorted(np.cumsum(counts), [np.floor(place), np.ceil(place)], side="right")
    ]
    ramp = (
        1 - (float(below + (above - below) * (place % 1)) - nw.col("year")) / years.RAMP_YEARS
    ).clip(0.0, 1.0)

    def sums(frame: Frame) -> Frame:
        rows = frame.filter(HAS_COUNT & ~nw.col("year").is_null()).select("id", "y", x=ramp)
        pairs = ("xx", "xy", "yy")
        rows = rows.with_columns(**{a + b: nw.col(a) * nw.col(b) for a, b in map(tuple, pairs)})
        people = rows.group_by("id").agg(nw.col("x", "y", *pairs).sum(), n=nw.len())
        within = {
            a + b: (nw.col(a + b) - nw.col(a) * nw.col(b) / nw.col("n")).sum()
            for a, b in map(tuple, pairs)
        }
        return people.select(**within, freedom=(nw.col("n") - 1.0).sum())

    xx, xy, yy, freedom = map(float, papers.rows(sums).astype(float).sum())
    return xx * (xx > 1e-12 * freedom), xy, yy, freedom - 1
