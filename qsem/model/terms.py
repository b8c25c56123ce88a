"""How columns become numbers: a column's encoding, and a term with its effects in the model.

A column is taken as it is, by its categories, or by pools of years. A term is a covariate, or a product
of several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats, Ints
from qsem.data.cells import BadValueError, parse_numbers, spelling_key, tidy_text
from qsem.data.records import LAST_YEAR
from qsem.engine.within.papers import CovariateMatrix
from qsem.errors import DataError, ModelError, listing, quote

MISSING = "(missing)"
NO_YEAR = 0  # what stands for an unknown year where years index an array
_UNSEEN = -1

NO_EFFECT = -1
ValuesOf = Callable[[str], pd.Series]  # from a column's name to its values, indexed by researcher


@dataclass(frozen=True)
class Numbers:
    """A column that has a slope."""

    name: str
    is_logarithmic: bool = False  # then a number that is not positive counts as a gap
    kind: Literal["numbers"] = "numbers"

    def numbers(self, values: pd.Series) -> Floats:
        """Return the values, which are indexed by researcher, as numbers with NaN for a gap."""
        check_plain(values)
        try:
            numbers = parse_numbers(values, point_is_decimal=False)
        except BadValueError as bad:
            raise ModelError(
                f"Covariate {quote(self.name)} holds numbers, but for researcher "
                f"{quote(values.index[bad.position])} the value {quote(values.iloc[bad.position])} "
                f"{bad.problem} If the values are categories, say so with "
                "qsem.read(..., categories=) or --category."
            ) from None
        return np.log(np.where(numbers > 0, numbers, np.nan)) if self.is_logarithmic else numbers


@dataclass(frozen=True)
class Categories:
    """A column that has an effect for each of its levels but the first, which is the reference."""

    name: str
    levels: tuple[str, ...]
    kind: Literal["categories"] = "categories"

    def codes(self, values: pd.Series, needed: Flags) -> Ints:
        """Return each value's place among the levels. Every `needed` row must have one."""
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:
            raise lists_error(self.name) from None
        texts = [*tidy_text(pd.Series(distinct)), self._level_of_gaps(values)]

        exact = {level: place for place, level in enumerate(self.levels)}
        alike = {spelling_key(level): place for level, place in exact.items()}
        places = [exact.get(text, alike.get(spelling_key(text), _UNSEEN)) for text in texts]
        unseen = np.equal(places, _UNSEEN).take(codes) & needed
        if unseen.any():
            row = int(unseen.argmax())
            advice = f"It has {listing(sorted(self.levels), 8)}. Recode it"
            raise unseen_error(values.index[row], f"{self.name} {quote(texts[codes[row]])}", advice)
        return np.maximum(places, 0).take(codes)

    def _level_of_gaps(self, values: pd.Series) -> str:
        """Among true and false, NA is read as a gap. A saved reference may have it as a level."""
        if not types.is_bool_dtype(values.dtype) or "NA" not in self.levels:
            return MISSING
        return "NA or empty" if MISSING in self.levels else "NA"


@dataclass(frozen=True)
class YearPools:
    """Years in pools, of which each has an effect but the first, which is the reference."""

    name: str
    levels: tuple[str, ...]  # such as 2001-2016
    first_years: tuple[int | None, ...]  # of each level; none for that of undated papers alone
    last_year: int | None  # of the latest pool
    undated_level: int | None  # the level that holds the papers without a year
    kind: Literal["years"] = "years"

    def level_of_year(self) -> Ints:
        """Return each year's place among the levels, indexed by year, or -1 if it has none.

        Earlier years join the oldest pool, but later ones have had less time than any.
        """
        levels = np.full(LAST_YEAR + 1, _UNSEEN)
        starts = [(year, place) for place, year in enumerate(self.first_years) if year is not None]
        for number, (first_year, place) in enumerate(sorted(starts)):
            levels[first_year if number else 0 :] = place
        levels[(self.last_year or 0) + 1 :] = _UNSEEN
        levels[NO_YEAR] = _UNSEEN if self.undated_level is None else self.undated_level
        return levels

    def codes(self, values: pd.Series, needed: Flags) -> Ints:
        """Return each value's place among the levels. Every `needed` row must have one."""
        years = whole_years(values)
        codes = self.level_of_year().take(years, mode="clip")
        unseen = (codes == _UNSEEN) & needed
        if unseen.any():
            row = int(unseen.argmax())
            year = MISSING if years[row] == NO_YEAR else years[row]
            advice = f"It has {listing(sorted(self.levels, reverse=True), 8)}. Recode it"
            raise unseen_error(values.index[row], f"year {quote(year)}", advice)
        return np.maximum(codes, 0, out=codes)


