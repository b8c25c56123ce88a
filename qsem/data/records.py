"""One table's papers under qsem's column names, with their counts and years checked.

Whether a column is misread shows only in the whole of it. So what is found in each table or chunk
is merely counted, and the counts are added up before they are judged.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats
from qsem.data.cells import (
    GAP_MARKS,
    BadValueError,
    impact_of,
    is_blank,
    is_number_column,
    parse_numbers,
    plain_text,
    reject,
)
from qsem.data.chunks import added
from qsem.data.columns import key
from qsem.data.options import ReadOptions
from qsem.data.table import Table, Where
from qsem.errors import DataError, counted, listing, quote

N_EXAMPLES = 10  # that a table or a chunk gives of each finding

_LARGEST_SHARE = 1 / 20  # of bad years, and of empty counts in a column without a zero
_A_FEW = 2  # so many bad years in one of several files, or empty counts, are no sign of anything
_MANY_EMPTY = 20
_FAR_MORE = 3  # times
_NO_COINCIDENCE = 0.001  # as a chance
_FEWEST_SCORES = 10
_LARGEST_MEAN_OF_SCORES = 3.0

LARGEST_LOGARITHM = 25.0

# The names of Elsevier's, Clarivate's, the NIH's, Dimensions' and Leiden's scores around 1.
_NORMALISED_SCORE = re.compile(
    r"fwci|fieldweightedcitationimpact|cnci|categorynormali[sz]edcitationimpact"
    r"|rcr|relativecitationratio|fcr|fieldcitationratio|m?ncs"
)

FIRST_YEAR = 1400
LAST_YEAR = 2200

_COMPACT_DATE = r"^([0-9]{4})(?:0[0-9]|1[0-2])(?:[0-2][0-9]|3[01])(?:\.0)?$"  # such as 19980601
_TIME_OF_DAY = r"[t ]\d\d?:\d\d.*"
# This captures the four digits of the year. Days and months may stand before or after them.
_YEAR_IN_DATE = r"^(?:\d{1,2}\D+|\D)*([0-9]{4})(?:\D+\d{1,2})*\D*$"


class Blanks(NamedTuple):
    """How many counts of some careers are empty, and how many are known."""

    n_empty: int = 0
    n_known: int = 0


class Findings(NamedTuple):
    """Counts and examples, which add up over tables and chunks."""

    # The column of counts. The first two fields stay 0 where nothing is in doubt.
    n_unexplained_blanks: int = 0
    n_fractions: int = 0
    n_blanks_made_zero: int = 0
    n_zeros: int = 0
    n_cited: int = 0
    total_citations: float = 0.0
    count_columns: list[str] = []
    # Of each career that has blanks and no 0, of all without a 0, and of all with one.
    never_zero: list[tuple[str, Blanks]] = []
    without_zeros: Blanks = Blanks()
    beside_zeros: Blanks = Blanks()

    n_years: int = 0  # filled cells
    n_bad_years: int = 0
    bad_years: list[str] = []

    n_repeats: int = 0
    joined_columns: list[str] = []  # in which the repeats differed
    retracted: list[str] = []  # the title of each such row
    n_preprints: int = 0
    types: list[str] = []  # those that rows have, if types= names any
    set_aside: dict[str, int] = {}
    people_set_aside: list[str] = []
    doubts: list[str] = []


def total(findings: Iterable[Findings]) -> Findings:
    """Return the findings of several tables as one."""
    return reduce(added, findings, Findings())


def check_findings(findings: Findings, source: str, is_a_part: bool = False) -> None:
    """Refuse columns that are misread or ambiguous. `is_a_part` is for one of several tables."""
    n_cited = findings.n_cited
    if findings.n_fractions >= max(_FEWEST_SCORES, n_cited / 2):
        mean = findings.total_citations / (n_cited + findings.n_zeros)
        if mean < _LARGEST_MEAN_OF_SCORES:
            sign = f"holds fractions with a mean of {mean:.2g}"
            raise _normalised_scores_error(source, findings.count_columns[0], sign)

    n_blanks = findings.n_unexplained_blanks
    are_many = n_blanks >= _MANY_EMPTY or n_blanks > _LARGEST_SHARE * (n_blanks + n_cited)
    if findings.n_zeros == 0 and n_cited > 0 and n_blanks > _A_FEW and are_many:
        raise _blanks_error(findings, source, f"{n_blanks:,} of {n_blanks + n_cited:,} rows")
    suspects = [(quote(name), blanks) for name, blanks in sorted(findings.never_zero)]
    for who, blanks in [*suspects, ("some researchers", findings.without_zeros)]:
        if _may_be_zeros(findings, blanks):
            raise _blanks_error(findings, source, f"at least {blanks.n_empty:,} rows of {who}")

    if findings.n_bad_years > max(_LARGEST_SHARE * findings.n_years, _A_FEW if is_a_part else 0):
        raise DataError(
            f"Of the {findings.n_years:,} years in {source}, {findings.n_bad_years:,} cannot be "
            f"right, which is more than one in twenty: {'; '.join(findings.bad_years[:3])}. Name "
            "the column of years with year= (--year). If it is this one, write years with four "
            "digits, and empty the cells of those that are unknown."
        )


def _may_be_zeros(findings: Findings, blanks: Blanks) -> bool:
    """Return whether careers lack the others' zeros, and have far more blanks than those.

    That happens in a table that is joined from several sources.
    """
    others = findings.beside_zeros
    expected_zeros = blanks.n_known * findings.n_zeros / max(others.n_known, 1)
    usual_share = (others.n_empty + 1) / (sum(others) + 2)
    if min(blanks.n_empty, expected_zeros) <= _A_FEW:
        return False

    from scipy.special import bdtrc

    chance = bdtrc(blanks.n_empty - 1, sum(blanks), usual_share) * len(findings.never_zero)
    return bool(chance < _NO_COINCIDENCE and blanks.n_empty > _FAR_MORE * usual_share * sum(blanks))


def _blanks_error(findings: Findings, source: str, rows: str) -> DataError:
    return DataError(
        f"Column {quote(findings.count_columns[0])} of {source} is empty in {rows}, and never 0 "
        "there. If those papers are uncited, give "
        'qsem.read(..., blank="zero") or --blank zero. If their counts are not known, give '
        'blank="unknown" or --blank unknown.'
    )


def _normalised_scores_error(source: str, column: str, sign: str) -> DataError:
    """Say that a column holds scores such as the FWCI, and how to pass them."""
    return DataError(
        f"Column {quote(column)} of {source} {sign}, so it seems to hold normalised scores. These "
        "are not counts, and ln(score + 1) would depend on their scale. Name the column of plain "
        "counts with citations= (--citations). Or add a column of logarithms, such as "
        "ln(score * mean count + 1), and name that with impact= (--impact)."
    )


def findings_notes(findings: Findings, n_without_count: int, n_without_year: int) -> list[str]:
    """Say what was merged, set aside or left unknown."""
    notes = []
    if findings.set_aside:
        by_type = Counter(dict(sorted(findings.set_aside.items())))
        counts = ", ".join(f"{number:,} {quote(name)}" for name, number in by_type.most_common(30))
        notes.append(
            f"Set aside {counted(by_type.total(), 'row')} by type: {counts}. "
            "To choose the types that count, give types= (--types)."
        )
    if findings.people_set_aside:
        people = sorted(findings.people_set_aside)
        notes.append(
            f"That leaves no paper of {counted(len(people), 'researcher')}: {listing(people, 10)}."
        )
    if findings.n_preprints:
        notes.append(
            f"Set aside {counted(findings.n_preprints, 'preprint')} with the title or DOI of "
            "another paper in the same career, so that each paper counts once."
        )
    if findings.retracted:
        titles = listing(sorted(set(findings.retracted)), N_EXAMPLES)
        notes.append(f"Left out {counted(len(findings.retracted), 'row')} as retracted: {titles}.")
    if findings.joined_columns:
        notes.append(
            f"Merged {counted(findings.n_repeats, 'repeat')} of a researcher's paper id. Where they "
            f"differ in {listing(sorted(set(findings.joined_columns)))}, texts are joined by "
            "semicolons, and numbers count as unknown."
        )
    elif findings.n_repeats:
        repeats = counted(findings.n_repeats, "exact repeat")
        notes.append(f"Merged {repeats} of a researcher's paper id or title.")
    if findings.n_blanks_made_zero:
        notes.append(f"{counted(findings.n_blanks_made_zero, 'empty count')} taken as 0.")
    if n_without_count:
        papers = counted(n_without_count, "paper")
        note = f"{papers} with an empty count: counted for productivity only."
        if findings.n_unexplained_blanks:
            note += ' If empty means uncited, give blank="zero" (--blank zero).'
        notes.append(note)
    if findings.n_bad_years:
        examples = _examples(findings.bad_years, findings.n_bad_years)
        notes.append(f"{counted(findings.n_bad_years, 'year')} taken as unknown: {examples}.")
    if findings.doubts:
        examples = _examples(sorted(findings.doubts), len(findings.doubts))
        notes.append(
            f"Check {counted(len(findings.doubts), 'career')} for a namesake's papers or wrong years, "
            f"which also change academic_age. {examples}."
        )
    if n_without_year:
        notes.append(f"{counted(n_without_year, 'paper')} without a value for 'year'.")
    return notes


def _examples(texts: list[str], n_all: int) -> str:
    shown = texts[:N_EXAMPLES]
    if n_all > len(shown):
        shown.append(f"and {n_all - len(shown):,} more")
    return "; ".join(shown)


@dataclass(frozen=True)
class Records:
    """The papers of one source, before they are joined with others and given to researchers."""

    papers: Table  # a row a paper: researcher, citations, impact, perhaps year and paper, others
    window: str | None  # the name of the count, if it says that it is for a fixed window
    findings: Findings
    is_wide: bool = False  # then `papers` has a column log_n too
    has_made_up_ids: bool = False  # from a file's name or the numbers of its rows
    has_chosen_types: bool = False  # true for the papers of careers that were read with types=
    database: str | None = None
    absent: tuple[str, ...] = ()  # those whom a download did not find
    set_aside: pd.DataFrame | None = None
    # The names of those who go by a file's name.
    owner_names: dict[str, list[str]] = field(default_factory=dict)

    def with_papers(self, frame: pd.DataFrame, *notes: str) -> "Records":
        """Return the records with these rows in place of their own, and with further notes."""
        all_notes = (*self.papers.notes, *notes)
        return replace(self, papers=replace(self.papers, frame=frame, notes=all_notes))


class CitationCounts(NamedTuple):
    """Each paper's citations and ln(citations + 1), which are NaN where they are unknown."""

    citations: Floats
    impact: Floats
    findings: Findings


