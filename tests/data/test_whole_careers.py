"""Lists that are cut short are refused, and careers that may be two people's are doubted."""

import json

import export_files
import numpy as np
import pandas as pd
import polars
import pytest
from export_files import RECORDS, SEARCHES, A, Author, B

import qsem


def cut_people(careers):
    return list(careers.researchers.get("list_is_cut", pd.Series()).dropna().index)


def first_pages(size):
    """Return each person's most cited papers, up to so many. Only a has fewer."""
    random = np.random.default_rng(0)
    lists = []
    for person, n_papers in zip("abcd", (size - 5, size + 1, 2 * size, 3 * size), strict=True):
        counts = np.sort(random.geometric(0.05, n_papers))[::-1][:size]
        lists.append(pd.DataFrame({"researcher": person, "citations": counts}))
    return pd.concat(lists, ignore_index=True)


def papers_of(author, n_papers, start=0):
    numbers = range(start, start + n_papers)
    return [
        RECORDS[0] | {"n": n, "authors": [author], "title": f"No. {n}", "cites": n % 7}
        for n in numbers
    ]


@pytest.mark.parametrize("size", [20, 100, 500, 1_000])
def test_several_lists_that_stop_at_a_page(size):
    table = first_pages(size)
    careers = qsem.read(table)
    assert cut_people(careers) == ["b", "c", "d"]
    for data in (table, careers, careers.papers.iloc[::-1], polars.from_pandas(table)):
        with pytest.raises(qsem.DataError, match=r"'b', 'c', 'd': it stops at exactly.*allow_cut"):
            qsem.fit(data)
    allowed = qsem.read(table, allow_cut=True)
    assert qsem.fit(allowed).n_papers == len(table)
    assert "is cut for 3 researchers" in " ".join(allowed.notes)


