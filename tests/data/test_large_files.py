"""Files that are worked through in chunks give lavaan's numbers, or say why they cannot."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest

import qsem
from qsem.data.engines import files as large_files


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    """Make a file of a few kilobytes count as large, and fill several chunks."""
    monkeypatch.setattr(large_files, "LARGE_BYTES", dict.fromkeys(large_files.LARGE_BYTES, 4_000))
    monkeypatch.setattr(large_files, "_PAPERS_IN_A_LARGE_FILE", 400)
    monkeypatch.setattr("qsem.data.engines.engine.PAPERS_IN_A_CHUNK", 400)


def write(papers, path):
    if path.suffix == ".parquet":
        papers.to_parquet(path, index=False)
    else:
        papers.to_csv(path, index=False, sep="\t" if ".tsv" in path.name else ",")


@pytest.fixture
def streams_to_lavaans_fit(command, reference):
    def check(path):
        result = command("fit", path, "--stream", "--no-year-effects")
        assert f"{reference['base']['loglik']:.3f}"[:-1] in result.stdout
        return result

    return check


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "parquet"])
def test_lavaans_fit_and_scores(command, papers, reference, tmp_path, ending):
    paths = [tmp_path / f"part[{number}].{ending}" for number in range(2)]
    write(papers[0::2], paths[0])
    write(papers[1::2], paths[1])
    expected = reference["field"]
    lavaans = pd.DataFrame(expected["scores"]).set_index("researcher")

    fit = qsem.fit(paths, covariates=["age", "field"], year_effects=False)
    assert len(fit._analysis.dataset.census.chunk_sizes) > 1
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-4)
    np.testing.assert_allclose(fit.scores()[["q", "se"]], lavaans, atol=1e-4)

    model = ("--no-year-effects", "--covariate", "age", "--covariate", "field")
    result = command("fit", tmp_path / f"part*.{ending}", *model, "--scores", tmp_path / "q.csv")
    assert result.stdout.strip() == fit.summary()
    assert "\r" not in result.stderr  # progress bars are for terminals
    np.testing.assert_allclose(pd.read_csv(tmp_path / "q.csv")[["q", "se"]], lavaans, atol=1e-4)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_ids_and_codes_are_read_as_in_memory(command, papers, tmp_path, ending):
    ids = {"sim001": "007", "sim002": "7", "sim003": "NA", "sim004": "=1+1"}
    papers = papers.assign(researcher=papers["researcher"].replace(ids), code=papers.index % 3)
    path = tmp_path / f"papers.{ending}"
    write(papers, path)
    model = ("--year-effects", "--paper-covariate", "code", "--category", "code")
    outputs = []
    scores = []
    for how in ("--stream", "--in-memory"):
        outputs.append(command("fit", path, *model, how, "--scores", tmp_path / "q.csv").stdout)
        scores.append(pd.read_csv(tmp_path / "q.csv", keep_default_na=False))
    assert outputs[0] == outputs[1]
    assert len(scores[0]) == 120
    pd.testing.assert_frame_equal(*scores, atol=1e-7)


def test_ranking_and_checking_stream_too(command, papers, tmp_path):
    write(papers, tmp_path / "papers.csv")
    streamed = command("rank", tmp_path / "papers.csv", "--stream").stdout
    assert streamed == command("rank", tmp_path / "papers.csv", "--in-memory").stdout
    assert "sim0" in streamed
    assert "Checks of" in command("check", tmp_path / "papers.csv", "--stream").stdout


FORMS = {
    "returns": lambda text: text.replace("\n", "\r"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: text.replace("\nsim050", "\n\nsim050") + "\n\n",
    "empty rows": lambda text: text + ",,,,,,\n" * 3,
    "a title": lambda text: "Exported today\n\n" + text,
    "a title of two lines": lambda text: '"Exported\ntoday",,\n' + text,
    "a header of two lines": lambda text: text.replace("grant", '"grant\nsum"', 1),
    "a separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(streams_to_lavaans_fit, papers, tmp_path, form):
    text = FORMS[form](papers.to_csv(index=False, lineterminator="\n"))
    (tmp_path / "papers.csv").write_text(text, "utf-8", newline="")
    streams_to_lavaans_fit(tmp_path / "papers.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("author,c10\na,1\na,-3\nb,2\n", "researcher 'a', column 'c10': '-3' is a negative"),
        ("author;c10\na;1.234\na;3\nb;2\n", "thousands separator"),
        ("author,c10\na,1\n\xe9,3\n", "UTF-?8"),
        ("author,c10\n", "no rows"),
        ('author,title,c10\na,"Big,1\na,x,2\nb,data",3\nb,y,4\n', "closed only rows later"),
        ('author,c10,title\na,1,x\na,5,x\nb,2,x\nb,2,"Big\nb,3,x\nc,4,y\n', "quot"),
        ("author,c10,title\na,1,x\n,,y\nb,2,z\n", "id is missing"),
        ("author,c10,year\na,1,2000\nb,2,2001\nA footnote\n", "A footnote"),
        ("author,impact_1,impact_2\na,1,2\n", "wide table"),
    ],
)
def test_files_that_are_refused(command, tmp_path, text, message):
    (tmp_path / "papers.csv").write_text(text, "latin-1")
    assert re.search(message, command("fit", tmp_path / "papers.csv", "--stream", code=2).stderr)


def test_streamed_files_must_exist_and_differ(command, papers, tmp_path):
    path = tmp_path / "papers.csv"
    assert "needs quotes" in command("fit", path, "--stream", code=2).stderr
    write(papers, path)
    assert "papers.csv is named twice" in command("fit", path, path, "--stream", code=2).stderr


def test_a_file_that_cannot_be_streamed_is_loaded(same_fit, papers, tmp_path, monkeypatch):
    papers.loc[600, "field"] = "g\xe9o"
    papers.to_csv(tmp_path / "papers.csv", index=False, encoding="latin-1")
    same_fit(tmp_path / "papers.csv")
    monkeypatch.setattr(large_files, "TIMES_LARGE_TO_LOAD", 1)
    with pytest.raises(qsem.DataError, match="--in-memory"):
        qsem.fit(tmp_path / "papers.csv")


def test_options_that_need_memory(command, papers, tmp_path):
    write(papers, tmp_path / "papers.csv")
    result = command("fit", tmp_path / "papers.csv", "--stream", "--select", "sim001", code=2)
    assert "cannot go with --select" in result.stderr


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_files_that_differ_in_form(command, papers, tmp_path, ending):
    citations = papers["citations"] + 0.5 * (papers.index > 400)
    papers = papers.assign(title="x", Team=papers["team"] ** 2, citations=citations)
    papers.loc[[10, 200, 600], "title"] = ["'Tis a gift", "the authors'", 'a "b",\nc']
    first = papers[:300].astype({"citations": int})
    second = papers[300:].iloc[:, ::-1]
    folder = tmp_path / "year=1999"
    folder.mkdir()
    write(first, folder / f"1.{ending}")
    if ending == "csv":
        text = "Exported today\n\n" + second.to_csv(index=False, sep=";")
        (folder / "2.csv").write_text(text, "utf-8-sig")
    else:
        write(second, folder / "2.parquet")

    given = ("fit", folder / f"*.{ending}", "--year-effects", "--paper-covariate", "Team")
    expected = qsem.fit(papers, paper_covariates="Team", year_effects=True)
    assert command(*given, "--stream").stdout.strip() == expected.summary()
    write(first.drop(columns="year"), folder / f"3.{ending}")
    assert "has 'year'" in command(*given, "--stream", code=2).stderr


def test_ids_that_are_stored_as_uuids(papers, reference, tmp_path):
    path = tmp_path / "papers.parquet"
    with_uuids = duckdb.from_df(papers).select("md5(researcher)::uuid as researcher, citations")
    with_uuids.write_parquet(str(path))
    fit = qsem.fit(path)
    assert len(fit._analysis.dataset.census.chunk_sizes) > 1
    assert fit.loglik == pytest.approx(reference["base"]["loglik"], abs=1e-4)


def test_parts_that_store_ids_differently(command, papers, tmp_path):
    papers["researcher"] = pd.factorize(papers["researcher"])[0]
    write(papers[0::2].astype({"researcher": float}), tmp_path / "0.parquet")
    write(papers[1::2].astype({"researcher": str}), tmp_path / "1.parquet")
    given = ("fit", tmp_path / "*.parquet")
    assert "'researcher' holds double in" in command(*given, "--stream", code=2).stderr
    assert "120 researchers" in command(*given, "--in-memory").stdout


@pytest.mark.parametrize("how", ["--stream", "--in-memory"])
def test_years_in_folders_names_are_not_lost(command, papers, reference, tmp_path, how):
    papers.to_parquet(tmp_path / "all", partition_cols=["year"], index=False)
    pattern = tmp_path / "all" / "*" / "*.parquet"
    assert "only in their folders' names" in command("fit", pattern, how, code=2).stderr
    frame = duckdb.read_parquet(str(pattern), hive_partitioning=True)
    fit = qsem.fit(frame, paper_covariates="team", year_effects=True)
    assert fit.loglik == pytest.approx(reference["mixed_years"]["loglik"], abs=1e-4)