def read_counts(
    table: Table, name: str, logarithms: bool, options: ReadOptions, leaves_zero_blank: bool = False
) -> CitationCounts:
    """Read a column that has a row a paper. `leaves_zero_blank` is for a database that does so."""
    if _NORMALISED_SCORE.fullmatch(key(name)):
        raise _normalised_scores_error(table.name, name, "is named like a citation score")
    with table.checking(name):
        citations, impact = counts_and_impact(table.frame[name], table, logarithms)
    is_gap = np.isnan(citations)
    if leaves_zero_blank and options.blank is None:
        is_gap = is_blank(table.frame[name])  # a mark such as NA stays unknown
        options = replace(options, blank="zero")
    return settle_blanks(citations, impact, is_gap, name, logarithms, options)


def settle_blanks(
    citations: Floats,
    impact: Floats,
    is_gap: Flags,
    name: str,
    logarithms: bool,
    options: ReadOptions,
) -> CitationCounts:
    """Give the blanks the meaning that blank= says, and count what shows a doubtful column."""
    n_blanks = int(np.count_nonzero(is_gap))
    findings = Findings(count_columns=[name])
    if options.blank == "zero":
        citations = np.where(is_gap, 0.0, citations)
        impact = np.where(is_gap, 0.0, impact)
        findings = findings._replace(n_blanks_made_zero=n_blanks)
    if logarithms or options.amounts:
        return CitationCounts(citations, impact, findings)

    is_unknown = np.isnan(citations)
    known = citations[~is_unknown] if is_unknown.any() else citations
    n_zeros = int(np.count_nonzero(known == 0))
    findings = findings._replace(
        n_unexplained_blanks=n_blanks if options.blank is None else 0,
        n_fractions=int(np.count_nonzero(known > np.floor(known))),
        n_zeros=n_zeros,
        n_cited=len(known) - n_zeros,
        total_citations=float(known.sum()),
    )
    return CitationCounts(citations, impact, findings)


