"""Long tables are read right: their columns, ids, counts, repeats and person variables."""

import numpy as np
import pandas as pd
import pytest

import qsem
from qsem.data.careers import citations_and_h_index
from qsem.data.cells import BadValueError, parse_numbers, tidy_text
from qsem.data.records import read_years


@pytest.fixture
def read(tmp_path):
    """Return a function that saves text as a CSV file and reads it."""

    def from_text(text, **options):
        (tmp_path / "papers.csv").write_text(text, encoding="utf-8")
        return qsem.read(tmp_path / "papers.csv", **options)

    return from_text


@pytest.mark.parametrize(
    "names",
    [
        ("author", "pub_year", "c10"),
        ("Author ID", "Publication Year", "Times Cited"),
        (" SCIENTIST ", "PY", "cited_by_count"),
        ("id", "date", "n_citations"),
    ],
)
def test_usual_names(papers, same_fit, names):
    renamed = papers.rename(columns=dict(zip(papers.columns, names, strict=False)))
    same_fit(renamed)
    assert "year" in qsem.read(renamed).papers


@pytest.mark.parametrize("kind", ["int8", "int64", "uint8", "Int64", "float64"])
def test_impact_is_the_same_for_every_type_of_count(kind):
    counts = np.arange(300) % 128
    papers = pd.DataFrame({"researcher": counts % 3, "citations": pd.array(counts, dtype=kind)})
    np.testing.assert_allclose(qsem.read(papers).papers["impact"], np.log(counts + 1), rtol=1e-15)