Encoding = Numbers | Categories | YearPools


def whole_years(values: pd.Series) -> Ints:
    """Return the years as whole numbers, with NO_YEAR for a gap."""
    years = np.empty(len(values), dtype=np.intp)
    return np.fmax(
        values.to_numpy(dtype=float, na_value=np.nan), NO_YEAR, out=years, casting="unsafe"
    )


def check_plain(values: pd.Series) -> None:
    """Refuse dates and lists as a covariate."""
    if types.is_datetime64_any_dtype(values.dtype) or types.is_timedelta64_dtype(values.dtype):
        raise ModelError(f"Covariate {quote(values.name)} holds dates or times. Make it a number.")
    if values.dtype == object and not all(map(types.is_hashable, values)):
        raise lists_error(values.name)


def lists_error(name: object) -> ModelError:
    return ModelError(f"{quote(name)} holds lists. Give each row one value.")


def unseen_error(researcher: object, what: str, advice: str) -> DataError:
    """Return the error for a newcomer's paper that has something which the design has not seen."""
    return DataError(
        f"A paper of {quote(researcher)} has {what}, which the reference has not seen. {advice}, "
        "leave such papers out, or fit a reference that has some."
    )


@dataclass(frozen=True)
class Effect:
    """One column of the design matrix."""

    name: str  # as the syntax writes it
    label: str  # as the results show it, such as field[chem]
    levels: tuple[str, ...] = ()  # its category in each of the term's columns of categories
    centre: float = 0.0  # for papers, its mean over those that are fitted


@dataclass(frozen=True)
class EncodedRows:
    """Some effects' columns. Row i holds values[i] in the column codes[i], and 0 in the others."""

    effects: tuple[Effect, ...]
    codes: Ints  # NO_EFFECT for a row of zeros
    values: Floats  # NaN for a gap
    baseline: str | None = None  # for dummies, the label of the rows that have none of them

    def column(self, place: int) -> Floats:
        """Return the column of one effect, not centred."""
        return np.where(self.codes == place, self.values, 0.0)


