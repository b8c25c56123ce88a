"""One column of an engine's frame as ids, numbers, years or text.

Engines disagree on NaN, on casts that fail and on the logarithm of a negative number. So a bad value
becomes null before anything is computed from it, and is kept as text to be reported.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import pandas as pd

from qsem.data.engines import to_pandas
from qsem.data.labels import FORMULA_START
from qsem.data.numbers import GAP_MARKS, MOSTLY_NUMBERS, looks_numeric
from qsem.errors import DataError, quote
from qsem.pooled.parts import Frame

SPACES = " \t\n\r\xa0\u200b\u202f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE]([+]?[0-9]{1,2}|-[0-9]+))?$"
_YEAR = r"^[0-9]{4}(\.0*|[-/][0-9][0-9]?([^0-9].*)?)?$"
_LARGEST, _SAMPLE = 1e300, 1_000


def by_position(native: Any) -> tuple[Frame, list[str]]:
    """The frame with columns c0, c1, ..., since engines read some names as patterns; and its names."""
    frame = nw.from_native(native).lazy()
    names, native = frame.collect_schema().names(), frame.to_native()
    keys = [f"c{place}" for place in range(len(names))]
    if frame.implementation.is_polars():
        native = native.rename(dict(zip(names, keys, strict=True)))
    elif frame.implementation.is_duckdb():
        native = native.project(
            ", ".join(f"#{place + 1} AS {key}" for place, key in enumerate(keys))
        )
    else:
        native = native.toDF(*keys)
    return nw.from_native(native), [name.strip() for name in names]


@dataclass(frozen=True)
class Values:
    frame: Frame
    key: str
    name: str  # the user's

    @cached_property
    def _kind(self) -> Any:
        kind = self.frame.collect_schema()[self.key]
        if kind.is_nested() or kind in (nw.Duration, nw.Time, nw.Binary, nw.Object):
            raise DataError(f"Column {quote(self.name)} holds {kind}. Make it a number or text.")
        return kind

    @property
    def text(self) -> nw.Expr:
        column = nw.col(self.key)
        if self._kind.is_float():  # 3.0 is the code 3
            return (
                nw.when(column.is_finite())
                .then(column)
                .cast(nw.String)
                .str.replace_all(r"\.0$", "")
            )
        return column.cast(nw.String)

    def ids(self) -> nw.Expr:
        column = nw.col(self.key)
        if self._kind.is_numeric():
            return nw.when(column.is_finite()).then(column) if self._kind.is_float() else column
        text = self.text.str.strip_chars(SPACES)
        text = (
            nw.when(text.str.contains(f"^'+{FORMULA_START}"))
            .then(text.str.slice(1))
            .otherwise(text)
        )
        return nw.when(text != "").then(text)

    def numbers(self, booleans: bool) -> tuple[nw.Expr, nw.Expr]:
        """The usable numbers, and as text the values that are neither those nor gaps."""
        if self._kind.is_numeric() or (booleans and self._kind == nw.Boolean):
            number = nw.col(self.key).cast(nw.Float64)
            number = nw.when(~number.is_nan()).then(number)
            huge = number.abs() > _LARGEST
            return nw.when(~huge).then(number), nw.when(huge).then(nw.col(self.key).cast(nw.String))
        if self._kind.is_temporal():
            raise DataError(f"Column {quote(self.name)} holds dates or times. Make it a number.")
        return self._parsed(_NUMBER, None)

    def years(self) -> tuple[nw.Expr, nw.Expr]:
        if self._kind.is_temporal():
            return nw.col(self.key).dt.year().cast(nw.Float64), nw.lit(None, nw.String)
        if self._kind.is_numeric():
            number, bad = self.numbers(booleans=False)
            return number.floor().cast(nw.Float64), bad
        return self._parsed(_YEAR, 4)

    def _parsed(self, form: str, length: int | None) -> tuple[nw.Expr, nw.Expr]:
        text = self.text.str.strip_chars()
        fits, is_gap = text.str.contains(form), text.str.to_lowercase().is_in(list(GAP_MARKS))
        digits = text.str.slice(0, length) if length else text
        return nw.when(fits).then(digits).cast(nw.Float64), nw.when(~fits & ~is_gap).then(text)

    def sample(self, keep: nw.Expr) -> pd.Series:
        """Of the texts, as `value`, for which `keep` holds."""
        rows = self.frame.select(value=self.text.str.strip_chars()).filter(keep).head(_SAMPLE)
        return to_pandas(rows)["value"].astype(str)

    @cached_property
    def _known(self) -> pd.Series:
        return self.sample(~nw.col("value").str.to_lowercase().is_in(list(GAP_MARKS)))

    def declared_order(self, is_typed: bool) -> tuple[str, ...] | None:
        """As in memory, digits are codes if they have leading zeros or are all stored as text."""
        if isinstance(self._kind, nw.Enum):
            return tuple(map(str, self._kind.categories))
        if self._kind != nw.String or self._known.empty or not looks_numeric(self._known).all():
            return () if self._kind == nw.Categorical else None
        is_code = self._known.str.match(r"0\d").any() or (
            is_typed and self.sample(~nw.col("value").str.contains("^[0-9]*$")).empty
        )
        return () if is_code else None

    @property
    def is_text(self) -> bool:
        """A typing error must not turn numbers into categories."""
        if self._kind != nw.String:
            return False
        return bool(looks_numeric(self._known).sum() <= MOSTLY_NUMBERS * len(self._known))


def values_by_name(frame: Frame, names: Sequence[str]) -> dict[str, Values]:
    """`names` are those of the frame's c0, c1, ..."""
    return {name: Values(frame, f"c{place}", name) for place, name in enumerate(names)}