def counts_and_impact(cells: pd.Series, table: Table, logarithms: bool) -> tuple[Floats, Floats]:
    """Return citations and ln(citations + 1), from whichever the cells hold.

    Raise BadValueError for a value that can be neither.
    """
    if pd.api.types.is_bool_dtype(cells.dtype):
        raise BadValueError(cells.notna().to_numpy(), "is not a number of citations.")
    numbers = parse_numbers(cells, table.point_is_decimal, may_be_large=not logarithms)
    if not logarithms:
        reject(numbers < 0, "is a negative count. Correct it, or empty the cell if it is unknown.")
        return numbers, impact_of(numbers)

    reject(
        np.abs(numbers) > LARGEST_LOGARITHM,
        "is too large for the logarithm of a count. If these are counts, name them with "
        "citations= (--citations); if it stands for an unknown value, empty the cell.",
    )
    is_whole_and_negative = (numbers < 0) & (numbers == np.floor(numbers))
    if is_whole_and_negative.sum() > 0.5 * (numbers < 0).sum():
        reject(is_whole_and_negative, "looks like a code for an unknown value. Empty those cells.")
    return np.expm1(numbers), numbers


def read_years(cells: pd.Series, where: Where) -> tuple[Floats, Findings]:
    """Return the years in a column of years, or of dates with four-digit years.

    An empty cell gives NaN, and so does one that holds no possible year.
    """
    return possible_years(unchecked_years(cells), cells, where)


