"""The checks of qsem.read, as a few sums in the engine. What fails is judged and worded in memory."""

from dataclasses import dataclass
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd

from qsem.data.labels import DOUBTFUL_ID, ID_OF_TOTALS, identify
from qsem.data.numbers import BadValueError, parse_numbers, parse_years
from qsem.data.records import counts_and_impact
from qsem.data.repeats import NO_ID
from qsem.data.table import Table
from qsem.errors import DataError, counted, quote
from qsem.pooled.cleaning import Source
from qsem.pooled.parts import Frame, Parts, number_of
from qsem.pooled.values import SPACES

_PLAIN_FORMS = (
    "is in a form that only qsem.read (--in-memory) takes. Here, write numbers like 1234.5, and years "
    "like 2019 or 2019-05-31."
)


@dataclass(frozen=True)
class Valid:
    papers: Parts
    notes: list[str]
    is_simulated: bool


def validated(papers: Parts, source: Source) -> Valid:
    """Without empty rows, exact repeats and the columns of bad values."""
    columns = papers.frames[0].collect_schema().names()
    is_empty = nw.col("is_empty")
    is_round = ((nw.col("y") * 1000).round() - nw.col("y") * 1000).abs() < 1e-3
    found = papers.rows(
        lambda frame: frame.select(
            rows=nw.len(),
            empty=number_of(is_empty),
            no_id=number_of(nw.col("id").is_null() & ~is_empty),
            known=number_of(~nw.col("y").is_null()),
            round=number_of(is_round),
            negative=number_of(nw.col("y") < 0),
            coded=number_of((nw.col("y") < 0) & (nw.col("y").floor() == nw.col("y"))),
            **{alias: number_of(~nw.col(f"bad_{alias}").is_null()) for alias in source.checked},
        )
    ).sum()
    if found["no_id"]:
        raise DataError(
            f"{source.name}: the researcher's id is missing in {counted(int(found['no_id']), 'row')}. "
            "Fill it in, or remove those."
        )
    for alias in (alias for alias in source.checked if found[alias]):
        row = papers.example(partial(_bad_rows, alias)) or {}
        raise _bad_value(source, alias, row["id"], row[f"bad_{alias}"])
    _check_outcome(found, source)
    kept = [name for name in columns if not name.startswith(("bad_", "is_empty"))]
    papers = papers.mapped(lambda frame: frame.filter(~nw.col("id").is_null()).select(kept))
    notes = [f"{source.name}: skipped {counted(int(found['empty']), 'empty row')}."] * bool(
        found["empty"]
    )
    is_simulated = _checked_ids(papers, source)
    papers, n_merged = _without_repeats(papers, source) if "paper" in kept else (papers, 0)
    notes += [f"Merged {counted(n_merged, 'exact repeat')} of a researcher's paper id."] * (
        n_merged > 0
    )
    return Valid(papers, notes, is_simulated)


def _bad_rows(alias: str, frame: Frame) -> Frame:
    return frame.filter(~nw.col(f"bad_{alias}").is_null()).select("id", f"bad_{alias}")


def _bad_value(source: Source, alias: str, researcher: object, value: str) -> DataError:
    cell, problem = (
        pd.Series([np.inf if value.lower().strip("+-") in ("inf", "infinity") else value]),
        _PLAIN_FORMS,
    )
    try:
        if alias == "y":
            counts_and_impact(cell, Table(cell.to_frame(), source.name), source.logarithms)
        else:
            parse_years(cell) if alias == "year" else parse_numbers(cell, True)
    except BadValueError as bad:
        problem = bad.problem
    return DataError(
        f"{source.name}, researcher {quote(researcher)}, column {quote(source.checked[alias])}: "
        f"{quote(value)} {problem}"
    )


def _check_outcome(found: pd.Series, source: Source) -> None:
    column = quote(source.checked["y"])
    if found["rows"] == found["empty"]:
        raise DataError(f"{source.name} has no rows of data.")
    if not found["known"]:
        raise DataError(
            f"{source.name} has no citation counts: all of {column} is empty. Uncited papers need a 0."
        )
    if source.logarithms and found["coded"] > found["negative"] / 2:
        raise DataError(
            f"Column {column} of {source.name} has whole negative numbers, like a code for an unknown "
            "value. Empty those cells."
        )
    if source.logarithms and not source.is_declared and found["round"] == found["known"]:
        raise DataError(
            f"Column {column} of {source.name} has only round numbers. If it holds counts, call it "
            "citations; if ln(count + 1), keep more decimals."
        )


