"""Which rows count as papers, and what doubtful counts and years mean."""

import export_files
import numpy as np
import pandas as pd
import polars
import pytest
from export_files import RECORDS, WRITERS, A

import qsem

NO_PAPERS = ["peer-review", "paratext", "Data Set", "supplementary-materials", "Meeting Abstract"]
NO_PAPERS += ["conference-abstract", "Editorial Material; Early Access", "Book Reviews", "erratum"]
OTHER_NO_PAPERS = [
    "other",
    "Other Journal Content",
    "Art Exhibit Review",
    "TV Review, Radio Review",
]
PAPERS = [
    "article",
    "Review",
    "Letter",
    "Article; Data Paper",
    "Peer-reviewed",
    "journal",
    "?",
    None,
]


def all_notes(careers):
    return " ".join(careers.notes)


@pytest.fixture
def table():
    return qsem.simulate.q_model(12, seed=1)[["researcher", "year", "citations"]]


@pytest.fixture
def typed():
    types = NO_PAPERS + PAPERS
    return pd.DataFrame({"researcher": "a", "type": types, "citations": range(len(types))})


@pytest.mark.parametrize("column", ["type", "work_type", "Document Type", "publication type"])
def test_what_is_no_paper_is_set_aside(typed, column):
    careers = qsem.read(typed.rename(columns={"type": column}))
    assert list(careers.papers["citations"]) == list(range(9, 17))
    assert careers.researchers["n_papers"]["a"] == 8
    assert "Set aside 9 rows by type: 1 'Book Reviews', 1 'Data Set'" in all_notes(careers)


@pytest.mark.parametrize(
    ("types", "counts"),
    [
        ("papers", range(9, 17)),
        (qsem.ALL, range(17)),
        (["Article", "letter"], [9, 11, 12]),
        ("dataset", [2]),
        (["papers", "editorial material"], [6, *range(9, 17)]),
    ],
)
def test_types_chooses_otherwise(typed, types, counts):
    careers = qsem.read(typed, types=types)
    assert list(careers.papers["citations"]) == list(counts)
    assert len(qsem.read(careers.papers.iloc[::-1]).papers) == len(counts)


def test_types_that_cannot_be_honoured(typed):
    with pytest.raises(qsem.DataError, match=r"has the type 'artcle'.*'article'"):
        qsem.read(typed, types=["artcle", "Review"])
    with pytest.raises(qsem.DataError, match="needs a column of types"):
        qsem.read(typed.drop(columns="type"), types="article")
    with pytest.raises(qsem.DataError, match=r"No paper of .* is left.*types="):
        qsem.read(typed.head(3))


def test_further_types_that_are_no_papers():
    types = [*OTHER_NO_PAPERS, "Proceedings", "Proceedings Paper", "Review"]
    table = pd.DataFrame({"researcher": "a", "type": types, "citations": range(7)})
    assert list(qsem.read(table).papers["citations"]) == [4, 5, 6]
    # Among Crossref's words, these are whole volumes and series.
    table["type"] = ["proceedings", "book-series", "journal", *["proceedings-article"] * 4]
    assert list(qsem.read(table).papers["citations"]) == [3, 4, 5, 6]


def test_a_paper_with_an_expression_of_concern_is_no_notice(tmp_path):
    kinds = ["Article; Publication with Expression of Concern", "Expression of Concern"]
    records = [record | {"kind": kind} for record, kind in zip(RECORDS, kinds, strict=False)]
    export_files.wos_tab(records, tmp_path / "a.txt")
    assert list(qsem.read(tmp_path).papers["citations"]) == [12]


@pytest.mark.parametrize(
    "sign",
    [
        {"is_retracted": [False, True, False]},
        {"Retracted": ["FALSE", "TRUE", None]},
        {"title": ["On retracted papers", "RETRACTED: B", "C"]},
    ],
)
def test_a_long_table_leaves_out_what_is_retracted(sign):
    careers = qsem.read(pd.DataFrame({"researcher": "a", "citations": [1, 2, 4], **sign}))
    assert list(careers.papers["citations"]) == [1, 4]
    assert "Left out 1 row as retracted" in all_notes(careers)


