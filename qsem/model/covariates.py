"""The covariates that the user names, looked up in the careers and encoded."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Flags
from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.people import value_per_person
from qsem.data.variables import coded
from qsem.errors import ModelError, counted, listing, quote
from qsem.model.terms import MISSING, Term, categories, encode

_PRODUCTIVITY = "is productivity, which the model already has as N"


def not_variables(careers: Careers) -> dict[str, str]:
    """The columns that are in the model in another form, and as what."""
    reasons = {
        "researcher": "says whose paper it is",
        "n_papers": _PRODUCTIVITY,
        "log_n": _PRODUCTIVITY,
    }
    reasons |= {
        "citations": "is the outcome, which the model has as impact",
        "impact": "is the outcome",
    }
    for name in careers.works:
        reasons |= dict.fromkeys([f"n_{name}", f"log_n_{name}"], f"{_PRODUCTIVITY}_{name}")
    return reasons


def resolve(
    careers: Careers, wanted: str | Sequence[str] | None, role: str = "covariate"
) -> list[str]:
    """The careers' own names for the wanted columns."""
    available = list(dict.fromkeys([*careers.researchers.columns, *careers.papers.columns]))
    found, reasons = [], not_variables(careers)
    for name in columns.as_names(wanted):
        column = columns.lookup(str(name), available)
        if column is None:
            raise unknown_column(
                str(name), [name for name in available if name not in reasons], role
            )
        if column in reasons:
            raise ModelError(f"{quote(name)} cannot be a {role}: it {reasons[column]}.")
        if column in found:
            raise ModelError(f"Covariate {quote(name)} is given twice. Give it once.")
        found.append(column)
    return found


def both_kinds(
    careers: Careers, covariates: Sequence[str], paper_covariates: Sequence[str]
) -> tuple[list[str], list[str]]:
    of_people, of_papers = (resolve(careers, names) for names in (covariates, paper_covariates))
    if both := [name for name in of_people if name in of_papers]:
        raise ModelError(
            f"{listing(both)} is both a person and a paper covariate, and the two effects are "
            "collinear. Give it as one."
        )
    return of_people, of_papers


def unknown_column(name: str, available: list[str], role: str = "covariate") -> ModelError:
    if columns.key(name) == "academicage":
        return ModelError(
            "academic_age is a researcher's last year minus their first, but these data have no "
            "years. Name the column with qsem.read(..., year=) or --year, or add academic_age."
        )
    close = get_close_matches(name, available, n=1)
    hint = f" Did you mean {quote(close[0])}?" if close else ""
    return ModelError(
        f"There is no column {quote(name)} for a {role}.{hint} The data have "
        f"{listing(available, 60) or 'no other columns'}. For more, use "
        "qsem.read(..., person_data=) or --person-data."
    )


def person_column(careers: Careers, name: str, role: str = "covariate") -> pd.Series:
    if name not in careers.papers:
        return careers.researchers[name]
    papers, people = careers.papers, careers.researchers.index
    values = value_per_person(papers[name], careers.owners, len(people))
    if values is None:
        seen = papers[name].dropna().astype(str).groupby(papers["researcher"]).unique()
        person: Any = seen.map(len).idxmax()
        raise ModelError(
            f"{role.capitalize()} {quote(name)} must have one value a researcher, but "
            f"{quote(person)} has {listing(sorted(seen[person]), 3)}. If it describes papers, give "
            "it as paper_covariates= (--paper-covariate)."
        )
    values = values.set_axis(people).rename(name)
    if name not in careers.researchers:
        return values
    copy = careers.researchers[name]
    if not (values.equals(copy) or coded(values).astype(object).equals(coded(copy).astype(object))):
        raise ModelError(
            f"{quote(name)} differs between careers.papers and careers.researchers. Change it in "
            "both, or give the changed column a new name."
        )
    return values if values.dtype == "category" else copy


def person_term(careers: Careers, name: str) -> Term:
    column = person_column(careers, name)
    return encode(column, np.ones(len(column), dtype=bool))


def person_gap_notes(term: Term) -> list[str]:
    if n_gaps := round(float((np.isnan(term.values) * term.times).sum())):
        handling = "so it is modelled with the rest (FIML) and nobody is dropped"
    else:
        n_gaps, handling = (
            round(float((term.in_missing_category() * term.times).sum())),
            f"which makes the category {MISSING}",
        )
    return [f"{quote(term.column)} is empty for {counted(n_gaps, 'researcher')}, {handling}."] * (
        n_gaps > 0
    )


def paper_term(careers: Careers, table: Careers, name: str, rows: Flags) -> Term:
    """A column of that table of works, or else of their researchers."""
    papers = table.papers
    source = papers[name] if name in papers else careers.researchers[name].take(table.owners)
    return encode(pd.Series(source.array, index=pd.Index(papers["researcher"]), name=name), rows)


def with_gaps_filled(term: Term, rows: Flags) -> tuple[list[Term], list[str]]:
    """A number's gaps get its mean and an effect of their own, so that no paper is lost."""
    empty, name = np.isnan(term.values), term.column
    n_gaps = round(float((((empty | term.in_missing_category()) & rows) * term.times).sum()))
    note = (
        f"{quote(name)} is empty for {counted(n_gaps, 'paper')}, with an effect of their own, "
        f"{MISSING}."
    )
    terms = [term]
    if empty.any():
        mean = term.values[rows & ~empty].mean() if term.reference is None else 0.0
        terms = [replace(term, values=np.where(empty, mean, term.values))]
    if (empty & rows).any():
        terms.append(
            categories(name, ["known", MISSING], (empty & rows).astype(np.intp), reference=0)
        )
    return terms, [note] * (n_gaps > 0)
