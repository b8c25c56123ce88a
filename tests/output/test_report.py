import json
import math
import re

import export_files
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from extension_cases import fit_case
from helpers import rows
from matplotlib.figure import Figure

import qsem

AWKWARD_NAMES = {
    "sim001": "</script><img src=x onerror=alert(1)>",
    "sim002": "=R2 & 5% $x_1$ ~ 李",
    "sim003": "[Éa]",
}


def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def texts_of(page, selector):
    return [element.get_text() for element in page.select(selector)]


def advice(page):
    return {part["class"][0]: part.strong.text for part in page.select_one(".verdict").select("dd")}


@pytest.fixture(scope="module")
def fit():
    papers = qsem.simulate.q_model(150, seed=1)
    papers["researcher"] = papers["researcher"].replace(AWKWARD_NAMES)
    return qsem.fit(papers, year_effects=False)


def test_the_report_says_what_it_must(papers, reference, command, tmp_path):
    source = tmp_path / "papers.csv"
    report = tmp_path / "report.html"
    table = tmp_path / "table.csv"
    papers.assign(simulated=True).to_csv(source, index=False)
    command("fit", source, "--no-year-effects", "--report", report, "--table", table)

    page = parsed(report)
    text = " ".join(page.get_text().split())
    assert "Simulated data" in text
    assert "without any talent" in text
    assert "does not replace" in text
    assert "papers.csv: a row" in text
    assert str(tmp_path) not in text
    assert len(page.find_all("img")) == 1

    lavaan = {key: row["est"] for key, row in rows(reference["base"]["parameters"]).items()}
    var_q = lavaan["Q", "~~", "Q"]
    var_q_given_n = var_q - lavaan["Q", "~~", "N"] ** 2 / lavaan["N", "~~", "N"]
    needed = math.ceil(4 * lavaan["impact", "~~", "impact"] / var_q_given_n)
    assert f".80 takes {needed} papers" in text
    estimates = pd.read_csv(table).set_index("parameter")["est"]
    assert estimates["Variance of Q"] == pytest.approx(var_q, abs=1e-4)


@pytest.mark.parametrize("case", ["groups", "works", "outcome_factor", "mediator", "boundary"])
def test_every_kind_of_fit_has_a_report(case, tmp_path):
    alike = pd.DataFrame({"researcher": list("aabbcc"), "c10": [0, 9, 1, 8, 2, 5]})
    fit = qsem.fit(alike) if case == "boundary" else fit_case(case)
    page = parsed(fit.report(tmp_path / "report.html"))
    assert len(page.select("#people tbody tr")) == min(fit.n_researchers, 200)
    assert ("cannot settle" in advice(page)["record"]) == bool(fit.rank().caution)
    assert not {"nan", "inf", "none"} & set(page.main.get_text(" ").lower().split())


def test_each_note_on_reading_appears_once(papers, tmp_path):
    is_newcomer = papers["researcher"] <= "sim003"
    papers[is_newcomer].to_csv(tmp_path / "newcomers.csv", index=False)
    papers[~is_newcomer].to_csv(tmp_path / "members.csv", index=False)
    fit = qsem.fit(tmp_path / "members.csv", year_effects=False)

    cases = [(["sim004", "sim005"], 0), (tmp_path / "newcomers.csv", 1)]
    for candidates, n_notes_on_newcomers in cases:
        page = parsed(fit.report(tmp_path / "report.html", fit.rank(candidates)))
        notes = texts_of(page, "#read li")
        assert len(notes) == len(set(notes))
        assert " ".join(notes).count("members.csv: a row") == 1
        assert " ".join(notes).count("newcomers.csv: a row") == n_notes_on_newcomers


def test_a_ranking_alone_has_a_report(fit, tmp_path):
    ranking = fit.rank(["sim004"])
    page = parsed(qsem.write_report(tmp_path / "report.html", ranking))
    assert page.h1.text == "Citation impact of 1 researcher"
    assert not page.select("#results")
    with pytest.raises(qsem.ModelError, match="whole, not a DataFrame"):
        qsem.write_report(tmp_path / "report.html", ranking.head(1))


def field(page, name):
    return page.select_one(f"[data-field={name}]").text


@pytest.fixture(scope="module")
def two_fields():
    """Papers in medicine get 20 times the citations of those in mathematics."""
    papers = qsem.simulate.q_model(80, seed=4, continuous=True)
    is_medical = papers["researcher"] > "sim40"
    impact = papers["impact"] + 2 + 3 * is_medical
    return papers.drop(columns="impact").assign(
        citations=np.expm1(impact).round().clip(0), field=np.where(is_medical, "medicine", "maths")
    )


