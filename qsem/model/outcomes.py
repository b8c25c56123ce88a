"""Outcomes of the researchers: a yes or no, which is fitted as a probit, and indices that predict them.

The h-index and the total of citations can be variables of a model.
They are made of the same citations as Q, and share those papers' luck. As a predictor of an outcome,
an index is therefore taken as given, without a covariance with Q. The likelihood is then exact: that of
the papers, times that of the outcome given the papers. A covariance would count the papers twice.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qsem.data.careers import Careers, citations_and_h_index
from qsem.data.dataset import Dataset
from qsem.errors import ModelError, listing, quote
from qsem.model.additions import reachable
from qsem.model.design import BinaryOutcome, Design
from qsem.syntax.table import BETWEEN, LOADING, REGRESSION, Parameter

_FEWEST_OF_EACH = 3  # researchers with a yes, and with a no
_FEW_VALUES = 4

Tallies = dict[str, dict[tuple[int, float], int]]  # by outcome, the people of each group and value


def outcome_tallies(dataset: Dataset, design: Design, rows: Sequence[Parameter]) -> Tallies:
    """Count the first few values of each person outcome of these rows."""
    columns = {effect.name for term in design.person_terms for effect in term.effects}
    explained = (row.subject for row in rows if row.op in (REGRESSION, LOADING))
    names = [name for name in dict.fromkeys(explained) if name in columns]
    return dataset.chunks.total(partial(_tally_values, design, names)) if names else {}


def binary_outcome(
    dataset: Dataset,
    design: Design,
    rows: Sequence[Parameter],
    tallies: Tallies,
    labels: dict[str, str],
) -> BinaryOutcome | None:
    """Return the person outcome of these rows that has two values, if there is one."""
    binary = [name for name, tally in tallies.items() if len({value for _, value in tally}) == 2]
    if len(binary) > 1:
        raise ModelError(
            f"qsem fits one yes-or-no outcome at a time, but "
            f"{listing(labels[name] for name in binary)} each have two values. Fit a model for each."
        )
    if not binary:
        return None

    (name,) = binary
    no, yes = sorted({value for _, value in tallies[name]})
    for group, group_name in enumerate(design.group_names or [""]):
        fewest = min(tallies[name].get((group, value), 0) for value in (no, yes))
        if fewest < _FEWEST_OF_EACH:
            where = f" in group {quote(group_name)}" if group_name else ""
            raise ModelError(
                f"One value of {quote(labels[name])} is held by only {fewest} researchers{where}. A "
                f"yes-or-no outcome needs {_FEWEST_OF_EACH} with each, and is precise with dozens."
            )
    outcome = BinaryOutcome(name, labels[name], yes)
    _check_categories_have_both(dataset.careers(), design, rows, outcome)
    return outcome


def few_values_notes(tallies: Tallies, labels: dict[str, str]) -> list[str]:
    """Say of an outcome with few values that it is no probit."""
    notes = []
    for name, tally in tallies.items():
        n_values = len({value for _, value in tally})
        if 2 < n_values <= _FEW_VALUES:
            notes.append(
                f"{quote(labels[name])} has {n_values} values, so it is fitted as a straight line. For "
                "a probit, code it as 0 and 1."
            )
    return notes


def as_probit(rows: Sequence[Parameter], outcome: BinaryOutcome) -> list[Parameter]:
    """Return the rows with the outcome's residual variance fixed at 1, or refuse the model."""
    subject = f"The yes-or-no outcome {quote(outcome.label)}"
    if any(row.op == REGRESSION and row.rhs == outcome.name for row in rows):
        raise ModelError(
            f"{subject} also predicts another variable, which qsem does not support. Keep it on one "
            "side of ~."
        )

    new_rows = []
    for row in rows:
        if (row.level, row.lhs) == (BETWEEN, outcome.name) and row.is_variance:
            if row.value not in (None, 1) or row.label:
                raise ModelError(f"{subject} has a residual variance of 1. Leave out that line.")
            row = replace(row, value=1.0, start=None)
        new_rows.append(row)
    return new_rows