def test_an_authorship_that_is_repeated_for_each_affiliation():
    table = pd.DataFrame(
        {
            "author_id": list("aaabb"),
            "paper_id": [1, 1, 2, 1, 1],
            "citations": [5, 5, 7, 5, 5],
            "department": ["Surgery", "Medicine", "Surgery", "Physics", None],
            "affiliation_id": [7, 8, 7, 9, 9],
        }
    )
    for rows in (table, table.iloc[::-1]):
        careers = qsem.read(rows)
        papers = careers.papers.sort_values(["researcher", "paper"])
        assert list(papers["citations"]) == [5, 7, 5]
        assert list(papers["department"]) == ["Medicine; Surgery", "Surgery", "Physics"]
        assert list(papers["affiliation_id"].fillna(0)) == [0, 7, 9]
        assert "differ in 'affiliation_id', 'department'" in all_notes(careers)
    with pytest.raises(qsem.DataError, match="has 'title' = "):
        qsem.read(table.assign(title=list("vwxyz")))


def test_someone_without_a_paper_is_named(typed):
    typed.loc[0, "researcher"] = "b"
    assert "no paper of 1 researcher: 'b'" in all_notes(qsem.read(typed))


def test_other_works_keep_their_types(table):
    data_sets = table.assign(type="dataset")
    assert len(qsem.read(table, works={"data": data_sets}).works["data"].papers) == len(table)


# The Web of Science's Citation Report and its RIS have no types.
@pytest.mark.parametrize(
    "name", sorted(set(WRITERS) - {"wos_report.xlsx", "translated_report.csv", "wos.ris"})
)
def test_the_types_of_exports(tmp_path, name):
    WRITERS[name]([RECORDS[0] | {"kind": "Editorial"}, *RECORDS[1:]], tmp_path / name)
    assert list(
        qsem.read(tmp_path / name, select=[[A.full_name, A.short_name]]).papers["citations"]
    ) == [0, 1500]
    assert (
        len(qsem.read(tmp_path / name, select=[[A.full_name, A.short_name]], types=qsem.ALL).papers)
        == 3
    )


def test_each_database_has_its_own_words(tmp_path):
    export_files.lens([RECORDS[0] | {"kind": "journal"}, *RECORDS[1:]], tmp_path / "lens.csv")
    assert len(qsem.read(tmp_path / "lens.csv", select=[[A.full_name, A.short_name]]).papers) == 2
    export_files.dimensions(RECORDS[:3], tmp_path / "dimensions.csv")
    frame = pd.read_csv(tmp_path / "dimensions.csv", skiprows=1)
    frame["Document Type"] = ["Research Article", "Conference Abstract", "Research Article"]
    assert list(qsem.read(frame, select=[[A.full_name, A.short_name]]).papers["citations"]) == [
        12,
        1500,
    ]


@pytest.mark.parametrize(
    "signs",
    [
        {"type": ["article", "preprint", "preprint", "posted-content", "preprint"]},
        {"journal": ["Nature", "arXiv preprint arXiv:1", "bioRxiv", "SSRN", "medRxiv"]},
        {"doi": ["10.1101/gr.1", "10.48550/a", "10.1101/2020.1", "10.2139/c", "10.21203/d"]},
    ],
)
def test_a_preprint_counts_once(signs):
    titles = ["On <i>luck</i>", "On Luck.", "Unpublished", "unpublished", "On luck"]
    table = pd.DataFrame(
        {"researcher": list("aaaab"), "title": titles, "citations": [1, 2, 4, 8, 16]}
    )
    table = table.assign(**signs)
    for rows in (table, table.iloc[::-1]):
        careers = qsem.read(rows)
        assert sorted(careers.papers["citations"]) == [1, 8, 16]
        assert "Set aside 2 preprints" in all_notes(careers)
    assert len(qsem.read(table, types=qsem.ALL).papers) == 5


def test_a_preprint_with_the_doi_of_its_paper():
    dois = ["https://doi.org/10.1/A", "10.1/a", None, None]
    types = ["preprint", "article", "preprint", "preprint"]
    table = pd.DataFrame({"researcher": "a", "doi": dois, "type": types, "citations": [1, 2, 4, 8]})
    assert list(qsem.read(table).papers["citations"]) == [2, 4, 8]