def test_a_persons_file_says_why_and_names_nobody_else(two_fields, tmp_path):
    fit = qsem.fit(two_fields, year_effects=False)
    path = fit.report(tmp_path / "page.html", person="sim50")
    text = path.read_text("utf-8")
    assert [name for name in fit.rank().index if name in text] == ["sim50"]

    page = parsed(path)
    medical = two_fields[two_fields["field"] == "medicine"]
    means = np.log1p(medical["citations"]).groupby(medical["researcher"]).mean()
    usual = float(field(page, "usual"))
    assert np.log1p(usual) == pytest.approx(means.mean(), abs=0.1)
    own = float(field(page, "record_why").split(" times")[0].split()[-1])
    assert own == pytest.approx(np.exp(means["sim50"]) / (usual + 1), abs=0.02)
    assert "so a citation counts for less" in field(page, "record_why")
    citations = medical.loc[medical["researcher"] == "sim50", "citations"]
    assert field(page, "above") == f"{(citations > usual).sum()} of {len(citations)}"
    assert field(page, "record") == f"{fit.rank().loc['sim50', 'times_typical']:.2f}"


def test_a_large_total_from_few_papers_is_explained(tmp_path):
    papers = qsem.simulate.q_model(30, seed=1)
    star = pd.DataFrame({"researcher": "star", "citations": [3_000, 2_500, 2_000, *[2] * 20]})
    ranking = qsem.fit(pd.concat([papers[list(star)], star])).rank()
    page = parsed(qsem.write_report(tmp_path / "page.html", ranking, person="star"))
    assert "A few papers bring most of the citations" in field(page, "record_why")


def test_the_chart_has_the_fits_trajectory(tmp_path):
    fit = qsem.fit(
        qsem.simulate.q_model(150, seed=1, var_drift=0.4), drift=True, year_effects=False
    )
    page = parsed(fit.report(tmp_path / "page.html", person="sim007"))
    first_year, q, _ = json.loads(page.select_one("#data").text)["career"]["path"]
    expected = fit.trajectories().query("researcher == 'sim007'")
    assert first_year == expected["year"].min()
    np.testing.assert_allclose(q, expected["q"] - fit.population.loc["mean_q", "est"], atol=0.12)


def test_odd_titles_and_a_huge_count_reach_a_persons_page(tmp_path):
    papers = qsem.simulate.q_model(30, seed=1).astype({"citations": float})
    papers["title"] = "Paper\0" + papers.index.astype(str)
    papers.loc[0, "citations"] = 1e20
    page = parsed(qsem.fit(papers).report(tmp_path / "page.html", person="sim01"))
    shown = json.loads(page.select_one("#data").text)["career"]["papers"]
    own = papers[papers["researcher"] == "sim01"]
    assert {row[0]: row[3] for row in shown} == dict(
        zip(own["title"], own["citations"], strict=True)
    )


def test_papers_can_be_left_out(papers, command, tmp_path):
    papers.assign(title="Secret " + papers.index.astype(str)).to_csv(
        tmp_path / "papers.csv", index=False
    )
    arguments = ["rank", tmp_path / "papers.csv", "--report", tmp_path / "report.html"]
    for options, has_titles in [
        ("", True),
        ("--no-papers", False),
        ("--no-papers --person sim002", False),
    ]:
        command(*arguments, *options.split())
        assert ("Secret" in (tmp_path / "report.html").read_text("utf-8")) == has_titles
    assert "go with --report" in command(*arguments[:2], "--no-papers", code=2).output


def test_what_an_export_sets_aside_is_listed_unless_papers_are_left_out(tmp_path):
    (tmp_path / "downloads").mkdir()
    for number, name in enumerate(["Example, A.", "Sample, B.", "Trial, C."], 1):
        titles = [f"Secret {number} {letter}" for letter in "abcdefghijk"] + [
            f"Erratum: Secret {number}"
        ]
        records = [
            {
                "n": 20 * number + k,
                "authors": [(name, "", number)],
                "year": 2010,
                "cites": k * number,
                "title": title,
            }
            for k, title in enumerate(titles)
        ]
        records[0]["authors"] = [("Stranger, Z.", "", 10 + number)]
        export_files.scopus(records, tmp_path / "downloads" / f"{name}.csv")
    fit = qsem.fit(tmp_path / "downloads")
    page = parsed(fit.report(tmp_path / "page.html", person="Sample, B."))
    expected = ["Erratum: Secret 2", "erratum", "Secret 2 a", "not found among its authors"]
    assert texts_of(page, "[data-list=aside] th span") == expected
    assert "Left out: 1 record of this person's file" in field(page, "doubt")
    report = fit.report(tmp_path / "report.html", papers=False)
    assert "Secret" not in report.read_text("utf-8")
    assert "Check the list of papers of" in parsed(report).select_one("#answer").text


