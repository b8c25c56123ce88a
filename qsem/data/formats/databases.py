"""Each database's column names, and how its export is recognised."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qsem.data import columns
from qsem.data.columns import key
from qsem.data.options import ReadOptions
from qsem.errors import DataError

SCOPUS = "Scopus"
WEB_OF_SCIENCE = "Web of Science"
OPENALEX = "OpenAlex"
LENS = "Lens"
PUBLISH_OR_PERISH = "Publish or Perish"
CROSSREF = "Crossref"
INSPIRE = "INSPIRE"
ADS = "ADS"
AUTHOR_LIST_TABLE = "Author lists"  # stands for the database of a table that is no known export

# How a table that may hold the records of any database says where each is from.
DATABASE_OF_MARK = {
    "ISI": WEB_OF_SCIENCE,
    "WOS": WEB_OF_SCIENCE,
    "SCOPUS": SCOPUS,
    "2-S2.0": SCOPUS,
    "OPENALEX": OPENALEX,
    "DIMENSIONS": "Dimensions",
    "LENS": LENS,
    "PUBMED": "PubMed",
    "PROCEEDINGS PAPER": WEB_OF_SCIENCE,
    "EDITORIAL MATERIAL": WEB_OF_SCIENCE,
    "ARTICLE; ": WEB_OF_SCIENCE,
    "CONFERENCE PAPER": SCOPUS,
    "SHORT SURVEY": SCOPUS,
}

ColumnNames = tuple[str, ...]

_ELSEWHERE = "Export the papers from Scopus, the Web of Science or OpenAlex."

# Exports that people often have, by some columns that only they have: what each is, and what to do.
_UNUSABLE = {
    ("Publication Year", "Document Title", "ISSN", "Journal Title"): (
        "a Citation Overview of Scopus, which has neither the papers' ids nor their types. "
        "In Scopus, select the documents, and choose Export, CSV, with the citation information."
    ),
    ("Authors", "Title", "Publication", "Volume", "Number", "Pages", "Publisher"): (
        "the export of a Google Scholar profile, which has no citation counts. "
        "Save the profile with Publish or Perish, R's scholar or scholarly."
    ),
    ("PMID", "Citation", "First Author"): (
        f"an export of PubMed, which has no citation counts. {_ELSEWHERE}"
    ),
    ("Key", "Item Type", "Abstract Note"): (
        f"an export of Zotero, which has no citation counts. {_ELSEWHERE}"
    ),
    ("Name", "Web of Science Documents", "Times Cited"): (
        "an InCites report, whose rows are totals and not papers. "
        "Export the papers themselves from the Web of Science."
    ),
}


@dataclass(frozen=True)
class Format:
    """One kind of export. A table is of this kind if it has all the columns of a signature.

    A field of the type ColumnNames lists the columns that may hold that information, with the
    preferred one first. A name with dots may be a path into nested records.
    """

    database: str
    signatures: tuple[ColumnNames, ...]
    authors: ColumnNames
    year: ColumnNames
    citations: ColumnNames
    paper: ColumnNames = ()
    author_ids: ColumnNames = ()
    short_names: ColumnNames = ()
    orcids: ColumnNames = ()
    document_type: ColumnNames = ("Document Type",)
    title: ColumnNames = ("Title",)
    journal: ColumnNames = ("Source title",)
    subject: ColumnNames = ()
    domain: ColumnNames = ()  # one of a few broad fields
    doi: ColumnNames = ("DOI",)
    team_size: ColumnNames = ()
    entry_ids: ColumnNames = ()  # they identify a paper only within one person's profile
    database_marks: ColumnNames = ()

    separator: str = ";"  # between the authors in a cell
    name_rewrite: tuple[str, str] = (r" \(\d+\)$", "")  # Scopus puts the id after the name
    has_common_names: bool = False  # so that a table with a person a row may have them too
    leaves_zero_blank: bool = False
    longest_list: int | None = None  # of authors; the database cuts longer ones
    export_limits: tuple[int, ...] = ()  # the numbers of records at which its exports stop
    is_one_career: bool = False  # then the file or a column says whose, and not the author lists
    roles: dict[str, str] | None = None  # of a table that is no known export, as of a long table


_SCOPUS_TABLE = Format(
    SCOPUS,
    signatures=(("Author(s) ID", "Year"), ("Authors", "EID", "Year")),
    authors=("Author full names", "Authors"),
    author_ids=("Author(s) ID",),
    short_names=("Authors",),
    year=("Year",),
    citations=("Cited by",),
    paper=("EID",),
    leaves_zero_blank=True,
    export_limits=(2_000, 20_000),
)
_WEB_OF_SCIENCE_TAGS = Format(
    WEB_OF_SCIENCE,
    signatures=(("PT", "AU"), ("PT", "AF"), ("UT", "AU"), ("UT", "AF")),
    authors=("AF", "AU"),
    year=("PY", "EA"),
    citations=("TC",),
    paper=("UT",),
    document_type=("DT",),
    title=("TI",),
    journal=("SO",),
    subject=("SC",),
    doi=("DI",),
    database_marks=("DB_Original", "UT", "DB"),  # bibliometrix gives all records these tags
    export_limits=(500, 1_000),
)
_WEB_OF_SCIENCE_SHEET = Format(  # with its Citation Report
    WEB_OF_SCIENCE,
    signatures=(
        ("Authors", "UT (Unique WOS ID)"),
        ("Authors", "Times Cited, WoS Core"),
        ("Author Full Names", "UT (Unique WOS ID)"),
        ("Author Full Names", "Times Cited, WoS Core"),
        ("Authors", "Publication Year", "Total Citations"),
    ),
    authors=("Author Full Names", "Authors"),
    year=("Publication Year", "Early Access Date"),
    citations=("Times Cited, WoS Core", "Total Citations"),
    paper=("UT (Unique WOS ID)",),
    title=("Article Title", "Title"),
    subject=("Research Areas",),
    export_limits=(500, 1_000),
)
# In every language a Citation Report has these columns at these distances from its DOI.
_PLACES_IN_A_REPORT = {"title": -16, "authors": -15, "journal": -11, "year": -9, "citations": 3}
_PLACE_OF_FIRST_YEAR = 5

_ICITE = Format(
    "iCite",
    signatures=(("pmid", "authors", "citation_count", "relative_citation_ratio"),),
    authors=("authors",),
    separator=",",
    year=("year",),
    citations=("citation_count",),
    paper=("pmid", "_id"),
    journal=("journal",),
    has_common_names=True,
)
_EUROPE_PMC = Format(
    "Europe PMC",
    signatures=(("authorString", "citedByCount"),),
    authors=("authorString",),
    separator=",",
    name_rewrite=(r" ([A-Z]{1,4})(?: Jr| \d\w\w)?\.?$", r", \1"),  # as in "Example AB."
    year=("pubYear", "firstPublicationDate"),
    citations=("citedByCount",),
    paper=("id",),
    document_type=("pubType", "pubTypeList.pubType"),
    journal=("journalTitle", "journalInfo.journal.title"),
    has_common_names=True,
)
FORMATS = (
    Format(  # SciVal, whose users choose the columns
        SCOPUS,
        signatures=(
            ("Scopus Author Ids", "Citations"),
            ("Authors", "Scopus Source title", "Citations"),
        ),
        authors=("Authors",),
        author_ids=("Scopus Author Ids",),
        separator="|",
        year=("Year",),
        citations=("Citations",),
        paper=("EID",),
        document_type=("Publication type",),
        journal=("Scopus Source title",),
        subject=("All Science Journal Classification (ASJC) field name",),
        team_size=("Number of Authors",),
        longest_list=500,
    ),
    _SCOPUS_TABLE,
    replace(  # in Russian
        _SCOPUS_TABLE,
        signatures=(("Идентификатор автора(ов)", "Год"),),
        authors=("Author full names", "Автор (ы)", "Авторы"),
        author_ids=("Идентификатор автора(ов)",),
        short_names=("Автор (ы)", "Авторы"),
        year=("Год",),
        citations=("Цитирования",),
        document_type=("Тип документа",),
        title=("Название документа", "Название"),
        journal=("Название источника",),
    ),
    Format(  # a search with pybliometrics
        SCOPUS,
        signatures=(
            ("eid", "author_ids", "citedby_count"),
            ("eid", "author_names", "citedby_count"),
        ),
        authors=("author_names",),
        author_ids=("author_ids",),
        year=("coverDate", "year"),
        citations=("citedby_count",),
        paper=("eid",),
        document_type=("subtypeDescription", "subtype"),
        journal=("publicationName",),
        team_size=("author_count",),
        has_common_names=True,
        longest_list=100,
    ),
    _WEB_OF_SCIENCE_TAGS,
    # An older merge by bibliometrix keeps no ids, and shows only in the words for the types.
    replace(
        _WEB_OF_SCIENCE_TAGS, signatures=(("AU", "TC"),), database_marks=("DB_Original", "DB", "DT")
    ),
    _WEB_OF_SCIENCE_SHEET,
    Format(
        OPENALEX,
        signatures=(("authorships.author.id",),),
        authors=("authorships.author.display_name",),
        author_ids=("authorships.author.id",),
        orcids=("authorships.author.orcid",),
        separator="|",
        year=("publication_year",),
        citations=("cited_by_count",),
        paper=("id",),
        document_type=("type",),
        title=("display_name", "title"),
        journal=("primary_location.source.display_name",),
        subject=("primary_topic.field.display_name",),
        domain=("primary_topic.domain.display_name",),
        team_size=("authors_count",),
        longest_list=100,
    ),
    Format(  # from openalex.org since May 2026, where users choose the columns
        OPENALEX,
        signatures=(
            ("Title", "Author", "Year", "Citation count", "Open access"),
            ("Title", "Author", "Author IDs", "Citation count"),
            ("Work ID", "Author IDs", "Citation count"),
            ("Work ID", "Author IDs", "Cited by"),
        ),
        authors=("Author",),
        author_ids=("Author IDs",),
        orcids=("ORCID",),
        separator="|",
        year=("Year", "Date"),
        citations=("Citation count", "Cited by"),  # its "Cites" counts references
        paper=("Work ID",),
        document_type=("Type",),
        journal=("Source",),
        subject=("Field",),
        domain=("Domain",),
        has_common_names=True,
        longest_list=100,
    ),
    Format(
        "Dimensions",
        signatures=(("Publication ID", "PubYear", "Authors"),),
        authors=("Authors",),
        year=("PubYear",),
        citations=("Times cited",),
        paper=("Publication ID",),
        document_type=("Publication Type",),
        export_limits=(500, 2_500, 5_000),
    ),
    Format(
        LENS,
        signatures=(("Lens ID", "Author/s"),),
        authors=("Author/s",),
        year=("Publication Year",),
        citations=("Citing Works Count",),
        paper=("Lens ID",),
        document_type=("Publication Type",),
        name_rewrite=("^null | null$", ""),  # for a missing part of a name
        export_limits=(1_000,),
    ),
    Format(
        PUBLISH_OR_PERISH,
        signatures=(("Cites", "Authors", "Title", "Year"),),
        authors=("Authors",),
        separator=",",
        year=("Year",),
        citations=("Cites",),
        document_type=("Type",),
        journal=("Source",),
        is_one_career=True,
        export_limits=(1_000,),
    ),
    Format(  # R's scholar, and scholarly. An entry's id is another paper in each profile.
        "Google Scholar",
        signatures=(
            ("title", "author", "cites", "pubid"),
            ("title", "author", "cites", "cid"),
            ("bib.title", "author_pub_id"),
        ),
        authors=("author", "bib.author"),
        separator=",",
        year=("year", "bib.pub_year"),
        citations=("cites", "num_citations"),
        title=("title", "bib.title"),
        journal=("journal", "bib.citation"),
        entry_ids=("pubid", "author_pub_id"),
        has_common_names=True,
        is_one_career=True,
    ),
    Format(
        "Semantic Scholar",
        signatures=(("authors.authorId", "citationCount"),),
        authors=("authors",),
        author_ids=("authors.authorId",),
        separator="|",
        year=("year", "publicationDate"),
        citations=("citationCount",),
        paper=("paperId",),
        document_type=("publicationTypes",),
        journal=("venue", "journal.name"),
        doi=("externalIds.DOI",),
        longest_list=500,
    ),
    Format(
        CROSSREF,
        signatures=(("author", "is-referenced-by-count"),),
        authors=("author",),
        orcids=("author.ORCID",),
        separator="|",
        year=("issued.date-parts", "published.date-parts"),
        citations=("is-referenced-by-count",),
        paper=("DOI",),
        document_type=("type",),
        journal=("container-title",),
        has_common_names=True,
    ),
    replace(_ICITE, signatures=((*_ICITE.signatures[0], "authors.lastName"),), separator="|"),
    _ICITE,
    replace(  # its "core" results
        _EUROPE_PMC,
        signatures=(("authorList.author", "citedByCount"),),
        authors=("authorList.author",),
        orcids=("authorList.author.authorId.value",),
        separator="|",
    ),
    _EUROPE_PMC,
    Format(
        INSPIRE,
        signatures=(("authors", "citation_count", "control_number"),),
        authors=("authors",),
        author_ids=("authors.record.$ref", "authors.recid"),
        separator="|",
        year=("earliest_date", "preprint_date", "publication_info.year"),
        citations=("citation_count",),
        paper=("control_number",),
        document_type=("document_type",),
        title=("titles.title",),
        journal=("publication_info.journal_title",),
        doi=("dois.value",),
        team_size=("author_count",),
        has_common_names=True,
    ),
    Format(
        ADS,
        signatures=(("bibcode", "author", "citation_count"),),
        authors=("author",),
        separator="|",
        year=("year", "pubdate"),
        citations=("citation_count",),
        paper=("bibcode", "id"),
        document_type=("doctype",),
        journal=("pub",),
        team_size=("author_count",),
        has_common_names=True,
    ),
    Format(
        "IEEE Xplore",
        signatures=(("Document Title", "Authors", "Article Citation Count"),),
        authors=("Authors",),
        year=("Publication Year", "Year"),
        citations=("Article Citation Count",),
        document_type=("Document Identifier",),
        title=("Document Title",),
        journal=("Publication Title",),
        leaves_zero_blank=True,
    ),
)
_FORMAT_OF_SIGNATURE = [
    (frozenset(map(key, signature)), form) for form in FORMATS for signature in form.signatures
]


KNOWN_COLUMNS = {
    name
    for form in FORMATS
    for names in (*form.signatures, *vars(form).values())
    if isinstance(names, tuple)
    for name in names
    if isinstance(name, str)
}


def format_of(names: Sequence[str]) -> Format | None:
    """Return the first format that these columns fit, or None if they are not those of an export."""
    present = set(map(key, names))
    for signature_keys, form in _FORMAT_OF_SIGNATURE:
        if signature_keys <= present:
            return form

    doi = names.index("DOI") if "DOI" in names else 0
    first_year = "".join(names[doi + _PLACE_OF_FIRST_YEAR :][:1])
    if doi + _PLACES_IN_A_REPORT["title"] < 0 or not re.fullmatch(r"\d{4}(\.0)?", first_year):
        return None
    roles: dict[str, Any] = {
        role: (names[doi + place],) for role, place in _PLACES_IN_A_REPORT.items()
    }
    return replace(_WEB_OF_SCIENCE_SHEET, **roles)


def is_unusable(names: Iterable[str]) -> bool:
    """Return whether these are the columns of an export that has no counts which qsem can use."""
    present = set(map(key, names))
    return any(present.issuperset(map(key, signature)) for signature in _UNUSABLE)


def check_usable(names: list[str], source: str) -> None:
    """Refuse such an export, unless the user has added a column of counts."""
    counts = set(map(key, columns.matching(columns.CITATIONS, names)))
    for signature, what in _UNUSABLE.items():
        if counts <= set(map(key, signature)) <= set(map(key, names)):
            raise DataError(f"{source} is {what}")


def papers_score(options: ReadOptions, names: Sequence[str]) -> int:
    """Say how well these names fit a table of papers, from 0 to 4."""
    if sum(map(bool, names)) < 2:
        return 0
    if format_of(names):
        return 4
    score = 2 * columns.holds_papers(names, options) + columns.holds_researchers(names, options)
    return max(score, 3 * is_unusable(names))