def _checked_ids(papers: Parts, source: Source) -> bool:
    """Whether they are a simulator's."""
    kind = papers.frames[0].collect_schema()["id"]
    if kind.is_float():
        largest = papers.rows(lambda frame: frame.select(nw.col("id").abs().max()))["id"].dropna()
        _judge(largest.astype("float32" if kind == nw.Float32 else float), source)
    if kind != nw.String:
        return False
    one = nw.col("one")
    is_total = (nw.col("n") == 1) & nw.col("key").str.contains(ID_OF_TOTALS)
    is_doubtful = (one != nw.col("other")) | one.str.contains(DOUBTFUL_ID) | is_total

    def alike(frame: Frame) -> Frame:
        visible = nw.col("id").str.to_lowercase().str.replace_all("[\u200b\ufeff]", "")
        key = visible.str.replace_all(f"[{SPACES}]+", " ")
        people = frame.group_by("id").agg(n=nw.len()).with_columns(key=key)
        return people.group_by("key").agg(
            one=nw.col("id").min(), other=nw.col("id").max(), n=nw.col("n").sum()
        )

    marks = {
        "doubtful": is_doubtful,
        "combining": one.str.contains("[\\p{M}\u1100-\u11ff]"),
        "simulated": one.str.contains("^sim[0-9]+$"),
    }
    counts = {name: number_of(mark) for name, mark in marks.items()}
    found = papers.rows(lambda frame: alike(frame).select(all=nw.len(), **counts)).sum()
    if found["doubtful"]:
        row = (
            papers.example(lambda frame: alike(frame).filter(is_doubtful).select("one", "other"))
            or {}
        )
        _judge(pd.Series(list(dict.fromkeys(row.values()))), source)
        raise DataError(
            f"{source.name}: the ids {quote(row['one'])} and {quote(row['other'])} differ only in "
            "spaces. Spell them alike."
        )
    if found["combining"]:
        _check_accents(papers, source)
    return bool(found["simulated"] == found["all"])


def _check_accents(papers: Parts, source: Source) -> None:
    """Not every engine can normalize text, so the ids that are not ASCII are compared here."""
    is_foreign = nw.col("id").str.contains("[^ -~]")
    ids = papers.rows(lambda frame: frame.select("id").filter(is_foreign).unique())["id"]
    if len(twins := ids[ids.str.normalize("NFC").duplicated()]):
        raise DataError(
            f"{source.name}: the id {quote(twins.iloc[0])} is written in two ways that look alike, "
            "with its accents apart and joined. Normalize the ids (NFC), or use qsem.read "
            "(--in-memory)."
        )


def _judge(ids: pd.Series, source: Source) -> None:
    try:
        identify(ids)
    except BadValueError as bad:
        raise DataError(f"{source.name}: {bad.problem}") from None


def _without_repeats(papers: Parts, source: Source) -> tuple[Parts, int]:
    if papers.frames[0].collect_schema()["paper"] == nw.String:
        lower = nw.col("paper").str.to_lowercase()
        key = (
            nw.when(lower.str.contains(r"10\.[0-9]+/")).then(lower).otherwise(nw.col("paper"))
        )  # DOIs ignore case
        papers = papers.mapped(
            lambda frame: frame.with_columns(paper=nw.when(~lower.is_in(list(NO_ID))).then(key))
        )
    has_id = ~nw.col("paper").is_null()

    def repeats(frame: Frame) -> Frame:
        return frame.filter(has_id).group_by("id", "paper").agg(n=nw.len()).filter(nw.col("n") > 1)

    n_merged = int(
        papers.rows(lambda frame: repeats(frame).select((nw.col("n") - 1.0).sum()))["n"].sum()
    )
    if n_merged:
        papers = papers.mapped(
            lambda frame: nw.concat([frame.filter(has_id).unique(), frame.filter(~has_id)])
        )
        if row := papers.example(repeats):
            raise DataError(
                f"{source.name}: researcher {quote(row['id'])}, paper {quote(row['paper'])} stands in "
                "several rows, with different values. Keep the right row, or correct the id."
            )
    return papers.mapped(lambda frame: frame.drop("paper")), n_merged