def test_fields_alone_are_not_taken_for_differences_between_people(tmp_path):
    papers = qsem.simulate.random_impact(45, seed=1, continuous=True)
    fields = pd.factorize(papers["researcher"])[0] % 3
    fit = qsem.fit(
        papers.assign(impact=papers["impact"] + fields, field=fields), year_effects=False
    )
    assert "cannot settle" in advice(parsed(fit.report(tmp_path / "report.html")))["record"]


@pytest.mark.parametrize("family", ["lognormal", "poisson"])
def test_the_reason_for_an_uncited_career(family, tmp_path):
    papers = qsem.simulate.q_model(20, seed=1)
    papers.loc[papers["researcher"] == "sim01", "citations"] = 0
    page = parsed(
        qsem.write_report(
            tmp_path / "page.html", qsem.fit(papers, family=family).rank(), person="sim01"
        )
    )
    assert "No paper has been cited" in field(page, "record_why")


def test_recent_papers_without_a_citation_are_said_to_have_none(tmp_path):
    papers = qsem.simulate.q_model(30, seed=1)[["researcher", "year", "citations"]]
    last_year = papers["year"].max()
    others = papers[(papers["researcher"] != "sim01") | (papers["year"] < last_year - 5)]
    uncited = pd.DataFrame({"researcher": "sim01", "year": [last_year] * 2, "citations": 0})
    fit = qsem.fit(pd.concat([others, uncited]))
    page = parsed(fit.report(tmp_path / "page.html", person="sim01"))
    assert "2 papers got no citation" in field(page, "forecast_why")


def test_a_newcomers_page_has_the_cautions_about_the_reference(fit, two_fields, tmp_path):
    newcomers = qsem.simulate.q_model(2, seed=9)
    newcomers["field"] = newcomers["researcher"].map({"sim1": "History", "sim2": "Physics"})
    page = parsed(fit.report(tmp_path / "page.html", fit.rank(newcomers), person="sim1"))
    assert "The reference cannot adjust these papers for field" in page.main.text

    with_fields = qsem.fit(two_fields)
    page = parsed(
        with_fields.report(tmp_path / "p.html", with_fields.rank(newcomers), person="sim1")
    )
    assert "has not seen every field" in page.main.text
    assert "Physics" not in str(page)


def test_without_fields_the_report_warns_that_they_differ(fit, two_fields, tmp_path):
    warning = "fair only within one field"
    assert warning in parsed(fit.report(tmp_path / "report.html")).select_one("#answer").text
    for papers in (two_fields, two_fields.assign(field="maths")):
        assert warning not in qsem.fit(papers).report(tmp_path / "report.html").read_text("utf-8")
    countries = qsem.fit(two_fields.rename(columns={"field": "country"}))
    path = countries.report(tmp_path / "report.html", countries.rank(adjust=["auto", "country"]))
    assert warning in path.read_text("utf-8")


def test_weak_checks_do_not_pass_for_fine(fit, tmp_path):
    def checks_of(**citations):
        rows = [(name, count) for name, counts in citations.items() for count in counts]
        ranking = fit.rank(pd.DataFrame(rows, columns=["researcher", "citations"]))
        page = parsed(qsem.write_report(tmp_path / "report.html", ranking))
        return page.select_one("#checks").text

    assert "Open: Of the papers, 25% are uncited" in checks_of(A=[0, 3, 8, 20])
    with_one_hit = checks_of(A=[500_000, 20, 15], B=[28] * 12, C=[0] * 12, D=[5] * 12)
    assert "the first place rests on single papers" in with_one_hit