def falling_lists(sizes):
    """Return a list of each size, by falling count."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.random.default_rng(0).geometric(0.05, len(owners))
    table = pd.DataFrame({"researcher": owners, "citations": counts})
    return table.sort_values("citations", ascending=False)


@pytest.mark.parametrize(
    ("sizes", "n_cut"),
    [
        ([20, 20, 20, 20, 12, 15, 17, 200], 4),
        ([20, 20, 20, 100, 100, 70, 150], 5),
        ([20, 20, 17, 22, 25, 200], 0),
        # Where only people with 20 papers or more were taken, 20 is the commonest length.
        (19 + np.random.default_rng(0).geometric(0.1, 1_000), 0),
    ],
)
def test_lists_that_stop_at_a_page_beside_longer_ones(sizes, n_cut):
    careers = qsem.read(falling_lists(sizes))
    assert cut_people(careers) == list(range(n_cut))
    assert "exactly 20 papers, the most cited first" in " ".join(careers.notes)


@pytest.mark.parametrize(
    "name", ["faculty_openalex.csv", "dutch_social_science.csv.gz", "physicists.csv.gz"]
)
def test_real_careers_by_falling_count(real_data, name):
    papers = qsem.read(real_data / name).papers
    # One Dutch profile has only its first page: 20 papers, of which the least cited has 42.
    expected = ["d344"] if "dutch" in name else []
    assert cut_people(qsem.read(papers.sort_values("citations", ascending=False))) == expected


def test_one_first_page_among_whole_lists():
    table = falling_lists([200, 15, 30, 45, 60])
    page = table[table["researcher"] == 0].head(20)
    table = pd.concat([page, table[table["researcher"] > 0]])
    assert cut_people(qsem.read(table)) == cut_people(qsem.read(page)) == [0]
    notes = qsem.read(table.sample(frac=1, random_state=0)).notes
    assert "exactly 20 papers, and none is little cited" in " ".join(notes)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_a_list_that_may_be_cut_says_so_on_its_page(in_chunks, monkeypatch, tmp_path, few_draws):
    table = falling_lists([200, 15, 30, 45, 60])
    table = table.drop(table.index[table["researcher"] == 0][20:]).sample(frac=1, random_state=0)
    monkeypatch.setattr("qsem.data.engines.engine.PAPERS_IN_A_CHUNK", 60)
    fit = qsem.fit(polars.from_pandas(table) if in_chunks else table)
    for person in (0, 1):
        page = fit.report(tmp_path / "page.html", person=person).read_text("utf-8")
        assert ("may be cut: it has exactly 20 papers" in page) == (person == 0)
    papers = qsem.read(table).papers
    own = papers[papers["researcher"] == 0]
    assert qsem.read(papers.drop(own.index[0])).papers["list_may_be_cut"].count() == 19
    further = own.head(1).assign(citations=0, impact=0, list_may_be_cut=None)
    assert qsem.read(pd.concat([papers, further])).papers["list_may_be_cut"].count() == 0


def test_an_allowed_cut_stays_in_sight(tmp_path, few_draws):
    careers = qsem.read(first_pages(20), allow_cut=True)
    for data in (careers, polars.from_pandas(careers.papers.iloc[::-1])):
        fit = qsem.fit(data)
        assert "'b', 'c', 'd': it stops at exactly 20" in fit.rank().notes[0]
    for person in "ab":
        page = fit.report(tmp_path / f"{person}.html", person=person).read_text("utf-8")
        assert ("is cut: it stops at exactly 20" in page) == (person == "b")


def test_cut_lists_through_the_command(tmp_path, command, few_draws):
    first_pages(20).to_csv(tmp_path / "a.csv", index=False)
    for way in ("--stream", "--in-memory"):
        assert "--allow-cut" in command("rank", tmp_path / "a.csv", way, code=2).stderr
        command("fit", tmp_path / "a.csv", way, "--allow-cut")


def test_newcomers_with_cut_lists(tmp_path):
    fit = qsem.fit(qsem.simulate.q_model(30, seed=1)[["researcher", "citations"]])
    for ranker in (fit, qsem.load(fit.save(tmp_path / "reference.json"))):
        with pytest.raises(qsem.DataError, match="is cut for 3 researchers"):
            ranker.rank(first_pages(20))


def test_weaker_signs_get_only_a_note():
    table = first_pages(20)
    for rows in (table.sample(frac=1, random_state=0), table.head(35)):
        careers = qsem.read(rows)
        assert cut_people(careers) == []
        assert "have exactly 20 papers, and nobody has more" in " ".join(careers.notes)


def test_lists_that_pass():
    table = first_pages(20)
    one_more = pd.concat([table, table.tail(1)], ignore_index=True)
    wide = pd.DataFrame(table["citations"].tail(60).to_numpy().reshape(3, 20))
    wide.columns = [f"citations_{number}" for number in range(1, 21)]
    for data in (one_more, wide, table.assign(simulated=True)):
        assert "nobody has more" not in " ".join(qsem.read(data).notes)
    # Of many hardly cited lists, some fall by chance.
    counts = np.random.default_rng(0).poisson(0.05, 20_000)
    rare = pd.DataFrame({"researcher": np.arange(20_000) // 20, "citations": counts})
    assert cut_people(qsem.read(rare)) == []


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_with_a_missing_page(tmp_path, name):
    write = SEARCHES[name]
    people = {"a": [A.full_name, A.short_name], "b": [B.full_name, B.short_name]}
    write(papers_of(A, 4), tmp_path / "a 1.json", total=6)
    write(papers_of(B, 6, start=10), tmp_path / "b.json", total=6)
    assert cut_people(qsem.read(tmp_path, select=people)) == ["a"]
    assert cut_people(qsem.read(tmp_path)) == ["a 1"]
    write(papers_of(A, 2, start=4), tmp_path / "a 2.json", total=6)
    assert cut_people(qsem.read(tmp_path, select=people)) == []
    joined = qsem.read(tmp_path, aliases="a 1; a 2")
    assert cut_people(joined) == []
    assert joined.researchers["n_papers"].to_dict() == {"a 1": 6, "b": 6}
    assert "12 authorships of 2 researchers" in joined.notes[0]


def test_a_page_that_says_that_there_is_a_next(tmp_path):
    papers = [{"paperId": f"p{n}", "citationCount": n} for n in range(3)]
    (tmp_path / "a.json").write_text(json.dumps({"offset": 0, "next": 3, "data": papers}))
    (tmp_path / "b.json").write_text(json.dumps({"offset": 0, "data": papers[:2]}))
    assert cut_people(qsem.read(tmp_path)) == ["a"]
    last_page = {"offset": 3, "data": [{"paperId": "p9", "citationCount": 9}]}
    (tmp_path / "a2.json").write_text(json.dumps(last_page))
    assert cut_people(qsem.read(tmp_path, aliases="a; a2")) == []


@pytest.mark.parametrize(("offsets", "is_cut"), [([3], True), ([0, 6], True), ([0, 3, 6], False)])
def test_a_missing_earlier_page(tmp_path, offsets, is_cut):
    papers = [{"paperId": f"p{n}", "citationCount": n} for n in range(9)]
    pages = [{"offset": offset, "data": papers[offset : offset + 3]} for offset in offsets]
    (tmp_path / "a.json").write_text(json.dumps(pages))
    assert cut_people(qsem.read(tmp_path)) == ["a"] * is_cut


def test_a_cut_file_of_several_people(tmp_path):
    write = SEARCHES["semantic_scholar.json"]
    people = {"a": A.id, "b": B.id}
    write(papers_of(A, 6) + papers_of(B, 4, start=6), tmp_path / "both.json", total=50)
    with pytest.raises(qsem.DataError, match=r"2 researchers.*10 of at least 50") as refusal:
        qsem.fit(qsem.read(tmp_path, select=people))
    assert "Google" not in str(refusal.value)
    write(papers_of(B, 7, start=6), tmp_path / "b.json", total=7)
    assert cut_people(qsem.read(tmp_path, select=people)) == ["a"]


def test_a_profile_with_more_citations_than_its_papers(tmp_path):
    papers = [
        {"bib": {"title": f"No. {n}"}, "num_citations": n, "author_pub_id": n} for n in (5, 4)
    ]
    profiles = [
        {"scholar_id": person, "citedby": total, "publications": papers}
        for person, total in (("x", 9), ("y", 12))
    ]
    (tmp_path / "profiles.json").write_text(json.dumps(profiles))
    assert cut_people(qsem.read(tmp_path / "profiles.json")) == ["y"]


@pytest.mark.parametrize("write", [export_files.wos_report, export_files.scival])
def test_a_total_above_the_table(tmp_path, write):
    path = tmp_path / ("a.xlsx" if write is export_files.wos_report else "a.csv")
    write(papers_of(A, 7), path)
    assert cut_people(qsem.read(tmp_path)) == []
    write(papers_of(A, 6), path)
    if write is export_files.scival:
        path.write_text(
            path.read_text("utf-8").replace("6 publications", "7 publications"), "utf-8"
        )
    assert cut_people(qsem.read(tmp_path)) == ["a"]


def test_an_export_at_its_limit(tmp_path):
    export_files.translated_report(papers_of(A, 500), tmp_path / "Example 1.csv")
    export_files.translated_report(papers_of(B, 501, start=1_000), tmp_path / "Sample.csv")
    with pytest.raises(qsem.DataError, match=r"'Example 1': it has exactly 500 records.*--alias"):
        qsem.fit(tmp_path)
    export_files.translated_report(papers_of(A, 30, start=500), tmp_path / "Example 2.csv")
    with pytest.raises(qsem.DataError, match=r"parts of one list.*--alias"):
        qsem.read(tmp_path)
    careers = qsem.read(tmp_path, aliases="Example; Example 1; Example 2")
    assert careers.researchers["n_papers"].to_dict() == {"Example": 530, "Sample": 501}
    assert cut_people(careers) == []


@pytest.mark.parametrize(
    ("years", "doubt"),
    [
        ([1946, *range(1978, 1990)], "no paper between 1946 and 1978, with 1 before and 12 after"),
        ([1946, *range(1995, 2020)], "the year 1946 is far from the rest"),
        (list(range(1950, 2021, 10)), "its papers run from 1950 to 2020"),
        ([1970, *range(1990, 2000)], None),
        ([1960, 1990, 1991], None),
    ],
)
def test_doubtful_years(tmp_path, few_draws, years, doubt):
    career = pd.DataFrame({"researcher": "odd", "year": years, "citations": 3})
    table = pd.concat(
        [qsem.simulate.q_model(12, seed=1)[career.columns], career], ignore_index=True
    )
    fit = qsem.fit(table)
    texts = [
        " ".join(fit.notes),
        " ".join(qsem.fit(polars.from_pandas(table)).notes),
        fit.report(tmp_path / "odd.html", person="odd").read_text("utf-8"),
    ]
    for text in texts:
        assert doubt in text if doubt else "namesake's papers" not in text.replace("&#39;", "'")
    if doubt:
        assert doubt not in fit.report(tmp_path / "other.html", person="sim01").read_text("utf-8")


@pytest.mark.parametrize("has_bridge", [False, True])
def test_papers_in_two_domains(tmp_path, has_bridge):
    other = B if has_bridge else Author("Third, Gh", "Third G.", 9)
    records = papers_of(A, 12)
    for record in records:
        record["authors"] = [A, B if record["n"] < 6 else other]
    export_files.openalex_csv(records, tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    table["primary_topic.domain.display_name"] = ["Health"] * 6 + ["Physics"] * 6
    notes = " ".join(qsem.read(table, select=f"A{A.id}").notes)
    assert ("in Health and those in Physics have no co-author in common" in notes) != has_bridge


NINE = (9, 45, [6, 6, 6])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wos_report_quote_shifts.csv", (24, 3_000, [24, 24])),
        ("wos_report_quote_refused.csv", (24, 3_000, [24, 24])),
        ("wos_report_portuguese.csv", (24, 3_000, [24, 24])),
        ("wos_owner_spellings", (20, 110, [10, 10])),
        ("openalexr_unnested.csv", (8, 36, [5, 6, 5])),
        ("pyalex_frame.csv", NINE),
        ("semantic_scholar_frame.csv", NINE),
        ("semantic_scholar.json", NINE),
        ("crossref.json", NINE),
        ("icite.json", NINE),
        ("flat_records.json", NINE),
        ("two_affiliations.csv", NINE),
        ("scival.csv", NINE),
        ("scival_namesakes.csv", NINE),
    ],
)
def test_awkward_lists(real_data, name, expected):
    path = real_data / "failing_lists" / name
    careers = qsem.read(path, select=qsem.ALL if path.is_file() else None)
    papers = careers.papers.drop_duplicates("paper")
    assert (
        len(papers),
        papers["citations"].sum(),
        list(careers.researchers["n_papers"]),
    ) == expected