@dataclass(frozen=True)
class Term:
    """The product of some columns."""

    columns: tuple[Encoding, ...]
    effects: tuple[Effect, ...]
    takes_gaps: bool = False  # whether a paper's number may be empty
    gap_effect: Effect | None = None  # the dummy for such papers, unless others single them out

    @property
    def title(self) -> str:
        return ":".join(column.name for column in self.columns)

    @property
    def categorical_columns(self) -> list[Categories | YearPools]:
        return [column for column in self.columns if not isinstance(column, Numbers)]

    @property
    def reference(self) -> str | None:
        """The category that the others are compared with, if there are categories."""
        return " and ".join(column.levels[0] for column in self.categorical_columns) or None

    @property
    def is_dummies(self) -> bool:
        return len(self.categorical_columns) == len(self.columns) > 0

    @property
    def is_number(self) -> bool:
        """Whether it is one column with a slope, and so neither dummies nor a product."""
        return len(self.columns) == 1 and not self.is_dummies

    @property
    def is_years(self) -> bool:
        return any(isinstance(column, YearPools) for column in self.columns)

    @property
    def all_effects(self) -> tuple[Effect, ...]:
        """The effects, and last that of the gaps."""
        return self.effects if self.gap_effect is None else (*self.effects, self.gap_effect)

    def keeping(self, is_kept: Callable[[Effect], bool]) -> "Term":
        """Return the term with only some of its effects."""
        gap_effect = self.gap_effect if self.gap_effect and is_kept(self.gap_effect) else None
        return replace(self, effects=tuple(filter(is_kept, self.effects)), gap_effect=gap_effect)

    def encode(self, values_of: ValuesOf, needed: Flags) -> EncodedRows:
        """Return the columns of the effects, with NaN for gaps. Only `needed` rows must be known."""
        places = {effect.levels: place for place, effect in enumerate(self.effects)}
        all_cells = product(*(column.levels for column in self.categorical_columns))
        codes = np.array([places.get(levels, NO_EFFECT) for levels in all_cells])
        codes = codes.take(self._cells(values_of, needed))
        if self.is_dummies:
            ones = np.broadcast_to(1.0, len(needed))  # which takes no memory
            return EncodedRows(self.effects, codes, ones, f"{self.title}[{self.reference}]")

        values: Floats = np.ones(len(needed))
        for column in self.columns:
            if isinstance(column, Numbers):
                values *= column.numbers(values_of(column.name))
        if self.categorical_columns:
            values[codes == NO_EFFECT] = 1.0  # a gap matters only where it has an effect
        return EncodedRows(self.effects, codes, values)

    def _cells(self, values_of: ValuesOf, needed: Flags) -> Ints:
        """Return the place of each row's combination of levels, among all combinations."""
        if not self.categorical_columns:
            return np.zeros(len(needed), dtype=np.intp)
        first, *others = self.categorical_columns
        cells = first.codes(values_of(first.name), needed)
        for column in others:
            cells = cells * len(column.levels) + column.codes(values_of(column.name), needed)
        return cells

    def encode_papers(self, values_of: ValuesOf, needed: Flags) -> list[EncodedRows]:
        """Return the columns of all effects. A gap gets the mean, and a dummy of its own."""
        rows = self.encode(values_of, needed)
        if self.is_dummies:
            return [rows]
        gaps = np.isnan(rows.values)
        if not self.takes_gaps and (gaps & needed).any():
            researcher = values_of(self.columns[0].name).index[int((gaps & needed).argmax())]
            raise unseen_error(researcher, f"no value for {quote(self.title)}", "Fill it in")

        has_one_slope = not self.categorical_columns and self.effects
        rows.values[gaps] = self.effects[0].centre if has_one_slope else 0.0
        if self.gap_effect is None:
            return [rows]
        codes = np.where(gaps, 0, NO_EFFECT)
        baseline = f"{self.title}[known]"
        return [rows, EncodedRows((self.gap_effect,), codes, np.ones(len(gaps)), baseline)]


def covariate_matrix(
    encoded: Sequence[EncodedRows], names: Sequence[str], rows: Flags | Ints | slice = slice(None)
) -> CovariateMatrix | None:
    """Return these rows of the effects that are among `names`, or nothing if none is."""
    centre_of = {effect.name: effect.centre for part in encoded for effect in part.effects}
    covariates = [place for place, name in enumerate(names) if name in centre_of]
    if not covariates:
        return None
    column_of = {names[place]: column for column, place in enumerate(covariates)}
    centres = np.array([centre_of[name] for name in column_of])
    parts = [part for part in encoded if any(effect.name in column_of for effect in part.effects)]
    n_rows = len(parts[0].codes[rows])

    # Each part has one entry in each row. A row without any of its effects has a 0.
    entries = np.empty((len(parts), n_rows))
    entry_columns = np.empty((len(parts), n_rows), dtype=np.intp)
    for place, part in enumerate(parts):
        # The last of these columns is that of the code NO_EFFECT.
        columns = np.array(
            [*(column_of.get(effect.name, NO_EFFECT) for effect in part.effects), NO_EFFECT]
        )
        codes = part.codes[rows]
        np.maximum(columns, 0).take(codes, mode="wrap", out=entry_columns[place])
        (columns != NO_EFFECT).astype(float).take(codes, mode="wrap", out=entries[place])
        entries[place] *= part.values[rows]
        if part.baseline is None and not part.effects[0].levels:
            # A plain number fills its column anyway, and loses no digits if it is centred now.
            entries[place] -= centres[columns[0]]
            centres[columns[0]] = 0.0
    return CovariateMatrix(np.array(covariates), entry_columns, entries, centres)