def test_against_a_reference_it_is_named_and_places_stand_apart_from_ranks(fit, tmp_path):
    reference = qsem.load(fit.save(tmp_path / "faculty.json"))
    ranking = reference.rank(qsem.simulate.q_model(3, seed=9))
    page = parsed(qsem.write_report(tmp_path / "report.html", ranking))
    assert "faculty.json. 150 researchers" in page.select_one("#answer .opening dl").text
    assert len(page.select("#people td.forecast")) == 3
    places = [f"{place:.0f}%" for place in ranking.in_order()["percentile"]]
    assert texts_of(page, "#people [data-field=place]") == places
    assert texts_of(page, "#people [data-field=record_rank]") == ["1", "2", "3"]


def test_units_and_groups_are_named(tmp_path):
    papers = qsem.simulate.q_model(60, seed=1, n_units=6)
    fit = qsem.fit(papers, unit="unit", year_effects=False)
    order = list(fit.rank_units().in_order().index)
    for ranking, place in ((None, "#units"), (fit.rank_units(), "#people")):
        page = parsed(fit.report(tmp_path / "report.html", ranking))
        assert [text.split()[0] for text in texts_of(page, f"{place} tbody th")] == order

    fit = qsem.fit(papers.assign(female=1 * (papers["researcher"] > "sim30")), group="female")
    assert texts_of(parsed(fit.report(tmp_path / "report.html")), "#results h4") == [
        "female = 0",
        "female = 1",
    ]


@pytest.mark.parametrize(
    ("n_people", "world", "on_record", "on_change"),
    [
        (600, {}, "Go by the record", "Fine: These careers change little"),
        (100, {"var_drift": 1.0}, "Go by the record", "Reservation: Careers change"),
        (11, {"var_q": 1.0}, "Go by the record", "Open: These careers are too few"),
        (100, {"var_q": 1e-6}, "Citations cannot settle", "Open: These careers are too few"),
    ],
)
def test_the_verdict_follows_the_truth(n_people, world, on_record, on_change, tmp_path):
    fit = qsem.fit(qsem.simulate.q_model(n_people, seed=3, **world), year_effects=False)
    page = parsed(fit.report(tmp_path / "report.html"))
    assert advice(page)["record"].startswith(on_record)
    assert on_change in page.select_one("#checks").text

    first = fit.rank().index[0]
    own_page = parsed(fit.report(tmp_path / "page.html", person=first))
    assert advice(own_page) == advice(page)
    assert (
        texts_of(own_page, ".qualifications li")[:1]
        == texts_of(page, "main .qualifications li")[:1]
    )


def test_a_mark_means_that_the_range_excludes_the_typical_score(fit, tmp_path):
    reference = qsem.load(fit.save(tmp_path / "faculty.json"))
    newcomers = reference.rank(qsem.simulate.q_model(8, seed=9, var_q=1.0))
    for ranking in (fit.rank(), newcomers):
        page = parsed(qsem.write_report(tmp_path / "report.html", ranking))
        marks = [mark.strip() for mark in texts_of(page, "#people [data-field=record_mark]")]
        assert {"▲", "▼"} <= set(marks)
        for mark, text in zip(
            marks, texts_of(page, "#people [data-field=record_range]"), strict=True
        ):
            lower, upper = map(float, re.findall(r"[\d.]+", text))
            if 1 not in (lower, upper):
                assert mark == "▲" * (lower > 1) + "▼" * (upper < 1)


def test_someone_without_any_count_is_listed_apart(papers, tmp_path):
    papers["citations"] = papers["citations"].mask(papers["researcher"] == "sim001")
    papers["name"] = "Dr " + papers["researcher"]
    page = parsed(qsem.fit(papers).report(tmp_path / "report.html"))
    assert "No citation count is known for Dr sim001 (sim001)." in page.select_one("#answer").text
    assert "Dr sim001" not in page.select_one("#people").text


def test_a_forecast_names_the_recent_papers_that_move_it(tmp_path):
    papers = qsem.simulate.q_model(60, seed=1, var_drift=0.4).assign(
        title="<i>E. coli</i> &amp; <script> for a<b and c>d, A&microRNA"
    )
    own = papers[papers["researcher"] == "sim01"]
    hits = own.iloc[[0, 0]].assign(year=[1990, 2020], citations=5_000, title=["Old hit", "New hit"])
    fit = qsem.fit(pd.concat([papers, hits])[["researcher", "year", "citations", "title"]])
    page = parsed(fit.report(tmp_path / "page.html", person="sim01"))
    assert texts_of(page, "[data-list=movers] [data-field=title]")[0] == "New hit"
    plain = "E. coli & <script> for a<b and c>d, A&microRNA"
    assert plain in texts_of(page, "[data-list=papers] [data-field=title]")
    assert not page.select(".papers i, .papers script")


