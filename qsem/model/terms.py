"""Covariates as numbers: a slope for a numeric column, an effect for each category of text."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats, Ints
from qsem.data.numbers import (
    GAP_MARKS,
    MOSTLY_NUMBERS,
    BadValueError,
    is_number_column,
    looks_numeric,
    parse_numbers,
)
from qsem.errors import ModelError, quote
from qsem.model.names import Names

MISSING = "(missing)"
MOST_EFFECTS = 1_000


@dataclass(frozen=True)
class Term:
    """One covariate's columns. Row i holds values[i] in column codes[i]; -1 is a row of zeros."""

    column: str
    labels: tuple[str, ...]  # as the results show them
    codes: Ints
    values: Floats  # NaN for a gap
    reference: str | None = None  # the category that the others are compared with
    names: tuple[str, ...] = ()  # as the syntax writes them
    sources: tuple[str, ...] = ()  # the columns that it is the product of; none for a gap's dummy
    times: Floats | float = 1.0  # how many rows of the data each of these stands for

    def named(self, names: Names, of_papers: bool) -> "Term":
        return replace(self, names=tuple(names.new(label, of_papers) for label in self.labels))

    def without(self, index: int) -> "Term":
        """That column's rows join the reference category."""
        codes = np.where(self.codes == index, -1, self.codes - (self.codes > index))
        return replace(self, labels=self.labels[:index] + self.labels[index + 1 :], codes=codes)

    def only(self, index: int) -> "Term":
        codes = np.where(self.codes == index, 0, -1)
        return replace(
            self, column=self.labels[index], labels=self.labels[index : index + 1], codes=codes
        )

    @property
    def is_dummies(self) -> bool:
        return self.reference is not None and bool((self.values == 1).all())

    def column_values(self, index: int) -> Floats:
        return np.where(self.codes == index, self.values, 0.0)

    def in_missing_category(self) -> Flags:
        label = f"{self.column}[{MISSING}]"
        return self.codes == (self.labels.index(label) if label in self.labels else -2)

    def means(self, rows: Flags) -> Floats:
        sums = np.bincount(self.codes[rows] + 1, self.values[rows], len(self.labels) + 1)
        return sums[1:] / rows.sum()


def slope(column: str, values: Floats) -> Term:
    label = f"{column} (covariate)" if column in ("Q", "N") else column
    return Term(column, (label,), np.zeros(len(values), dtype=np.intp), values)


def categories(column: str, levels: list[str], codes: Ints, reference: int) -> Term:
    labels = tuple(f"{column}[{level}]" for level in levels)
    return Term(column, labels, codes, np.ones(len(codes)), levels[reference]).without(reference)


def product(left: Term, right: Term) -> Term:
    """Each column of one times each of the other."""
    name = f"{left.column}:{right.column}"
    if len(left.labels) * len(right.labels) > MOST_EFFECTS:
        raise ModelError(
            f"{quote(name)} is past the limit of {MOST_EFFECTS:,} effects. Merge categories."
        )
    labels = tuple(f"{one}:{other}" for one in left.labels for other in right.labels)
    codes = np.where(
        (left.codes < 0) | (right.codes < 0), -1, left.codes * len(right.labels) + right.codes
    )
    values = np.where(codes < 0, 1.0, left.values * right.values)
    references = [term.reference for term in (left, right) if term.reference is not None]
    reference = " and ".join(references) if references else None
    return Term(name, labels, codes, values, reference, sources=left.sources + right.sources)


def encode(column: pd.Series, rows: Flags, times: Floats | float = 1.0) -> Term:
    """Only `rows` enter the fit, so they alone decide which categories there are."""
    name = str(column.name)
    n_distinct = n_plain_values(column[rows])
    has_gaps = column[rows].isna().any()
    if n_distinct == 0:
        raise ModelError(f"Covariate {quote(name)} has no values. Leave it out.")
    if n_distinct == 1 and (is_number_column(column) or not has_gaps):
        advice = "If its empty cells mean 0, fill them in." if has_gaps else "Leave it out."
        raise ModelError(
            f"Covariate {quote(name)} is constant: its only value is "
            f"{quote(column[rows].dropna().iloc[0])}, so it has no effect to estimate. {advice}"
        )
    if is_number_column(column) or (column.dtype != "category" and _mostly_numbers(column)):
        return replace(slope(name, numbers_of(column)), sources=(name,), times=times)
    return replace(_text_term(column, rows, n_distinct, times), sources=(name,), times=times)


def n_plain_values(column: pd.Series) -> int:
    """How many differ. Dates and lists are refused."""
    name = quote(column.name)
    if types.is_datetime64_any_dtype(column.dtype) or types.is_timedelta64_dtype(column.dtype):
        raise ModelError(f"Covariate {name} holds dates or times. Make it a number.")
    try:
        return column.nunique()
    except TypeError:
        raise ModelError(f"Covariate {name} holds lists. Give each row one value.") from None


def _mostly_numbers(column: pd.Series) -> bool:
    """A typing error must not turn a numeric column into categories."""
    counts = column.dropna().astype(str).value_counts()
    counts = counts[~counts.index.str.strip().str.lower().isin(GAP_MARKS)]
    numeric = looks_numeric(counts.index.to_series())
    return bool(
        counts[numeric].sum() > MOSTLY_NUMBERS * counts.sum()
        or numeric.sum() > MOSTLY_NUMBERS * len(counts)
    )


def numbers_of(column: pd.Series) -> Floats:
    try:
        return parse_numbers(column, point_is_decimal=False)
    except BadValueError as bad:
        # An engine passes only the distinct values, which belong to no one researcher.
        whose = f"for researcher {quote(column.index[bad.position])} " * bool(column.index.name)
        raise ModelError(
            f"Covariate {quote(column.name)} holds numbers, but {whose}the value "
            f"{quote(column.iloc[bad.position])} {bad.problem} If the values are categories, say so "
            "with qsem.read(..., categories=) or --category."
        ) from None


def _text_term(column: pd.Series, rows: Flags, n_distinct: int, times: Floats | float) -> Term:
    name = str(column.name)
    if n_distinct > MOST_EFFECTS:
        raise ModelError(
            f"Covariate {quote(name)} has {n_distinct:,} categories, past the limit of "
            f"{MOST_EFFECTS:,} effects. Merge them into fewer."
        )
    declared = column.dtype == "category"
    text = column if declared else column.astype(str).mask(column.isna())
    codes, distinct = pd.factorize(text.where(rows), sort=True)
    levels = [str(level) for level in distinct]
    if (gaps := (codes < 0) & rows).any():
        if MISSING not in levels:
            levels.append(MISSING)
        codes[gaps] = levels.index(MISSING)
    reference = (
        0
        if declared
        else int(np.bincount(codes[rows], (rows * times)[rows])[: len(distinct)].argmax())
    )
    return categories(name, levels, np.where(rows, codes, reference), reference)