def possible_years(years: Floats, cells: pd.Series, where: Where) -> tuple[Floats, Findings]:
    """Return the `unchecked_years` of one table's cells, with NaN for those that cannot be right."""
    # Simulated careers may go on into the future, until a year has no papers.
    last_year = date.today().year + 1
    future_years = years[years >= last_year]
    while last_year < LAST_YEAR and last_year in future_years:
        last_year += 1
    is_bad = (years < FIRST_YEAR) | (years > last_year)
    positions = np.flatnonzero(is_bad)
    examples = [
        f"{quote(cells.iloc[position])} in {where(position)}" for position in positions[:N_EXAMPLES]
    ]
    n_filled = int(np.count_nonzero(~np.isnan(years)))
    findings = Findings(n_years=n_filled, n_bad_years=len(positions), bad_years=examples)
    return (np.where(is_bad, np.nan, years) if len(positions) else years), findings


def unchecked_years(column: pd.Series) -> Floats:
    """Return the whole number, or the year of the date, that each cell holds.

    A gap gives NaN, and any other text without a year gives 0.
    """
    if types.is_datetime64_any_dtype(column.dtype):
        column = column.dt.year
    if is_number_column(column) and not (column > LAST_YEAR).any():
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        return numbers if types.is_integer_dtype(column.dtype) else np.floor(numbers)
    codes, distinct = pd.factorize(column)
    text = plain_text(distinct).str.replace(_COMPACT_DATE, r"\1", regex=True)
    dates = text.str.replace(_TIME_OF_DAY, "", regex=True)
    years = pd.to_numeric(text, errors="coerce")
    years = years.fillna(pd.to_numeric(dates.str.extract(_YEAR_IN_DATE)[0]))
    years = years.fillna(0).mask(text.isin(GAP_MARKS))
    return np.append(np.floor(years), np.nan)[codes]  # an empty cell has the code -1