def test_a_department_has_a_forecast_a_reason_and_its_members(tmp_path):
    papers = qsem.simulate.q_model(60, seed=1, n_units=6).rename(columns={"unit": "department"})
    fit = qsem.fit(papers, unit="department", year_effects=False)
    name = papers["department"].iloc[0]
    page = parsed(fit.report(tmp_path / "page.html", fit.rank_units(), person=name))
    members = papers.loc[papers["department"] == name, "researcher"].unique()
    assert sorted(texts_of(page, "[data-list=members] [data-field=name]")) == sorted(members)
    assert f"its {len(members)} people" in field(page, "record_why")
    assert field(page, "forecast") == f"{fit.forecast_units().loc[name, 'times_typical']:.2f}"
    assert not re.search(r"\bunits?\b", page.main.get_text(" "))


def test_a_departments_forecast_counts_a_shared_paper_once(tmp_path):
    papers = qsem.simulate.q_model(60, seed=1, n_units=6).drop(columns="true_q")
    papers["paper"] = np.arange(len(papers))
    recent = papers[papers["year"] > papers["year"].max() - 5]
    name = recent["unit"].mode()[0]
    own = recent[recent["unit"] == name]
    fit = qsem.fit(pd.concat([papers, own.assign(researcher="co-author")]), unit="unit")
    page = parsed(fit.report(tmp_path / "page.html", fit.rank_units(), person=name))
    assert f" {len(own)} papers typically" in field(page, "forecast_why")


def test_a_fit_in_chunks_has_the_same_report(papers, monkeypatch, tmp_path):
    polars = pytest.importorskip("polars")
    papers["title"] = "Paper " + papers.index.astype(str)
    monkeypatch.setattr("qsem.data.engines.engine.PAPERS_IN_A_CHUNK", 200)
    fit_in_chunks = qsem.fit(polars.from_pandas(papers), group="field")
    assert len(fit_in_chunks._analysis.dataset.census.chunk_sizes) > 1

    in_chunks = parsed(fit_in_chunks.report(tmp_path / "chunks.html"))
    in_memory = parsed(qsem.fit(papers, group="field").report(tmp_path / "memory.html"))
    for selector in ("#careers", "#people td", "#results li", "#model td", "#methods blockquote"):
        assert texts_of(in_chunks, selector) == texts_of(in_memory, selector)
    assert len(in_chunks.find_all("img")) == len(in_memory.find_all("img"))
    notes = texts_of(in_chunks, "#read li")
    assert len(notes) == len(set(notes))


def test_names_stay_text_in_tables(fit, tmp_path):
    from openpyxl import load_workbook

    ranking = fit.rank(list(AWKWARD_NAMES.values()))
    latex = ranking.save(tmp_path / "ranking.tex").read_text("utf-8")
    assert r"=R2 \& 5\% \$x\_1\$ {\textasciitilde}" in latex
    assert "\n{}[" in latex

    sheet = load_workbook(ranking.save(tmp_path / "ranking.xlsx")).active
    name_cells = next(sheet.iter_cols(min_row=2))
    assert {cell.value for cell in name_cells} == set(AWKWARD_NAMES.values())
    assert {cell.data_type for cell in name_cells} == {"s"}

    assert "\n'=R2" in ranking.save(tmp_path / "ranking.csv").read_text("utf-8")


def test_the_figures_of_scores_show_the_numbers(fit):
    ranking = fit.rank(list(AWKWARD_NAMES.values()))
    of_ranking = qsem.plot.scores(ranking, Figure().add_subplot())
    assert list(of_ranking.lines[0].get_xdata()) == list(ranking.in_order()["q"])
    labels = [label.get_text()[:4] for label in of_ranking.get_yticklabels()]
    assert labels == [name[:4] for name in ranking.in_order().index]

    of_fit = Figure().add_subplot()
    assert qsem.plot.scores(fit, of_fit).figure is not of_ranking.figure
    assert list(of_fit.lines[0].get_xdata()) == sorted(fit.scores()["q"], reverse=True)


def test_the_figure_of_reliability_agrees_with_the_papers_needed(fit):
    ax = qsem.plot.reliability(fit, Figure().add_subplot())
    n_papers, reliability = ax.collections[0].get_offsets().T
    has_enough = n_papers >= fit.papers_needed()
    assert (reliability[has_enough] >= 0.8).all()
    assert (reliability[~has_enough] <= 0.8).all()
