"""The second GROUP BY: researchers to the sums of products of each pattern.

A researcher is a vector: 1, their means of impact and paper covariates, log_n and their person
covariates. Its numbers are columns in the engine. Its dummies are rows (id, level, amount), whose
products come from a join, so that a career costs only as much as the categories that it has.
"""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations_with_replacement
from operator import add

import narwhals as nw
import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.errors import ModelError, quote
from qsem.model.terms import MOST_EFFECTS
from qsem.pooled.encoding import HAS_COUNT, Encoded, Encoding
from qsem.pooled.parts import Frame
from qsem.pooled.people import by_researcher

MOST_CELLS = 30_000_000  # patterns times the square of a researcher's vector
MOST_WITH_GAPS = 8
_KEYS = ["n", "gaps"]


@dataclass(frozen=True)
class Moments:
    """Sums of products of the vector. Paper dummies are shares, and numbers are centred."""

    places: dict[str, slice]  # in the vector, by alias; also of one, y and log_n
    patterns: pd.DataFrame  # n, gaps (a bit for each of `incomplete`), researchers, papers
    incomplete: list[str]
    between: Floats  # (patterns, vector, vector) over researchers
    total: Floats  # (vector, vector) over the papers with a count; 0 for person variables
    has_productivity: bool


class Reduction:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._papers = encoding, encoding.papers
        self._means = ["y", *(own.alias for own in encoding.of(papers=True, numbers=True))]
        self._numbers = [own.alias for own in encoding.of(papers=False, numbers=True)]
        self._dense = ["one", *self._means, "log_n", *self._numbers]
        self._sparse = [own for own in encoding.terms if own.centre is None]
        self.incomplete = [
            own.alias
            for own in encoding.of(papers=False, numbers=True)
            if np.asarray(own.term.times)[-1]
        ]
        sizes = dict.fromkeys(self._dense, 1) | {
            own.alias: len(own.term.labels) for own in self._sparse
        }
        ends = np.cumsum(list(sizes.values())).tolist()
        self._places = {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }
        self._size = ends[-1]
        # Levels are numbered through all terms. A reference category's column is past the vector's end.
        self._first_level = np.cumsum([0, *(len(own.term.codes) for own in self._sparse)]).tolist()
        self._column: Ints = np.concatenate(
            [np.zeros(0, dtype=int), *map(self._columns_of, self._sparse)]
        )
        if self._size - 3 > MOST_EFFECTS or len(self.incomplete) > MOST_WITH_GAPS:
            raise ModelError(
                f"The covariates and years make {self._size - 3:,} effects, and {len(self.incomplete)} "
                f"numeric person covariates have gaps. The limits are {MOST_EFFECTS:,} and "
                f"{MOST_WITH_GAPS}. Use fewer."
            )

    def _columns_of(self, own: Encoded) -> Ints:
        return np.where(
            own.term.codes < 0, self._size, self._places[own.alias].start + own.term.codes
        )

    def people(self, papers: Frame, more_means: tuple[str, ...] = ()) -> Frame:
        """A row a researcher, with the pattern's keys and without nulls."""
        texts = self._encoding.of(papers=False, numbers=False)
        people = by_researcher(
            papers, [*self._numbers, *(own.alias for own in texts)], [*self._means, *more_means]
        )
        bits = (
            nw.col(alias).is_null().cast(nw.Int32) * 2**bit
            for bit, alias in enumerate(self.incomplete)
        )
        return people.with_columns(
            *(
                (nw.col(own.alias) - own.centre).fill_null(0.0)
                for own in self._encoding.of(papers=False, numbers=True)
            ),
            *(nw.col(own.alias).fill_null(len(own.term.codes) - 1) for own in texts),
            gaps=reduce(add, bits, nw.lit(0, nw.Int32)),
            one=nw.lit(1.0, nw.Float64),
            log_n=nw.col("n_papers").cast(nw.Float64).log(),
        )

    def moments(self) -> Moments:
        pairs = list(combinations_with_replacement(range(len(self._dense)), 2))
        products = {f"p{a}_{b}": nw.col(self._dense[a]) * nw.col(self._dense[b]) for a, b in pairs}

        def dense(papers: Frame) -> Frame:
            sizes = nw.col("n_papers").cast(nw.Float64)
            rows = self.people(papers).select(*_KEYS, papers=sizes, **products)
            return rows.group_by(_KEYS).agg(
                nw.col(*products, "papers").sum(),
                fewest=nw.col("papers").min(),
                most=nw.col("papers").max(),
            )

        parts = self._papers.rows(dense)
        sums = parts.groupby(_KEYS).sum()
        self._check_size(sums)
        between = np.zeros((len(sums), self._size + 1, self._size + 1))
        for a, b in pairs:
            between[:, a, b] = between[:, b, a] = sums[f"p{a}_{b}"]
        if self._sparse:
            self._add_dummies(between, sums.index)
        patterns = sums[["p0_0", "papers"]].rename(columns={"p0_0": "researchers"}).reset_index()
        varies = bool(parts["fewest"].min() < parts["most"].max())
        return Moments(
            self._places, patterns, self.incomplete, between[:, :-1, :-1], self._total(), varies
        )

    def _check_size(self, sums: pd.DataFrame) -> None:
        if sums["p0_0"][sums.index.get_level_values("n") > 0].sum() < 2:
            row = self._papers.example(lambda papers: papers.filter(HAS_COUNT).select("id")) or {}
            raise ModelError(
                f"There is only one researcher with citation counts, {quote(row['id'])}. The Q model "
                "compares researchers, so it needs several. Check that the right column was taken for "
                "their ids."
            )
        if len(sums) * self._size**2 > MOST_CELLS:
            raise ModelError(
                f"{len(sums):,} patterns of career length and gaps, each with {self._size:,} columns, "
                "would not fit in memory: patterns times columns squared is limited to "
                f"{MOST_CELLS:,}. Merge categories."
            )

    def _entries(self, papers: Frame) -> Frame:
        parts = []
        for own, first in zip(self._sparse, self._first_level, strict=False):
            if own.of_papers:
                rows = papers.filter(HAS_COUNT).group_by("id", own.alias).agg(amount=nw.len())
            else:
                rows = self.people(papers).with_columns(amount=nw.lit(1))
            parts.append(
                rows.select(
                    "id",
                    level=(nw.col(own.alias) + first).cast(nw.Int32),
                    amount=nw.col("amount").cast(nw.Float64),
                )
            )
        return nw.concat(parts)

    def _add_dummies(self, between: Floats, patterns: pd.Index) -> None:
        def with_numbers(papers: Frame) -> Frame:
            rows = self._entries(papers).join(
                self.people(papers).select("id", *_KEYS, *self._dense), on="id"
            )
            rows = rows.with_columns(nw.col(*self._dense) * nw.col("amount"))
            return rows.group_by(*_KEYS, "level").agg(nw.col(*self._dense).sum())

        def with_dummies(papers: Frame) -> Frame:
            entries = self._entries(papers)
            rows = entries.join(self.people(papers).select("id", *_KEYS), on="id").join(
                entries, on="id", suffix="_2"
            )
            rows = rows.filter(nw.col("level") <= nw.col("level_2")).with_columns(
                amount=nw.col("amount") * nw.col("amount_2")
            )
            return rows.group_by(*_KEYS, "level", "level_2").agg(nw.col("amount").sum())

        for part in self._papers.each(with_numbers):
            pattern, column = (
                patterns.get_indexer(pd.MultiIndex.from_frame(part[_KEYS])),
                self._column[part["level"]],
            )
            np.add.at(
                between[:, :, : len(self._dense)], (pattern, column), part[self._dense].to_numpy()
            )
        between[:, : len(self._dense), len(self._dense) :] = between[
            :, len(self._dense) :, : len(self._dense)
        ].transpose(0, 2, 1)
        for part in self._papers.each(with_dummies):
            pattern, amount = (
                patterns.get_indexer(pd.MultiIndex.from_frame(part[_KEYS])),
                part["amount"].to_numpy(),
            )
            one, other = self._column[part["level"]], self._column[part["level_2"]]
            np.add.at(between, (pattern, one, other), amount)
            np.add.at(
                between,
                (pattern, other, one),
                amount * (part["level"] < part["level_2"]).to_numpy(),
            )
        divisor = np.maximum(patterns.get_level_values("n").to_numpy(), 1)[:, None, None]
        for place in (self._places[own.alias] for own in self._sparse if own.of_papers):
            between[:, place] /= divisor
            between[:, :, place] /= divisor

    def _total(self) -> Floats:
        total, dense = np.zeros((self._size + 1,) * 2), ["one", *self._means]
        pairs = list(combinations_with_replacement(range(len(dense)), 2))
        known = self._papers.mapped(
            lambda papers: papers.filter(HAS_COUNT).with_columns(one=nw.lit(1.0, nw.Float64))
        )
        products = {f"p{a}_{b}": (nw.col(dense[a]) * nw.col(dense[b])).sum() for a, b in pairs}
        sums = known.rows(lambda papers: papers.select(**products)).sum()
        for a, b in pairs:
            total[a, b] = total[b, a] = sums[f"p{a}_{b}"]
        for one, other in combinations_with_replacement(
            [own for own in self._sparse if own.of_papers], 2
        ):
            part = known.rows(
                partial(_sums_by, list(dict.fromkeys([one.alias, other.alias])), dense)
            )
            rows, columns = (self._columns_of(own)[part[own.alias]] for own in (one, other))
            np.add.at(total, (rows, columns), part["one"])
            if one is other:
                np.add.at(total[:, : len(dense)], rows, part[dense].to_numpy())
                np.add.at(total.T[:, : len(dense)], rows, part[dense].to_numpy())
            else:
                np.add.at(total, (columns, rows), part["one"])
        return total[:-1, :-1]


def _sums_by(keys: list[str], columns: list[str], papers: Frame) -> Frame:
    return papers.group_by(keys).agg(nw.col(*columns).sum())
