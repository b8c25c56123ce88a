"""From the rows of a table to the papers that count, each once and with a year that can be right."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats, Ints
from qsem.data.copies import check_careers_not_doubled, check_no_repeats_left, check_sources_differ
from qsem.data.findings import Findings, total
from qsem.data.numbers import is_number_column
from qsem.data.options import Everything, Types
from qsem.data.preprints import earlier_versions, titles_of_papers
from qsem.data.repeats import NO_ID, exact_repeats, paper_keys
from qsem.data.set_aside import EARLIER_VERSION, all_set_aside, set_aside
from qsem.data.table import Table, where
from qsem.data.work_types import rows_set_aside
from qsem.data.years import stray_findings, stray_years
from qsem.errors import first_and_more
from qsem.grouping import Owners


@dataclass(frozen=True, eq=False)
class Rows:
    """Papers whose researchers are identified.

    The index of `papers` holds each row's position among the `tables`, laid end to end.
    """

    papers: pd.DataFrame
    owners: Ints  # each paper's place in `ids`
    ids: pd.Index
    tables: list[Table]
    set_aside: pd.DataFrame | None = None

    def where(self, position: int) -> str:
        """Say where a row came from, for a message."""
        return where(self.tables, self.papers.index[position])

    def sources(self) -> Ints:
        """Return each row's place among the tables."""
        ends = np.cumsum([len(table.frame) for table in self.tables])
        return np.searchsorted(ends, self.papers.index, side="right")

    def without(self, is_dropped: Flags, reasons: str | pd.Series | None = None) -> "Rows":
        """Return the other rows, and only the researchers who still have one.

        With `reasons`, the dropped rows are recorded as set aside.
        """
        if not is_dropped.any():
            return self
        dropped = None if reasons is None else set_aside(self.papers[is_dropped], reasons)
        owners = self.owners[~is_dropped]
        has_papers = np.bincount(owners, minlength=len(self.ids)) > 0
        new_owners = (np.cumsum(has_papers) - 1)[owners]
        aside = all_set_aside([self.set_aside, dropped])
        return Rows(self.papers[~is_dropped], new_owners, self.ids[has_papers], self.tables, aside)

    @cached_property
    def by_researcher(self) -> Owners:
        """The rows, grouped by their researcher."""
        return Owners(self.owners, len(self.ids))

    @cached_property
    def year_spans(self) -> Floats:
        """Each researcher's last year minus their first."""
        return self.by_researcher.spans(self.papers["year"].to_numpy())


def sift(rows: Rows, types: Types, database: str | None) -> tuple[Rows, Findings]:
    """Return the papers that count, and what became of the other rows."""
    rows, type_findings = _without_other_types(rows, types, database)
    n_preprints = 0
    if not isinstance(types, Everything):
        is_earlier = earlier_versions(rows.papers, rows.owners)
        n_preprints = int(is_earlier.sum())
        rows = rows.without(is_earlier, EARLIER_VERSION)
    rows, n_repeats = _without_repeats(rows)
    rows, n_overlapping = _without_overlap(rows)
    _check_no_copies(rows, n_repeats)
    rows, year_findings = _without_stray_years(rows)

    merged = Findings(n_preprints=n_preprints, n_repeats=n_repeats + n_overlapping)
    return rows, total([type_findings, merged, year_findings])


def _without_other_types(rows: Rows, types: Types, database: str | None) -> tuple[Rows, Findings]:
    is_set_aside, their_types, findings = rows_set_aside(rows.papers, types, database)
    kept = rows.without(is_set_aside, their_types)
    if len(kept.ids) < len(rows.ids):
        people = rows.ids.delete(np.unique(rows.owners[~is_set_aside]))
        findings = findings._replace(people_set_aside=list(map(str, people)))
    return kept, findings


def _without_repeats(rows: Rows) -> tuple[Rows, int]:
    """Merge the rows of one researcher that have the same paper id."""
    if "paper" not in rows.papers:
        return rows, 0
    keys = paper_keys(rows.owners, rows.papers["paper"])
    is_repeat = exact_repeats(rows.papers, keys, ["researcher", "paper"], rows.where)
    return rows.without(is_repeat), int(is_repeat.sum())


def _without_overlap(rows: Rows) -> tuple[Rows, int]:
    """Merge a researcher's papers that stand in several tables with one title, year and count."""
    titles = titles_of_papers(rows.papers, rows.owners) if len(rows.tables) > 1 else None
    if titles is None:
        return rows, 0
    keys = rows.papers.filter(["year", "impact"]).assign(owner=rows.owners, title=titles)
    # One table may have two such papers, as with two prefaces. Then another may have two as well.
    by_source = keys.groupby([*keys.columns, rows.sources()], dropna=False)
    is_repeat = keys.assign(number=by_source.cumcount()).duplicated() & (titles != "")
    return rows.without(is_repeat.to_numpy()), int(is_repeat.sum())


def _check_no_copies(rows: Rows, n_repeats: int) -> None:
    """Look for copies among the rows that no id tells apart."""
    names = [table.name for table in rows.tables]
    # A copy may lack the ids that its original has, so only ids of one kind in all tables count.
    kinds = {table.kind_of_paper_ids for table in rows.tables}
    if len(kinds) == 1 and all("paper" in table.frame for table in rows.tables):
        ids = rows.papers["paper"]
        has_id = ids.notna().to_numpy()
        if not is_number_column(ids):
            has_id = has_id & ~ids.isin([*NO_ID, *map(str.upper, NO_ID)]).to_numpy()
        if has_id.all():
            return
        rows = rows.without(has_id)
        if n_repeats > has_id.sum() / 2:
            check_no_repeats_left(rows.papers, first_and_more(names))

    if len(names) > 1:
        check_sources_differ(rows.papers, rows.owners, rows.sources(), names)
    check_careers_not_doubled(rows.papers, rows.owners, rows.ids, first_and_more(names))


def _without_stray_years(rows: Rows) -> tuple[Rows, Findings]:
    if "year" not in rows.papers:
        return rows, Findings()
    years = rows.papers["year"].to_numpy()
    is_stray = stray_years(years, rows.owners, rows.year_spans)
    if not is_stray.any():
        return rows, Findings()
    papers = rows.papers.assign(year=np.where(is_stray, np.nan, years))
    return replace(rows, papers=papers), stray_findings(years, is_stray, rows.where)
