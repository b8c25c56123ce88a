"""The columns that the user names: looking them up, and getting their values from a chunk."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import pandas as pd

from qsem.data import columns
from qsem.data.careers import INDICES, Careers, citations_and_h_index, works_table
from qsem.data.dataset import Dataset
from qsem.data.variables import coded, value_per_person
from qsem.errors import DataError, ModelError, listing, quote
from qsem.model.career_time import CURVE_COLUMNS, curve_column

_IS_PRODUCTIVITY = "is productivity, which the model already has as N"


def not_variables(dataset: Dataset) -> dict[str, str]:
    """Return the columns that are in the model in another form, each with the words for that."""
    reasons = {
        "researcher": "says whose paper it is",
        "n_papers": _IS_PRODUCTIVITY,
        "log_n": _IS_PRODUCTIVITY,
        "citations": "is the outcome, which the model has as impact. A person's sum is total_citations",
        "impact": "is the outcome",
    }
    for name in dataset.other_works:
        reasons[f"n_{name}"] = f"{_IS_PRODUCTIVITY}_{name}"
        reasons[f"log_n_{name}"] = f"{_IS_PRODUCTIVITY}_{name}"
    return reasons


def resolve(dataset: Dataset, names: Sequence[str], role: str = "covariate") -> tuple[str, ...]:
    """Return the data's own spelling of these columns' names."""
    available = dataset.variables()
    reasons = not_variables(dataset)
    resolved: list[str] = []
    for name in names:
        column = columns.lookup(name, available)
        if column is None:
            raise unknown_column(name, [other for other in available if other not in reasons], role)
        if column in reasons:
            raise ModelError(f"{quote(name)} cannot be a {role}: it {reasons[column]}.")
        if column in resolved:
            raise ModelError(f"Covariate {quote(name)} is given twice. Give it once.")
        resolved.append(column)
    return tuple(resolved)


def resolve_one(dataset: Dataset, name: str | None, role: str) -> str | None:
    """Return the same for an option that names one column, or none."""
    return None if name is None else resolve(dataset, [name], role)[0]


def unknown_column(name: str, available: list[str], role: str = "covariate") -> ModelError:
    """Return the error for a name that is no column."""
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


def varies(careers: Careers, name: str) -> bool:
    """Return whether the column differs between the papers of some researcher."""
    if name not in careers.papers:
        return False
    return value_per_person(careers.papers[name], careers.owners, len(careers.researchers)) is None


def paper_values(careers: Careers, works: str, name: str) -> pd.Series:
    """Return a value for each of those works, indexed by researcher.

    It is their own column if they have it, and otherwise that of their researchers. Those of a
    career curve are worked out from the years.
    """
    table = works_table(careers, works)
    if name in CURVE_COLUMNS and name not in table.papers and name not in careers.researchers:
        values = pd.Series(curve_column(table, name))
    elif name not in table.papers and (name in careers.researchers or name in INDICES):
        values = person_values(careers, name).take(table.owners)
    else:
        column = columns.lookup(name, table.papers.columns)
        if column is None:
            raise DataError(
                f"The reference adjusts for {quote(name)}, but these papers have no such column. "
                "Add it."
            )
        values = table.papers[column]
    return pd.Series(values.array, pd.Index(table.papers["researcher"]), name=name, copy=False)


def person_values(careers: Careers, name: str, role: str = "covariate") -> pd.Series:
    """Return each researcher's value. The user may have added the column to either table."""
    if name in INDICES and name not in careers.papers and name not in careers.researchers:
        index = citations_and_h_index(careers)[INDICES.index(name)]
        return pd.Series(index, careers.researchers.index, name=name)
    if name not in careers.papers:
        return careers.researchers[name]
    values = value_per_person(careers.papers[name], careers.owners, len(careers.researchers))
    if values is None:
        raise _several_values(careers, name, role)
    values = values.set_axis(careers.researchers.index).rename(name)
    if name not in careers.researchers:
        return values

    copy = careers.researchers[name]
    if not values.equals(copy) and not _as_text(values).equals(_as_text(copy)):
        raise ModelError(
            f"{quote(name)} differs between careers.papers and careers.researchers. Change it in "
            "both, or give the changed column a new name."
        )
    return values if values.dtype == "category" else copy


def _as_text(values: pd.Series) -> pd.Series:
    return coded(values).astype(object)


def _several_values(careers: Careers, name: str, role: str) -> ModelError:
    papers = careers.papers
    seen = papers[name].dropna().astype(str).groupby(papers["researcher"], observed=True).unique()
    person: Any = seen.map(len).idxmax()
    return ModelError(
        f"{role.capitalize()} {quote(name)} must have one value a researcher, but {quote(person)} "
        f"has {listing(sorted(seen[person]), 3)}. If it describes papers, give it as "
        "paper_covariates= (--paper-covariate)."
    )
