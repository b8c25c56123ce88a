"""What kind of document a row is: a paper, something else, or a paper that was retracted."""

import numpy as np
import pandas as pd

from qsem.arrays import Flags
from qsem.data import columns
from qsem.data.cells import has_pattern, is_number_column
from qsem.data.columns import RETRACTION_FLAG, TITLE, TYPE, key
from qsem.data.formats.databases import ADS, CROSSREF, INSPIRE, LENS, PUBLISH_OR_PERISH, SCOPUS
from qsem.data.options import PAPER_TYPES, Types
from qsem.data.records import Findings
from qsem.errors import DataError, listing

# A table does not say which database its types are from, so these count in every table.
NOT_PAPERS = (
    # OpenAlex and Crossref
    "other",  # news items, obituaries and whole issues
    "peer-review",
    "paratext",
    "dataset",
    "database",
    "supplementary-materials",
    "component",
    "conference-abstract",
    "editorial",
    "book-review",
    "erratum",
    "retraction",
    "grant",
    "libguides",
    "software",
    "study-registration",
    "journal-issue",
    "journal-volume",
    # The Web of Science
    "Editorial Material",
    "Meeting Abstract",
    "Meeting Summary",
    "Abstract of Published Item",
    "News Item",
    "Biographical-Item",
    "Item About an Individual",
    "Correction",
    "Correction, Addition",
    "Data Study",
    "Art Exhibit Review",
    "Dance Performance Review",
    "Database Review",
    "Film Review",
    "Hardware Review",
    "Music Performance Review",
    "Music Score Review",
    "Record Review",
    "Software Review",
    "Theater Review",
    "TV Review, Radio Review",
    "TV Review, Radio Review, Video",
    "Bibliography",
    "Chronology",
    "Excerpt",
    "Fiction, Creative Prose",
    "Music Score",
    "Poetry",
    "Script",
    "Expression of Concern",
    "Item Withdrawal",
    # Scopus
    "Abstract Report",
    "Conference Review",
    "Press Release",
    # Dimensions
    "Correction Erratum",
    "Other Book Content",
    "Other Conference Content",
    "Other Journal Content",
    # PubMed, Europe PMC and Semantic Scholar
    "News",
    "Newspaper Article",
    "Interview",
    "Obituary",
    "Patient Education Handout",
    "Published Erratum",
    "Retraction Notice",
    "Retraction of Publication",
    # The tables of research offices
    "Abstract",
    "Supplement",
    "Supplementary Material",
    "Referee Report",
    "Corrigendum",
    "Front Matter",
)
# Elsewhere these words may mean a paper, as "journal" does for a journal's article.
_WHOLES_AT_CROSSREF = (
    "journal",
    "proceedings",
    "proceedings-series",
    "book-series",
    "book-set",
    "report-series",
    "report-component",
    "standard-series",
)
NOT_PAPERS_IN = {
    ADS: ("proceedings", "catalog", "circular", "misc", "newsletter", "proposal", "talk"),
    CROSSREF: _WHOLES_AT_CROSSREF,
    INSPIRE: ("proceedings", "activity report"),
    LENS: ("journal",),
    PUBLISH_OR_PERISH: _WHOLES_AT_CROSSREF,
    SCOPUS: ("ab", "cr", "ed", "er", "pr"),
}
_ONLY_AT_CROSSREF = ("journal-article", "proceedings-article")

# The reasons to leave a record out, and the document types and titles that show them.
ERRATUM = "erratum"
RETRACTED = "retracted"
_TYPE_PATTERNS = {
    ERRATUM: r"errat|correction|corrigend|retraction|withdrawal|(?:^|[;|] ?)expression of concern",
    RETRACTED: r"retracted|withdrawn",
}
# "Correction to scaling" is a real title, so that word needs a colon or a quotation after it.
_TITLE_PATTERNS = {
    ERRATUM: (
        r"(?:erratum|corrigendum|notice of retraction)\b|errata\s*:|(?:(?:author|publisher) )?"
        r"(?:correction|retraction(?: note| notice)?)(?: to| for)?\s*[:\"\u201c\u2018]"
    ),
    RETRACTED: (
        r"(?:retracted(?: article| chapter)?|withdrawn)\s*:|\[retracted\]"
        r"|.*\(retracted article\b"
    ),
}
_TRUE_FLAG = r"^(?:true|1|1\.0|yes|wahr|is retracted)$"


def type_columns(papers: pd.DataFrame) -> list[str]:
    """Return the columns that hold the types of the documents."""
    names = columns.all_matching(TYPE, papers.columns)
    return [name for name in names if not is_number_column(papers[name])]


def is_no_paper(types: pd.Series, database: str | None) -> Flags:
    """Flag the known types that are no papers. Of several types in a cell, one is enough."""
    if database is None and types.isin(_ONLY_AT_CROSSREF).any():
        database = CROSSREF
    words = (*NOT_PAPERS, *NOT_PAPERS_IN.get(database or "", ()))
    return has_type(types, words)


def has_type(types: pd.Series, words: tuple[str, ...]) -> Flags:
    """Flag the cells that hold one of these types, whatever their case, punctuation or plural."""
    wanted = set(map(_type_key, words))
    codes, distinct = pd.factorize(types.astype(str) if types.dtype == object else types)
    matches = [not wanted.isdisjoint(_type_keys(cell)) for cell in distinct]
    return np.array([*matches, False])[codes]


def check_types_found(types: Types | None, findings: Findings, source: str) -> None:
    """Refuse a list of types of which one is in no row, since it is probably misspelled."""
    if not isinstance(types, tuple):
        return
    present = {type_key for cell in findings.types for type_key in _type_keys(cell)}
    absent = [name for name in types if name != PAPER_TYPES and _type_key(name) not in present]
    if not absent:
        return
    if not findings.types:
        raise DataError(
            f"types= needs a column of types, such as type or document_type, and {source} has none."
        )
    raise DataError(
        f"No row of {source} has the type {listing(absent)}, given in types=. The types are "
        f"{listing(sorted(set(findings.types)), 40)}."
    )


def _type_keys(cell: object) -> list[str]:
    """Return the keys of a whole cell and of each type in it, as in "Article; Early Access"."""
    text = str(cell)
    return [_type_key(part) for part in (text, *text.replace("|", ";").split(";"))]


def _type_key(name: str) -> str:
    # OpenAlex may write a type as a web address.
    return key(name.rpartition("/types/")[2]).removesuffix("s")


def is_marked_as(reason: str, papers: pd.DataFrame) -> Flags:
    """Flag the rows whose type, title or flag shows them to be an ERRATUM, or to be RETRACTED."""
    patterns = dict.fromkeys(type_columns(papers), _TYPE_PATTERNS[reason])
    for name in columns.matching(TITLE, papers.columns):
        patterns[name] = f"^(?:{_TITLE_PATTERNS[reason]})"
    if reason == RETRACTED:
        patterns |= dict.fromkeys(columns.matching(RETRACTION_FLAG, papers.columns), _TRUE_FLAG)
    is_marked = np.zeros(len(papers), dtype=bool)
    for name, pattern in patterns.items():
        is_marked |= has_pattern(papers[name], pattern)
    return is_marked