def copies_of(table):
    shuffled = table.sample(frac=1, random_state=0)
    return {
        "the same": table,
        "in another order": shuffled,
        "without years": shuffled.drop(columns="year"),
        "with ids": table.assign(paper=range(len(table))),
        "downloaded later": table.assign(citations=table["citations"] * 2 + 1),
        "one person's part": table[table["researcher"] == "sim03"],
    }


@pytest.mark.parametrize(
    "kind", copies_of(pd.DataFrame(columns=["researcher", "year", "citations"]))
)
def test_a_second_copy_is_refused(tmp_path, table, kind):
    table.to_csv(tmp_path / "papers.csv", index=False)
    copies_of(table)[kind].to_excel(tmp_path / "papers (1).xlsx", index=False)
    with pytest.raises(qsem.DataError, match="seem to hold the same papers"):
        qsem.read(tmp_path)


@pytest.mark.parametrize("n_copies", [2, 3])
def test_a_copy_within_one_table(table, n_copies):
    with pytest.raises(qsem.DataError, match=f"second copy.*{n_copies} times"):
        qsem.read(pd.concat([table] * n_copies).sample(frac=1, random_state=0))
    short_career = table.head(10).assign(researcher="short")
    with pytest.raises(qsem.DataError, match="every paper of 'short'"):
        qsem.read(pd.concat([table, short_career, short_career]))


