"""Tell which column is which, from the usual names and from the options that override them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from qsem.data.options import ReadOptions
from qsem.data.table import Table
from qsem.errors import DataError, listing, quote

# The number and the name of columns such as impact_1 and impact_2, in order.
NumberedColumns = list[tuple[int, str]]

# Numbered columns with these stems hold papers, without an option that says so.
PAPER_STEMS = ("impact", "citations")

_NOT_PART_OF_KEY = re.compile(r"[\W_]+")
_STEM_AND_NUMBER = re.compile(r"(.*?)(\d+)\W*")


# This matches counts over a fixed time, such as c10 or citations_5y. A bare number above 15, as in
# citations_24, is more likely the year of the download.
_WINDOW_PATTERN = (
    r"(c|cit|cites|citations?)(in|after|within)?(([1-9]|1[0-5])|\d{1,2}(y|yrs?|years?))"
)
_PERSON = "(researcher|author|scientist|scholar|person)"


@dataclass(frozen=True)
class ColumnRole:
    """What a column is for, and the usual names of such a column.

    The `patterns` are matched against the `key` of each name. A later one counts only if no earlier
    one fits. `option` names the column in qsem.read, and `meaning` describes it in messages.
    """

    patterns: tuple[str, ...]
    option: str = ""
    meaning: str = ""

    @cached_property
    def any_pattern(self) -> re.Pattern[str]:
        """The patterns joined into one, which matches whatever one of them does."""
        return re.compile("|".join(self.patterns))


PERSON_ID = ColumnRole(
    (rf"(scopus|openalex|wos|google)?{_PERSON}id|auid|authid|authorships(author)?id",)
)
ORCID_COLUMN = ColumnRole((rf"{_PERSON}?orcid(id)?",))
# Some of these may as well be the ids of papers.
OTHER_ID = ColumnRole(
    (r"(scopus|openalex|wos|gs|faculty|user)id|(employee|staff|personnel)(id|number|no|nr)", "id")
)
PERSON_NAME = ColumnRole(
    (rf"{_PERSON}(name)?|(au|author|authorships(author)?)displayname", r"name|fullname")
)
# These count only where nothing else names the people, since faculty_name may be that of a unit.
PERHAPS_PERSON = ColumnRole(
    (r"(faculty(member)?|staff|employee|applicant|candidate|professor)name",)
)
AUTHOR_LISTS = ColumnRole(
    (r"author(s?ids|s(author)?id)", r"authors?(full)?names|authorlist", "authors")
)
AUTHOR_NAMES = ColumnRole((r"(all)?authors?((full)?names|list)?",))  # of whole teams
RESEARCHER = ColumnRole(
    option="researcher",
    meaning="the researcher",
    patterns=(
        *PERSON_ID.patterns,
        *ORCID_COLUMN.patterns,
        *OTHER_ID.patterns,
        *PERSON_NAME.patterns,
    ),
)
CITATIONS = ColumnRole(
    option="citations",
    meaning="the citation counts",
    patterns=(
        r"(n|num|numberof|total)?(citations?|cites|cits?)(count)?|citedby(count)?|tc"
        rf"|timescited(woscore|alldatabases)?|citingworkscount|isreferencedbycount|{_WINDOW_PATTERN}",
    ),
)
IMPACT = ColumnRole(option="impact", meaning="the logarithms of the counts", patterns=("impact",))
AMOUNT = ColumnRole(
    option="citations",
    meaning="the size of each work",
    patterns=(r"(grant|award|funding|total)?(amount|funding)[a-z]{0,3}",),
)
YEAR = ColumnRole(
    option="year",
    meaning="the year of publication",
    patterns=(
        r"(pub|publication|paper)?year|year(published|ofpublication)|py",
        r"(pub|publication|cover)?date",
    ),
)
PUBMED_ID = ColumnRole(("pmid", "pubmedid"))
PAPER = ColumnRole(
    option="paper",
    meaning="the paper's id",
    # All of these identify a paper, so the first that fits will do.
    patterns=(
        "paper",
        "paperid",
        "workid",
        "publicationid",
        "pubid",
        "articleid",
        "eid",
        "ut",
        "doi",
        *PUBMED_ID.patterns,  # these come last, since only biomedical papers have one
    ),
)
TYPE = ColumnRole(
    (
        r"(document|doc|work|publication|pub|paper|article|item|output|record)types?",
        r"type|dt|subtype(description)?|typecrossref|typeof(document|publication|work)",
        "типдокумента|文獻類型|文献类型",  # Scopus translates its header, but not the types
    )
)
FIELD = ColumnRole(
    (
        r"(primary|main|broad|research|scientific|academic|primarytopic)?"
        r"(subject|field|subfield|discipline|subdiscipline|domain|speciali?ty)s?"
        r"(areas?|categor(y|ies)|(display)?name|label|code|id|of(study|research|science))?",
        r"researchareas?|woscategor(y|ies)|asjc(codes?)?|fos",
    )
)
PERHAPS_FIELD = ColumnRole((r"(primary|main)?(area|topic|category|specialism)(name)?",))
UNIT = ColumnRole(
    (
        r"(department|dept|division|faculty|school|institute|institution|unit|college|university"
        r"|country|lab|laboratory|researchgroup|centre|center|organi[sz]ation|affiliation)(name|code|id)?",
    )
)
TEAM_SIZE = ColumnRole((r"(n|num|numberof)authors|authors?count|teamsize",))
MIN_AUTHORS = "min_authors"  # the length of a list of authors that its database has cut
TITLE = ColumnRole((r"(document|paper|article|work|publication)?title|ti",))
JOURNAL = ColumnRole((r"journal(name|title)?|sourcetitle|publicationname|venue", "source"))
DOI = ColumnRole((r"doi",))
RETRACTION_FLAG = ColumnRole((r"(is)?retracted",))


@lru_cache(maxsize=2**14, typed=True)  # the search for a header asks for the same keys many times
def key(name: Hashable) -> str:
    """Return a name in lower case and without its spaces and punctuation, for comparing names."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold()
    return _NOT_PART_OF_KEY.sub("", folded)