def _check_categories_have_both(
    careers: Careers, design: Design, rows: Sequence[Parameter], outcome: BinaryOutcome
) -> None:
    """Refuse a category whose people all have a yes, or all a no. Its effect would be infinite."""
    outcomes = pd.Series(design.person_columns(careers)[outcome.name])
    predictors = {
        row.rhs for row in rows if (row.lhs, row.op, row.value) == (outcome.name, REGRESSION, None)
    }
    for term, encoded in zip(design.person_terms, design.encode_people(careers), strict=True):
        if not term.is_dummies or any(effect.name not in predictors for effect in term.effects):
            continue
        n_values = outcomes.groupby(encoded.codes).nunique()
        labels = [*(effect.label for effect in term.effects), encoded.baseline]
        alike = [labels[code] for code in n_values.index[n_values == 1]]
        if alike:
            raise ModelError(
                f"Everyone with {listing(alike, 5)} has the same {quote(outcome.label)}, so a probit "
                "cannot estimate that effect. Merge such a category with another, or leave it out."
            )


def _tally_values(design: Design, names: list[str], careers: Careers) -> Tallies:
    """Count each column's values by group. Only so many are counted as show whether they are few."""
    columns = design.person_columns(careers)
    groups = design.group_codes(careers)
    tallies: Tallies = {name: {} for name in names}
    for name in names:
        values = columns[name]
        for value in np.unique(values[~np.isnan(values)])[: _FEW_VALUES + 1].tolist():
            for group, count in enumerate(np.bincount(groups[values == value]).tolist()):
                tallies[name][group, value] = count
    return tallies


def index_names(dataset: Dataset, design: Design) -> set[str]:
    """Return the syntax's names of the person variables that are such an index, by any name."""
    names = {term.effects[0].name for term in design.person_terms if term.is_number}
    if not names:
        return names
    return names.difference(dataset.chunks.total(partial(_other_than_indices, design, names)))


def outcomes_beside(indices: Collection[str], rows: Sequence[Parameter]) -> tuple[str, ...]:
    """Return what depends both on Q or N and on an index that they are not regressed on."""
    paths = [row for row in rows if (row.level, row.op) == (BETWEEN, REGRESSION) and row.value != 0]
    given = set(indices) - {row.rhs for row in paths if row.lhs == "Q"}
    outcomes_of: dict[str, set[str]] = {}
    for row in paths:
        outcomes_of.setdefault(row.rhs, set()).add(row.lhs)
    return tuple(sorted(reachable(given, outcomes_of) & reachable(["Q", "N"], outcomes_of)))


def index_notes(
    indices: Collection[str], rows: Sequence[Parameter], labels: dict[str, str]
) -> list[str]:
    """Say what an index does to the results."""
    notes = []
    outcomes = outcomes_beside(indices, rows)
    if outcomes:
        notes.append(
            "An index of the same citations is taken as given, so "
            f"{listing(labels.get(one, one) for one in outcomes)} has no R2 and no standardized "
            "effects, and the fit has no fit measures."
        )
    pairs = [{row.lhs, row.rhs} for row in rows if row.value != 0]
    tied = [labels.get(name, name) for name in sorted(indices) if {name, "Q"} in pairs]
    if tied:
        notes.append(
            f"{listing(tied)} is made of the same citations as Q, so luck is a part of their relation, "
            "and this fit overstates how well Q is measured."
        )
    return notes


def _other_than_indices(design: Design, names: set[str], careers: Careers) -> list[str]:
    columns = design.person_columns(careers)
    # Counting the indices takes a sort, which most covariates need not wait for.
    if not any(_may_be_an_index(columns[name], careers) for name in names):
        return list(names)
    indices = citations_and_h_index(careers)
    return [
        name
        for name in names
        if not any(np.allclose(columns[name], index, equal_nan=True) for index in indices)
    ]


def _may_be_an_index(values: np.ndarray, careers: Careers) -> bool:
    if not ((values < 0) | (values > careers.researchers["n_papers"].to_numpy())).any():
        return True
    totals = np.bincount(
        careers.owners, np.nan_to_num(careers.papers["citations"].to_numpy()).clip(0)
    )
    return bool(np.allclose(np.nan_to_num(values), totals))