def test_copies_without_a_column_of_researchers(tmp_path, table):
    lists = table.assign(researcher=table["researcher"] + "; Ab Example")
    with pytest.raises(qsem.DataError, match="seem to hold the same papers"):
        qsem.read([lists, lists], select=qsem.ALL)
    for name in ("Example.csv", "Example (1).csv"):
        table[["year", "citations"]].to_csv(tmp_path / name, index=False)
    with pytest.raises(qsem.DataError, match="seem to hold the same papers"):
        qsem.read(tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_parts_of_a_table_are_no_copies(seed):
    random = np.random.default_rng(seed)
    table = qsem.simulate.q_model(int(random.integers(2, 30)), seed=seed)
    table["citations"] //= random.choice([1, 20])  # low counts agree by chance
    table = table[["researcher", "citations", "year"][: random.integers(2, 4)]]
    parts = [part for _, part in table.groupby(random.integers(0, 2 + seed % 4, len(table)))]
    assert len(qsem.read(parts).papers) == len(table)


@pytest.fixture
def blank_for_zero(table):
    table = table.assign(citations=table["citations"] // 5)
    return table, table.assign(citations=table["citations"].replace(0, np.nan))


def test_many_blanks_and_no_zero(blank_for_zero, tmp_path, command):
    table, blank = blank_for_zero
    n_zeros = int((table["citations"] == 0).sum())
    with pytest.raises(qsem.DataError, match=f'empty in {n_zeros} of.*blank="zero".*"unknown"'):
        qsem.read(blank)
    pd.testing.assert_frame_equal(qsem.read(blank, blank="zero").papers, qsem.read(table).papers)
    unknown = qsem.read(blank, blank="unknown")
    assert unknown.papers["impact"].isna().sum() == n_zeros
    assert len(qsem.read(unknown.papers).papers) == len(table)

    blank.to_csv(tmp_path / "blank.csv", index=False)
    table.to_csv(tmp_path / "zero.csv", index=False)
    for way in ("--stream", "--in-memory"):
        assert "--blank zero" in command("fit", tmp_path / "blank.csv", way, code=2).stderr
        filled = command("fit", tmp_path / "blank.csv", way, "--blank", "zero")
        assert filled.stdout == command("fit", tmp_path / "zero.csv").stdout


def test_blanks_are_judged_in_each_file_and_in_all(blank_for_zero):
    table, blank = blank_for_zero
    with pytest.raises(qsem.DataError, match="of DataFrame 2 is empty"):
        qsem.read([table.head(30).assign(researcher="other"), blank])
    with pytest.raises(qsem.DataError, match="never 0"):
        qsem.read([pd.DataFrame({"researcher": n, "citations": [n, None]}) for n in range(1, 9)])


def test_blanks_for_the_zeros_of_one_person():
    table = qsem.simulate.q_model(30, seed=1, mean_q=1.0)[["researcher", "citations"]]
    person = table["researcher"].mode()[0]
    is_blank = (table["researcher"] == person) & (table["citations"] == 0)
    # An ordinary gap of someone else changes nothing.
    gap = table.index[(table["researcher"] != person) & (table["citations"] == 0)][0]
    joined = table.assign(citations=table["citations"].mask(is_blank | (table.index == gap)))
    for data in (joined, polars.from_pandas(joined)):
        with pytest.raises(qsem.DataError, match=f"{is_blank.sum()} rows of '{person}'"):
            qsem.fit(data)
    at_random = table.assign(citations=table["citations"].mask(table.index % 10 == 0))
    assert len(qsem.read(at_random).papers) == len(table)


@pytest.mark.parametrize("n_earlier", [None, 0, 1])
def test_blanks_for_the_zeros_of_many_short_careers(n_earlier):
    table = qsem.simulate.q_model(300, seed=1, mean_n=1.5, mean_q=1.5)[["researcher", "citations"]]
    if n_earlier is not None:
        table = table.assign(year=2015 - (table.index < n_earlier))
    is_blank = (table["researcher"] > "sim050") & (table["citations"] == 0)
    with pytest.raises(qsem.DataError, match="never 0 there"):
        qsem.read(table.assign(citations=table["citations"].mask(is_blank)))


def test_blanks_after_the_one_counted_year_are_no_zeros():
    counts = np.random.default_rng(0).geometric(0.3, (200, 4)) - 1
    table = pd.DataFrame({"researcher": np.repeat(range(200), 4), "citations": counts.ravel()})
    later = pd.DataFrame({"researcher": np.repeat(np.flatnonzero(counts.all(axis=1)), 2)})
    both = pd.concat([table.assign(year=2015), later.assign(year=2016)])
    assert qsem.read(both).papers["citations"].isna().sum() == len(later)


@pytest.mark.parametrize("column", ["first5", "first10"])
def test_open_windows_are_no_zeros(real_data, column):
    table = pd.read_csv(real_data / "physicists.csv.gz")[["researcher", "year", column]]
    papers = qsem.read(table, citations=column).papers
    assert papers["citations"].isna().sum() == table[column].isna().sum() > 0


def test_blanks_in_a_wide_table():
    table = pd.DataFrame({"citations_1": [1, 2, 3], "citations_2": None, "year_1": 2000})
    table["year_2"] = 2001
    with pytest.raises(qsem.DataError, match="never 0"):
        qsem.read(table)
    assert list(qsem.read(table, blank="zero").papers["citations"]) == [1, 0, 2, 0, 3, 0]
    with pytest.raises(qsem.DataError, match="an empty cell is no paper"):
        qsem.read(table.filter(like="citations"), blank="zero")


@pytest.mark.parametrize("year", [9, 0, 1769, 1900, 20155, 2199, "in press"])
def test_a_few_bad_years_are_unknown(table, tmp_path, year):
    expected = qsem.read(table.assign(year=table["year"].mask(table.index == 5)))
    table["year"] = table["year"].astype(object).mask(table.index == 5, year)
    table.to_csv(tmp_path / "a.csv", index=False)
    careers = qsem.read(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(careers.researchers, expected.researchers)
    assert list(np.flatnonzero(careers.papers["year"].isna())) == [5]
    (note,) = [note for note in careers.notes if "1 year taken as unknown" in note]
    assert str(year) in note
    assert "a.csv, row 7" in note


@pytest.mark.parametrize("year", [15, 1769])
def test_more_than_one_bad_year_in_twenty(year):
    table = pd.DataFrame({"researcher": "a", "year": [year, year, *range(1980, 2018)]})
    table["citations"] = range(40)
    assert qsem.read(table).researchers["academic_age"]["a"] == 37
    with pytest.raises(qsem.DataError, match=r"Of the 39 years.*2 cannot be right"):
        qsem.read(table.head(39))


def test_long_careers_and_old_ones_keep_their_years():
    years = {"long": [1945, 1960, 1990, 2022], "sparse": [1970, 2015], "old": [1769, 1775]}
    table = pd.Series(years, name="year").explode().rename_axis("researcher").to_frame()
    ages = qsem.read(table.assign(citations=range(8))).researchers["academic_age"]
    assert ages.to_dict() == {"long": 77, "old": 6, "sparse": 45}


@pytest.mark.parametrize("minus", ["\N{MINUS SIGN}", "\N{EN DASH}", "\N{MINUS SIGN} "])
def test_typographic_minus_signs(table, minus):
    z = table["researcher"].str[-2:].astype(int) / 4 - 1.5
    written = z.astype(str).str.replace("-", minus)
    assert list(qsem.read(table.assign(z=written)).papers["z"]) == list(z)


@pytest.mark.parametrize("odd_value", ["n.a.", "<1", "1,5", "-"])
def test_nearly_all_numbers_are_never_categories(table, odd_value):
    z = (table["researcher"].str[-2:].astype(int) / 4).astype(str).replace("0.5", odd_value)
    with pytest.raises(qsem.ModelError, match="'z' holds numbers"):
        qsem.fit(table.assign(z=z), covariates=["z"])


def test_normalised_scores_are_no_counts(table):
    scores = table["citations"] / table["citations"].mean()
    with pytest.raises(qsem.DataError, match=r"mean of 1, .*not counts.*impact="):
        qsem.read(table.assign(citations=scores))
    with pytest.raises(qsem.DataError, match="named like a citation score"):
        qsem.read(table.assign(FWCI=scores * 9), citations="FWCI")
    assert len(qsem.read(table.assign(citations=table["citations"] / 1.1)).papers) == len(table)
    logarithms = table.drop(columns="citations").assign(log=np.log1p(scores * 20))
    assert len(qsem.read(logarithms, impact="log").papers) == len(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            ",,,,<2020,Total\nPublication Year,Document Title,ISSN,Journal Title,1,1\n2015,T,1,J,1,1",
            "Citation Overview of Scopus.*Export, CSV",
        ),
        (
            "Authors,Title,Publication,Volume,Number,Pages,Year,Publisher\nA; B,T,J,1,2,3,2015,P",
            "Google Scholar profile.*Publish or Perish",
        ),
        ("PMID,Title,Authors,Citation,First Author\n1,T,A B.,J. 2019,A B", "export of PubMed"),
        ("@article{key,\n title={T},\n year={2015}\n}", "BibTeX or the like, without citation"),
        ("TY  - JOUR\nTI  - T\nER  - ", "RIS or the like, without citation"),
        ("PMID- 1\nTI  - T, and more", "RIS or the like, without citation"),
        ("PK\x03\x04\0\0\x81\x8d", "is not text. It may be a workbook"),
    ],
)
def test_known_files_that_cannot_be_used(tmp_path, caplog, text, message):
    (tmp_path / "export.csv").write_text(text, "latin-1")
    with pytest.raises(qsem.DataError, match=message):
        qsem.read(tmp_path / "export.csv")
    assert not caplog.records


@pytest.mark.parametrize("name", ["scopus.ris", "wos.ris", "scopus.bib", "wos.bib"])
def test_tagged_files_that_are_cut_off_or_joined(tmp_path, caplog, name):
    path = tmp_path / name
    WRITERS[name](RECORDS[:4], path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    with pytest.raises(qsem.DataError, match="cut off"):
        qsem.read(path, select=qsem.ALL)
    assert not caplog.records

    path.write_bytes(whole + whole)
    assert "8 records in 1 file, with 1,515 citations" in qsem.read(path, select=qsem.ALL).notes[0]
    other = name.replace("wos", "scopus") if "wos" in name else name.replace("scopus", "wos")
    WRITERS[other](RECORDS, path)
    path.write_bytes(whole + path.read_bytes())
    with pytest.raises(qsem.DataError, match="record 5 is from elsewhere"):
        qsem.read(path, select=qsem.ALL)


def test_copies_that_ids_or_lists_could_hide(table):
    lists = table.assign(researcher=table["researcher"] + "; Co Author" + table.index.astype(str))
    with pytest.raises(qsem.DataError, match="second copy"):
        qsem.read(pd.concat([lists] * 2), select=qsem.ALL)

    dois = table.assign(doi="10.1/" + table.index.astype(str))
    addresses = dois.assign(doi="https://doi.org/" + dois["doi"])
    assert len(qsem.read([dois, addresses]).papers) == len(table)
    dois["doi"] = dois["doi"].mask(dois.index % 50 == 0)
    with pytest.raises(qsem.DataError, match="without one stand twice too"):
        qsem.read(pd.concat([dois] * 2))


def papers_with_pubmed_ids(ids, column="pmid"):
    """Return papers that differ in nothing but these ids."""
    return pd.DataFrame({"researcher": "a", "year": 2010, "citations": 3, column: ids})


@pytest.mark.parametrize("column", ["pmid", "PMID", "PubMed ID"])
@pytest.mark.parametrize("blank", [None, "", " ", "NA", 0, "0.0", -1, "not indexed"])
def test_a_pubmed_id_merges_papers_but_a_blank_does_not(tmp_path, column, blank):
    papers = papers_with_pubmed_ids([101, 101, 102, 103, blank, blank], column)
    papers.to_csv(tmp_path / "papers.csv", index=False)
    for source in (papers, tmp_path / "papers.csv"):
        careers = qsem.read(source)
        assert careers.researchers["n_papers"].tolist() == [5]
        assert f"paper id in '{column}'" in all_notes(careers)


@pytest.mark.parametrize("blank", [None, 0])
def test_a_blank_pubmed_id_merges_no_papers_of_a_team(blank):
    papers = papers_with_pubmed_ids([101, 101, blank, blank])
    papers = papers.assign(researcher="Ab Example; Cd Sample")
    assert qsem.read(papers, select=qsem.ALL).researchers["n_papers"].tolist() == [3, 3]


def test_a_pubmed_id_however_it_is_written():
    papers = papers_with_pubmed_ids(
        [101, "101", "101.0", "PMID: 101", "https://pubmed.ncbi.nlm.nih.gov/101", 1010]
    )
    assert qsem.read(papers).papers["paper"].tolist() == ["101", "1010"]


def test_a_doi_goes_before_a_pubmed_id():
    dois = ["10.1/a", "10.1/b", "10.1/c", "10.1/c"]
    papers = papers_with_pubmed_ids([101, 102, None, None]).assign(doi=dois)
    assert qsem.read(papers).papers["paper"].tolist() == dois[:3]


@pytest.mark.parametrize("column", ["pmid", "eid"])
def test_other_ids_hide_no_copy_of_a_table_with_dois(table, column):
    with_other_ids = table.assign(**{column: table.index + 100})
    with_dois = table.assign(doi="10.1/" + table.index.astype(str))
    assert len(qsem.read([with_other_ids, with_other_ids]).papers) == len(table)
    with pytest.raises(qsem.DataError, match="seem to hold the same papers"):
        qsem.read([with_dois, with_other_ids])


def test_a_blank_pubmed_id_merges_no_papers_in_chunks(table):
    import polars

    papers = table.assign(pmid=np.where(table.index % 3, table.index + 100, 0))
    assert qsem.fit(polars.from_pandas(papers)).n_papers == len(table)


def test_a_later_download_among_streamed_files(table, tmp_path, command, monkeypatch):
    monkeypatch.setattr("qsem.data.engines.engine.PAPERS_IN_A_CHUNK", 100)
    paths = [tmp_path / "first.parquet", tmp_path / "later.parquet"]
    table.to_parquet(paths[0])
    copies_of(table)["downloaded later"].to_parquet(paths[1])
    assert "seem to hold the same papers" in command("fit", *paths, "--stream", code=2).stderr


def test_equal_years_alone_make_no_copy():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"researcher": np.arange(200) // 10, "year": 2000 + np.arange(200) % 10})
    tables = [table.assign(citations=random.poisson(20, 200)) for _ in range(2)]
    assert len(qsem.read(tables).papers) == 400


@pytest.mark.parametrize("title", ["Professor", "NA"])
def test_what_is_no_title_makes_no_version(title):
    types = ["article"] * 3 + ["preprint"]
    table = pd.DataFrame({"researcher": "a", "title": title, "type": types, "citations": range(4)})
    assert len(qsem.read(table).papers) == 4


def test_parts_that_overlap_are_joined_by_their_titles(table):
    table["title"] = "No. " + table.index.astype(str)
    year = table["year"].median()
    careers = qsem.read([table[table["year"] <= year], table[table["year"] >= year]])
    assert sorted(careers.papers["title"]) == sorted(table["title"])
    assert len(qsem.read([table, table]).papers) == len(table)


def test_a_subtotal_under_a_researchers_name(table):
    with pytest.raises(qsem.DataError, match=r"row 7.*row of totals"):
        qsem.read(table.assign(title=np.where(table.index == 7, "Total", "A paper")))