def test_options_name_other_columns(papers, same_fit):
    renamed = papers.set_axis(["wer", "jahr", "zitate", *papers.columns[3:]], axis=1)
    same_fit(qsem.read(renamed, researcher="wer", citations="Zitate", year="jahr"))
    same_fit(papers.set_index(["researcher", "year"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,c10\na,1", r"'who', 'c10'.*researcher="),
        ("author,hits\na,1", r"'author', 'hits'.*citations="),
        ("auid,author_id,c10\na,b,1", r"Several.*'auid', 'author_id'.*researcher="),
        ("author,c10,citations\na,1,2", r"Several.*citations="),
        ("author,c10,c10\na,1,2", "more than one column named 'c10'"),
        ("author,impact\na,1\na,12", "Say whether it holds counts"),
        ("author,c10\na,1\n\nb,-2", r"papers.csv, row 4, column 'c10': '-2' is a negative"),
        ("author,c10\na,inf", r"papers.csv, row 2, column 'c10': 'inf'"),
        ("author,c10\na,1e999", r"row 2, column 'c10': '1e999' is infinite"),
        ("Title\n\nauthor,c10\na,1\na,many", r"papers.csv, row 5, column 'c10': 'many' is not a"),
        ("author,c10\na,1\n ,2", r"papers.csv, row 3: the researcher's id is missing"),
        ("author,c10\na,\nb,", "no citation counts"),
        ("author,c10,year\na,1,in press", r"one in twenty: 'in press' in .*, row 2"),
        ("author,c10,year\na,1,2001\na,1,0", r"1 cannot be right.*'0' in .*, row 3"),
        (
            "author,c10,doi\na,1,x\nb,1,x\na,2,x",
            r"row 4: researcher 'a', paper 'x'.*= 2, but 1 in.*row 2",
        ),
        ("author,c10\nAb,1\nab,2", "'ab' differs from 'Ab' only in letter case"),
        ("author,c10\nO'Ee,1\nO\u2019Ee,2", "row 3.*O\u2019Ee.*O'Ee.*the kind of apostrophe"),
        ("author,c10\n1.23457E+18,1", "spreadsheet has rounded"),
        ("author,c10\na,1\na,2\nTotal,3", "row 4.*row of totals"),
        ("author,c10\na,1\na,2\n\nSource: Scopus", "row 5.*like a footnote"),
        ("author,c10,year\nPhysics,,\na,2,2001", "row 2.*like a footnote"),
        (
            "author,team,c10,year\na,1,2,2001\na,7,2002\nb,1,2,2001\nb,1,2,2001",
            "row 3 has fewer fields",
        ),
        ("author,c10\na,1\na,2\na Total,3", "row 4.*row of totals"),
        ("author,c10\na,1\n#N/A,2", "row 3.*spreadsheet's error"),
        ("author,c10,year\na,1,2001\na,1,2199", "'2199' in .*, row 3"),
        ("author,Zitate,Impact\na,1,2.153\na,12,0.9", "Say whether it holds counts.*'Zitate'"),
        ("author,c10\nLi; Wu,1\nLi,2", "lists every co-author.*select="),
        ("author;c10\na;1.234\nb;7", "row 2.*thousands separator"),
        ("author,c10\na,1\nLi, Wu,2\nb,3\nc,4", "line 3"),
        ('author,c10,title\na,1,"open\na,2,x\nb,3,shut"\nb,4,y', "row 2.*closed only rows later"),
        ("author,c10\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_errors_say_what_and_where(read, text, message):
    with pytest.raises(qsem.DataError, match=message):
        read(text)


def test_ids_in_a_file_stay_text(read):
    ids = ["007", "7", "NA", "1234567890123456789", "1234567890123456788"]
    rows = "".join(f"{author},1\n{author} ,2\n" for author in ids)
    careers = read("author,c10\n" + rows)
    assert sorted(careers.researchers.index) == sorted(ids)
    assert set(careers.researchers["n_papers"]) == {2}


def test_ids_in_a_data_frame_keep_their_type(papers, same_fit):
    papers["researcher"] = papers["researcher"].str[3:].astype("int64") + 10**18
    before = papers.copy()
    index = same_fit(papers).scores().index
    assert index.dtype == "int64"
    assert index[0] == 10**18 + 1
    assert index.name == "researcher"
    pd.testing.assert_frame_equal(papers, before)
    same_fit(papers.astype({"researcher": pd.CategoricalDtype([0, *index])}))
    with pytest.raises(qsem.DataError, match="too long to keep its digits"):
        qsem.read(papers.astype({"researcher": float}))


def test_one_name_in_two_unicode_forms_is_one_person(read):
    assert len(read("author,c10\nJos\u00e9 Li,1\nJose\u0301\u00a0Li,2").researchers) == 1


def test_uncited_fractional_and_empty_counts(read):
    careers = read("author,c10\na,0\na,2.5\na,\nb,NA")
    np.testing.assert_array_equal(careers.papers["impact"], [0, np.log1p(2.5), np.nan, np.nan])
    assert list(careers.researchers["n_papers"]) == [3, 1]
    assert "2 papers with an empty count" in " ".join(careers.notes)


def test_someone_without_counts_is_scored_from_productivity(papers):
    papers["citations"] = papers["citations"].mask(papers["researcher"] == "sim001")
    fit = qsem.fit(papers, year_effects=False)
    score = fit.scores().loc["sim001"]
    estimates = fit.population["est"]
    slope = estimates["cov_qn"] / estimates["var_n"]
    centred_log_n = np.log(score["n_papers"]) - estimates["mean_n"]
    assert score["q"] == pytest.approx(estimates["mean_q"] + slope * centred_log_n)
    assert score["reliability_from_papers"] == pytest.approx(0)
    assert np.isnan(score["sinatra_q"])


def test_exact_repeats_are_merged_and_counted(read):
    careers = read(
        "author,c10,doi\na,1,10.1000/X\na,1,10.1000/x\nb,1,10.1000/x\na,1,\na,1,\na,1,NA\na,1,NA"
    )
    assert list(careers.researchers["n_papers"]) == [5, 1]
    assert "Merged 1 exact repeat" in " ".join(careers.notes)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["12,5", "1.234,5", "7"], [12.5, 1234.5, 7]),
        (["1,234.5", "1,234", "1e3"], [1234.5, 1234, 1000]),
        (["1\u00a0234", "1'000", " 3 "], [1234, 1000, 3]),
        (["0,125", "1,234"], [0.125, 1.234]),
        ([1.234, "2", None, "n/a"], [1.234, 2, np.nan, np.nan]),
        (["1,234", "7"], None),
        (["1,5", "1.5"], None),
        (["1_000"], None),
    ],
)
def test_numbers(values, expected):
    column = pd.Series(values, dtype=object)
    if expected is None:
        with pytest.raises(BadValueError):
            parse_numbers(column, point_is_decimal=False)
    else:
        np.testing.assert_array_equal(parse_numbers(column, point_is_decimal=False), expected)


@pytest.mark.parametrize(
    "value",
    [
        "2015",
        "2015.0",
        "20150301",
        "2015-03-01",
        "1/3/2015",
        "01.03.2015",
        "1 Mar 2015",
        "March 1, 2015",
        "2015-03-01T10:00:00Z",
    ],
)
def test_years(value):
    assert list(read_years(pd.Series([value]), str)[0]) == [2015]


def test_academic_age_is_derived_unless_given(read):
    derived = read("author,c10,year\na,1,2001\na,1,\na,1,1990\nb,1,2000\nc,1,")
    np.testing.assert_array_equal(derived.researchers["academic_age"], [11, 0, np.nan])
    given = read("author,c10,year,Academic Age\na,1,2001,30\na,1,1990,\nb,1,2000,4")
    assert list(given.researchers["academic_age"]) == [30, 4]


def test_spellings_of_a_category_are_merged(read):
    careers = read("author,c10,field,code\na,1,Physics,01\na,1,physics.,01\nb,1,Physics,02")
    assert list(careers.researchers["field"]) == ["Physics", "Physics"]
    assert list(careers.researchers["code"]) == ["01", "02"]
    assert "'physics.' with 'Physics'" in " ".join(careers.notes)


def test_person_data_removes_nobody(papers, reference, tmp_path):
    people = papers.groupby("researcher")[["age", "grant"]].first()
    people.loc["stranger"] = 1
    people[["grant"]].dropna().rename_axis("Author").to_csv(tmp_path / "people.csv")
    careers = qsem.read(papers.drop(columns="grant"), person_data=tmp_path / "people.csv")
    fit = qsem.fit(careers, covariates=["age", "grant"], year_effects=False)
    assert fit.loglik == pytest.approx(reference["gaps"]["loglik"], abs=1e-4)
    notes = " ".join(fit.notes)
    assert "no row for 15 researchers" in notes
    assert "'stranger'" in notes
    from_frame = qsem.read(papers, person_data=people)
    assert from_frame.researchers["age"].equals(careers.researchers["age"])


def test_person_data_matches_numbers_with_text(read):
    careers = read("author,c10\n7,1\n007,2", person_data=pd.DataFrame({"author": [7], "x": [1.5]}))
    assert careers.researchers["x"].dropna().to_dict() == {"7": 1.5}


@pytest.mark.parametrize(
    ("people", "message"),
    [
        ({"author": ["a", "a"], "x": [1, 2]}, "researcher 'a' has 'x'"),
        ({"author": ["z"], "x": [1]}, "No id in person_data"),
        ({"author": ["a"], "age": [9]}, "'age' = '9' in person_data, but '3'"),
        ({"x": [1]}, "No id in person_data.*Its columns are 'x'"),
    ],
)
def test_person_data_errors(read, people, message):
    with pytest.raises(qsem.DataError, match=message):
        read("author,c10,age\na,1,3", person_data=pd.DataFrame(people))


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_careers_may_gain_columns_and_be_sorted_but_not_lose_rows(papers, reference):
    careers = qsem.read(papers)
    careers.researchers["months"] = 12 * careers.researchers["age"]
    careers.papers.sort_values("citations", inplace=True)
    fit = qsem.fit(careers, covariates=["months"], year_effects=False)
    assert fit.loglik == pytest.approx(reference["age"]["loglik"], abs=1e-4)
    careers.papers.drop(index=0, inplace=True)
    with pytest.raises(qsem.DataError, match="changed after reading"):
        qsem.fit(careers)
    assert qsem.fit(careers.papers).n_papers == len(papers) - 1


def test_filtered_papers_keep_person_data_and_the_window():
    papers = qsem.simulate.q_model(60, seed=1, recency_loss=2).rename(columns={"citations": "c10"})
    people = pd.DataFrame(
        {"researcher": papers["researcher"].unique(), "academic_age": range(60), "author_name": "x"}
    )
    careers = qsem.read(papers, person_data=people)
    again = qsem.read(careers.papers[careers.papers["researcher"] != "sim01"])
    assert again.window == "c10"
    assert list(again.researchers["academic_age"]) == list(range(1, 60))
    assert len(qsem.read(qsem.to_wide(careers)).papers) == len(papers)
    exact = qsem.read(qsem.simulate.q_model(60, seed=1, continuous=True))
    assert qsem.read(exact.papers).papers["impact"].equals(exact.papers["impact"])


@pytest.mark.parametrize("how", ["text", "option", "zeros in one file", "categoricals"])
def test_codes_are_categories(papers, reference, tmp_path, how):
    codes = papers["field"].map({"bio": 1, "chem": 27, "phys": 33})
    papers["field"] = codes
    options = {}
    if how == "text":
        source = papers.astype({"field": str})
    elif how == "option":
        source = papers
        options = {"categories": "Field"}
    elif how == "categoricals":
        source = [part.astype({"field": "category"}) for _, part in papers.groupby(codes == 1)]
    else:
        source = [tmp_path / "a.csv", tmp_path / "b.csv"]
        papers[codes == 1].assign(field="01").to_csv(source[0], index=False)
        papers[codes != 1].to_csv(source[1], index=False)
    careers = qsem.read(source, **options)
    fit = qsem.fit(careers, covariates=["age", "field"], year_effects=False)
    assert fit.loglik == pytest.approx(reference["field"]["loglik"], abs=1e-4)


def test_a_column_changed_in_one_table_only_is_refused(papers):
    careers = qsem.read(papers)
    careers.papers["age"] += 1
    with pytest.raises(qsem.QsemError, match="differs between"):
        qsem.fit(careers, covariates=["age"])
    with pytest.raises(qsem.QsemError, match="also varies"):
        qsem.read(papers, person_data=pd.DataFrame({"author": ["sim001"], "team": [1]}))


def test_later_edits_of_the_frame_leave_the_careers_alone(papers):
    papers = papers.assign(citations=papers["citations"] + 0.0, x=1.0, paper=papers.index + 0.0)
    careers = qsem.read(papers)
    before = careers.papers.copy()
    papers.loc[0, ["citations", "x", "paper"]] = 99.0
    pd.testing.assert_frame_equal(careers.papers, before)


def test_categories_that_are_edited_between_two_fits_are_read_anew(papers):
    before = qsem.fit(papers, paper_covariates="field")
    papers.loc[papers["field"] == "chem", "field"] = "bio"
    after = qsem.fit(papers, paper_covariates="field")
    assert after.n_parameters == before.n_parameters - 1


def test_whole_numbers_and_truth_values_of_people_are_found_in_a_long_table():
    ids = np.repeat(np.arange(1_000), 10)
    papers = pd.DataFrame({"researcher": ids, "citations": 3, "born": ids + 1, "chair": ids < 5})
    researchers = qsem.read(papers).researchers
    assert researchers["born"].tolist() == list(range(1, 1_001))
    assert researchers["chair"].sum() == 5


def test_text_is_tidied_in_rows_that_share_a_label():
    text = pd.Series([" a", "b ", "c"], index=[0, 0, 1], dtype=str)
    assert tidy_text(text).tolist() == ["a", "b", "c"]


def test_digits_of_full_width_are_read():
    twelve, year = "\uff11\uff12", "\uff12\uff10\uff10\uff11"
    table = pd.DataFrame({"researcher": ["a", "b"], "citations": [twelve, "3"], "year": year})
    papers = qsem.read(table).papers
    assert papers["citations"].tolist() == [12, 3]
    assert papers["year"].tolist() == [2001, 2001]


def test_a_typographic_apostrophe_stays_and_aliases_join_it(read):
    assert list(read("author,c10\nO\u2019Ee,1").researchers.index) == ["O\u2019Ee"]
    careers = read("author,c10\nO'Ee,1\nO\u2019Ee,2", aliases="O'Ee; O\u2019Ee")
    assert careers.researchers["n_papers"].to_dict() == {"O'Ee": 2}


def test_the_h_index_follows_its_definition():
    rng = np.random.default_rng(0)
    counts = rng.choice([0, 1, 2, 2.5, 3, 5, 8, 1e12, np.nan], 600)
    papers = pd.DataFrame({"researcher": rng.integers(0, 150, 600), "citations": counts})
    expected = [
        max(h for h in range(len(own) + 1) if (own >= h).sum() >= h) if own.count() else np.nan
        for _, own in papers.groupby("researcher")["citations"]
    ]
    np.testing.assert_array_equal(citations_and_h_index(qsem.read(papers))[1], expected)


def test_later_edits_of_a_frame_do_not_reach_its_careers():
    table = pd.DataFrame({"researcher": [0, 0, 1, 1], "citations": [1.0, 2, 3, 4], "year": 2000.0})
    table = table.assign(paper=[5, 6, 7, 8], pages=[1.0, 2, 3, 4])
    careers = qsem.read(table)
    expected = careers.papers.copy()
    table["pages"].array[2] = 9  # which pandas itself does not keep from other frames
    table["researcher"].array[2] = 9
    table.iloc[0] = 9
    pd.testing.assert_frame_equal(careers.papers, expected)
    careers.papers.loc[1, "pages"] = 0
    assert table.loc[1, "pages"] == 2


def test_a_file_that_is_named_beside_its_folder(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"researcher,citations\n{name},1\n{name},5\n")
    with pytest.raises(qsem.DataError, match="is named twice"):
        qsem.read([tmp_path, tmp_path / "a.csv"])