def lookup(name: str, columns: Iterable[str]) -> str | None:
    """Return the column of that name, or else the only column with the same key, or else None."""
    columns = list(columns)
    if name in columns:
        return name
    wanted_key = key(name)
    alike = [column for column in columns if key(column) == wanted_key]
    return alike[0] if len(alike) == 1 else None


def matching(role: ColumnRole, columns: Iterable[str]) -> list[str]:
    """Return the columns that match the first of the role's patterns that any column matches."""
    return next(filter(None, _matches_by_pattern(role, columns)), [])


def all_matching(role: ColumnRole, columns: Iterable[str]) -> list[str]:
    """Return the columns that match any of the role's patterns, in the order of the patterns."""
    return list(chain.from_iterable(_matches_by_pattern(role, columns)))


def _matches_by_pattern(role: ColumnRole, columns: Iterable[str]) -> Iterator[list[str]]:
    """Yield the columns that match each of the role's patterns, unless none matches any."""
    # The search for a header tries many rows that hold no name, so these are ruled out at once.
    candidates = [column for column in columns if role.any_pattern.fullmatch(key(column))]
    if not candidates:
        return
    for pattern in role.patterns:
        yield [column for column in candidates if re.fullmatch(pattern, key(column))]


def find(table: Table, role: ColumnRole, chosen: str | None) -> str | None:
    """Return the column that the user chose, or else the one with a usual name, or else None.

    Raise DataError if the chosen column is absent, or if several columns have a usual name.
    """
    columns = table.names
    if chosen is not None:
        column = lookup(str(chosen), columns)
        if not column:
            raise DataError(
                f"{table.name} has no column {quote(chosen)}, given as {role.option}=. "
                f"Its columns are {listing(table.names, 60)}."
            )
        return column
    matches = matching(role, columns)
    if len(matches) > 1:
        raise several_columns_error(table, role, matches)
    return matches[0] if matches else None


def not_found(table: Table, role: ColumnRole, advice: str = "") -> DataError:
    """Return the error for a table in which no column has this role. `advice` is appended."""
    return DataError(
        f"No column of {table.name} is recognised as {role.meaning}. Its columns are "
        f"{listing(table.names, 60)}. Name it with qsem.read(..., {role.option}=) or "
        f"--{role.option}.{advice}"
    )


def several_columns_error(table: Table, role: ColumnRole, matches: list[str]) -> DataError:
    """Return the error for a table in which all these columns could have this role."""
    return DataError(
        f"Several columns of {table.name} could hold {role.meaning}: {listing(matches)}. "
        f"Choose one with qsem.read(..., {role.option}=) or --{role.option}."
    )


def is_named_as_ids(column: str) -> bool:
    """Return whether a name, such as author_ids, says that the column holds ids."""
    return key(column).endswith(("id", "ids"))


def fixed_window(column: str) -> str | None:
    """Return a name that says that citations were counted for a fixed time, as c10 does, or None."""
    return column if re.fullmatch(_WINDOW_PATTERN, key(column)) else None


def split_number(column: str) -> tuple[str, int]:
    """Split "impact_12" into the stem "impact_" and 12. A name without a number at its end has -1."""
    match = _STEM_AND_NUMBER.fullmatch(column)
    if match is None:
        return column, -1
    return match[1], int(match[2])


def numbered(columns: Iterable[str]) -> dict[str, NumberedColumns]:
    """Return each series of columns, such as impact_1 and impact_2, by the key of its stem.

    A series starts at 0 or 1. One column alone is a series only if its stem is in PAPER_STEMS.
    """
    columns_by_stem: dict[str, NumberedColumns] = defaultdict(list)
    for column in columns:
        stem, number = split_number(column)
        if number >= 0:
            columns_by_stem[key(stem)].append((number, column))

    series = {}
    for stem, members in columns_by_stem.items():
        members.sort()
        first_number, _ = members[0]
        if first_number <= 1 and (len(members) > 1 or stem in PAPER_STEMS):
            series[stem] = members
    return series


def holds_papers(names: Sequence[str], options: ReadOptions) -> bool:
    """Return whether these look like the column names of a table of papers, long or wide."""
    chosen = options.citations or options.impact or "impact"
    wanted_key = key(chosen if isinstance(chosen, str) else chosen[0])
    stems = numbered(names)
    if wanted_key in stems or "citations" in stems:
        return True
    if wanted_key in map(key, names) or matching(CITATIONS, names):
        return True
    return options.amounts and bool(matching(AMOUNT, names))


def holds_researchers(names: Sequence[str], options: ReadOptions) -> bool:
    """Return whether one of these column names is the chosen or a usual name for researchers."""
    chosen = options.researcher or options.usual_researcher
    if chosen and lookup(chosen, names):
        return True
    return any(matching(role, names) for role in (RESEARCHER, AUTHOR_LISTS, PERHAPS_PERSON))


def check_years_not_in_folders(paths: Sequence[Path]) -> None:
    """Refuse files without years whose folders are named by year, as a partitioned table's are."""
    folders = {part for path in paths for part in path.parent.parts if "=" in part}
    dated = sorted(name for name in folders if matching(YEAR, [name.partition("=")[0]]))
    if len(dated) > 1:
        raise DataError(
            f"These files have their years only in their folders' names ({listing(dated, 3)}). Write "
            "them with that column, or give qsem.fit the frame "
            "duckdb.read_parquet(pattern, hive_partitioning=True)."
        )
