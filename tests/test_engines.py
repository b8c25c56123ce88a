"""Polars, DuckDB and Spark frames give the numbers and errors of pandas, which are lavaan's."""

import os
import shutil
import sys
from importlib.util import find_spec

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from conftest import ROOT, unavailable

import qsem
from qsem.data.engines import to_pandas


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not (find_spec("pyspark") and shutil.which("java")):
        unavailable("pyspark and Java")
    from pyspark.sql import SparkSession

    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_SCALA_VERSION": "2.13",
    }
    os.environ["SPARK_WORKER_DIR"] = str(tmp_path_factory.mktemp("spark"))
    options = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.driver.host": "127.0.0.1",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=options).getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture(params=["polars", "lazy polars", "duckdb", "spark"])
def engine(request):
    """From a DataFrame to that engine's frame. A NaN stays one; only pandas' NA becomes null."""
    session = request.getfixturevalue("spark") if request.param == "spark" else None

    def convert(papers):
        table = pyarrow.table(
            {
                name: pyarrow.array(own, from_pandas=own.dtype != float)
                for name, own in papers.items()
            }
        )
        if session:
            return session.createDataFrame(table).repartition(3)
        if request.param == "duckdb":
            return duckdb.connect().from_arrow(table)
        return (
            polars.from_arrow(table).lazy() if "lazy" in request.param else polars.from_arrow(table)
        )

    return convert


def assert_same(pooled, fit):
    assert (
        pooled.loglik == pytest.approx(fit.loglik, abs=1e-7) and pooled.summary() == fit.summary()
    )
    for name in ("parameters", "standardized", "population"):
        pd.testing.assert_frame_equal(
            getattr(pooled, name), getattr(fit, name), atol=1e-7, rtol=1e-5
        )
    assert pooled.papers_needed() == fit.papers_needed()
    # Only a fit in memory looks for shared papers.
    table = repr(fit.table()).replace(" (a shared paper counted for each\n  author)", "")
    assert repr(pooled.table()) == table
    assert pooled.model.notes == fit.model.notes
    scores = to_pandas(nw.from_native(pooled.scores()).lazy()).set_index("researcher").sort_index()
    pd.testing.assert_frame_equal(
        scores, fit.scores(), atol=1e-7, check_dtype=False, check_index_type=False
    )


def test_lavaans_fit_without_collecting(engine, papers, reference, monkeypatch):
    sizes, collect = [], nw.LazyFrame.collect

    def spy(*given, **options):
        sizes.append(len(found := collect(*given, **options)))
        return found

    monkeypatch.setattr(nw.LazyFrame, "collect", spy)
    frame = engine(papers)
    fit = qsem.fit(frame, covariates="age", year_effects=False)
    assert fit.loglik == pytest.approx(reference["age"]["loglik"], abs=1e-4) and max(sizes) < 60
    assert type(fit.scores()) is type(frame) and (fit.n_researchers, fit.n_papers) == (
        120,
        len(papers),
    )


def test_everything_at_once(engine, papers):
    rows = papers.index
    papers = papers.assign(
        paper=pd.Series(rows.astype(str)).mask(rows % 9 == 0, "n/a"),
        citations=papers["citations"].mask((rows % 11 == 0) | (papers["researcher"] == "sim007")),
        year=papers["year"].astype("Float64").mask(rows % 13 == 0),
        team=papers["team"].mask(rows % 7 == 0),
        kind=pd.Series(np.array(["Article", "review", "article ", "letter"])[rows % 4]).mask(
            rows % 7 == 0
        ),
        field=papers["field"].mask((papers["researcher"] < "sim010") | (rows % 2 == 0)),
        researcher=papers["researcher"].mask(rows % 5 == 0, " " + papers["researcher"]),
    )
    papers = pd.concat([papers, papers.head(5)], ignore_index=True)
    options = {
        "covariates": ["academic_age", "field", "grant"],
        "paper_covariates": ["team", "kind"],
        "year_effects": True,
    }
    pooled, fit = qsem.fit(engine(papers), **options), qsem.fit(papers, **options)
    assert_same(pooled, fit)
    assert sorted(pooled.notes[1:]) == sorted(fit.notes[1:])


@pytest.mark.parametrize("case", ["to date", "boundary", "same sizes"])
def test_decisions(engine, case):
    papers = {
        "to date": qsem.simulate.q_model(150, seed=1, recency_loss=2),
        "boundary": qsem.simulate.q_model(60, seed=1, var_q=0, continuous=True).drop(
            columns="year"
        ),
        "same sizes": qsem.simulate.citation_copying(50, 5, seed=1),
    }[case]
    papers["researcher"] = papers["researcher"].str[3:].astype(int)
    fit = qsem.fit(papers)
    assert_same(qsem.fit(engine(papers)), fit)
    assert {
        "to date": fit.year_effects.on,
        "boundary": fit.at_boundary,
        "same sizes": not fit.model.has_productivity,
    }[case]


def test_the_manuals_spark_script(spark, papers, tmp_path, monkeypatch, capsys):
    papers.to_parquet(tmp_path / "in.parquet")
    monkeypatch.setattr(
        sys, "argv", ["fit.py", str(tmp_path / "in.parquet"), str(tmp_path / "out")]
    )
    exec(
        (ROOT / "docs" / "large-data.md").read_text("utf-8").split("```py\n")[1].split("```")[0], {}
    )
    assert (
        qsem.fit(papers).summary() in capsys.readouterr().out
        and len(pd.read_parquet(tmp_path / "out")) == 120
    )
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # with the driver


def with_value(column, value, dtype=None):
    return lambda papers: papers.assign(
        **{
            column: papers[column]
            .astype(dtype or papers[column].dtype)
            .mask(papers.index == 3, value)
        }
    )


BAD = {
    "is a negative count": (with_value("citations", -2), {}),
    "'-0.5' is a negative": (with_value("citations", -0.5, float), {}),
    "is infinite": (with_value("citations", np.inf, float), {}),
    "'many' is not a number": (with_value("citations", "many", str), {}),
    "id is missing": (with_value("researcher", None), {}),
    "the researcher's id is missing": (
        lambda d: d.assign(researcher=np.where(d.index == 3, np.nan, d.index // 5)),
        {},
    ),
    "only in letter case": (with_value("researcher", "SIM002"), {}),
    "list of authors": (lambda d: d.replace({"researcher": {"sim001": "sim002; sim003"}}), {}),
    "row of totals": (with_value("researcher", "Total"), {}),
    "'99' is not a year": (with_value("year", 99), {}),
    "Keep the right row": (lambda d: d.assign(paper=d.index // 2), {}),
    "no citation counts": (lambda d: d.assign(citations=np.nan), {}),
    "only one researcher.*'a'": (lambda d: d.assign(researcher="a"), {}),
    "only one paper": (lambda d: d.assign(researcher=d.index), {}),
    "counts are equal": (lambda d: d.assign(citations=7), {}),
    "one value a researcher": (lambda d: d, {"covariates": "team"}),
    "'age' is constant": (lambda d: d.assign(age=3), {"covariates": "age"}),
    "'twice' is collinear": (
        lambda d: d.assign(twice=2 * d["age"]),
        {"covariates": ["age", "twice"]},
    ),
    "Did you mean 'age'": (lambda d: d, {"covariates": "agee"}),
    "past the limit": (
        lambda d: pd.concat([d] * 9, ignore_index=True).assign(
            t=lambda d: "t" + d.index.astype(str)
        ),
        {"paper_covariates": "t"},
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(engine, papers, message):
    change, options = BAD[message]
    for data in (change(papers), engine(change(papers))):
        with pytest.raises(qsem.QsemError, match=message):
            qsem.fit(data, year_effects=False, **options)


def test_an_error_names_only_a_real_researcher(engine, papers):
    papers = papers.assign(team=papers["team"].astype(str).mask(papers.index % 3 == 0, "many"))
    for data, whose in ((papers, "for researcher 'sim001' "), (engine(papers), "")):
        with pytest.raises(qsem.ModelError, match=f"holds numbers, but {whose}the value 'many'"):
            qsem.fit(data, paper_covariates="team", year_effects=False)


def test_what_needs_memory_says_so(papers):
    frame = polars.from_pandas(papers)
    fit = qsem.fit(frame)
    calls = [fit.rank, fit.check, fit.model.to_lavaan, lambda: qsem.compare(fit, fit)]
    calls += [
        lambda o=o: qsem.fit(frame, **o)
        for o in ({"group": "field"}, {"se": "robust"}, {"family": "poisson"})
    ]
    for call in calls:
        with pytest.raises(qsem.QsemError, match=r"qsem\.read"):
            call()
    collected = qsem.fit(qsem.read(frame))
    assert len(collected.rank()) == 120 and fit.to_dict().keys() == collected.to_dict().keys()
    pd.testing.assert_frame_equal(fit.profile(), collected.profile(), atol=1e-5)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "parquet"])
def test_files_through_duckdb(command, papers, tmp_path, monkeypatch, ending):
    monkeypatch.setattr("qsem.pooled.files.BUCKET_PAPERS", 150)
    monkeypatch.setattr("qsem.cli.streaming._LARGE", {f".{ending}": 1_000})
    ids = {"sim001": "007", "sim002": "7", "sim003": "NA", "sim004": "=1+1"}
    papers = papers.assign(researcher=papers["researcher"].replace(ids), code=papers.index % 3)
    for number in range(2):
        part, path = papers[number::2], tmp_path / f"part[{number}].{ending}"
        part.to_parquet(path, index=False) if ending == "parquet" else part.to_csv(
            path, index=False, sep="," if ending == "csv" else "\t"
        )
    model = (
        "--year-effects",
        "--covariate",
        "grant",
        "--covariate",
        "field",
        "--paper-covariate",
        "code",
        "--category",
        "code",
    )
    runs = [
        command(
            "fit", tmp_path / f"part*.{ending}", *model, "--scores", tmp_path / f"{name}.csv", *how
        )
        for name, how in (("streamed", ()), ("loaded", ("--in-memory",)))
    ]
    assert (
        runs[0].stdout == runs[1].stdout
        and "Reading" in runs[0].stderr
        and "Reading" not in runs[1].stderr
    )
    scores = (
        pd.read_csv(tmp_path / f"{name}.csv", keep_default_na=False, dtype={"researcher": str})
        for name in ("streamed", "loaded")
    )
    pd.testing.assert_frame_equal(*scores, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("author,c10\na,1\na,-3\nb,2\n", "researcher 'a', column 'c10': '-3' is a negative"),
        ("author;c10\na;1.234\na;3\nb;2\n", "thousands separator"),
        ("author;c10\na;1,5\na;3\nb;2\n", "--in-memory"),
        ("author,c10\na,1\n\xe9,3\n", "UTF-8"),
        ("author,c10\n", "no rows"),
        ('author,title,c10\na,"Big,1\na,x,2\nb,data",3\nb,y,4\n', "closed only rows later"),
        ("author,c10,title\na,1,x\n,,y\nb,2,z\n", "id is missing"),
        ("author,c10,year\na,1,2000\nb,2,2001\nA footnote\n", "A footnote"),
        ("author,impact_1,impact_2\na,1,2\n", "wide table"),
    ],
)
def test_files_that_duckdb_cannot_take(command, tmp_path, text, message):
    (tmp_path / "d.csv").write_text(text, "latin-1")
    assert message in command("fit", tmp_path / "d.csv", "--stream", code=2).stderr
    assert (
        "cannot go with --se"
        in command("fit", tmp_path / "d.csv", "--stream", "--se", "robust", code=2).stderr
    )


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("Zo\xeb", "Zoe\u0308", "two ways that look alike"),
        ("a b", "a\tb", "only in spaces"),
        ("ab", "a\u200bb", "only in spaces"),
    ],
)
def test_one_id_in_two_forms_is_never_two_people(engine, papers, one, other, message):
    ids = papers["researcher"].replace({"sim001": one, "sim002": other})
    with pytest.raises(qsem.DataError, match=message):
        qsem.fit(engine(papers.assign(researcher=ids)))
    alone = engine(papers.assign(researcher=ids.replace(one, "c")))
    assert qsem.fit(alone).n_researchers == papers["researcher"].nunique()


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_streaming_with_other_line_ends(command, tmp_path, papers, reference, end):
    papers.to_csv(tmp_path / "d.csv", index=False, lineterminator=end)
    output = command("fit", tmp_path / "d.csv", "--stream", "--no-year-effects").stdout
    assert f"{reference['base']['loglik']:.3f}"[:-1] in output


def test_names_and_texts_that_an_engine_could_misread(engine, papers):
    rows = papers.index
    papers = papers.rename(columns={"age": "^a.*$", "team": "*"}).assign(
        researcher=papers["researcher"].replace({"sim001": "=x"}).mask(rows == 0, "'=x")
        + np.where(rows % 2, "\n", ""),
        year=papers["year"].astype(str) + "-05-11",
        code=(rows % 4).astype(str).where(rows % 9 > 0, "NA"),
    )
    options = {
        "covariates": "^a.*$",
        "paper_covariates": ["*", "year", "code"],
        "year_effects": False,
    }
    assert_same(qsem.fit(engine(papers), **options), qsem.fit(papers, **options))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_files_that_differ_in_form(command, papers, tmp_path, ending):
    papers = papers.assign(
        title="x",
        Team=papers["team"] ** 2,
        citations=papers["citations"] + 0.5 * (papers.index > 400),
    )
    papers.loc[[10, 200, 600], "title"] = ["'Tis a gift", "the authors'", 'a "b",\nc']
    one, other = papers[:300].astype({"citations": int}), papers[300:].iloc[:, ::-1]
    (folder := tmp_path / "year=1999").mkdir()
    for name, part, title in (("1", one, ""), ("2", other, "Exported today\n\n")):
        if ending == "csv":
            (folder / f"{name}.csv").write_text(
                title + part.to_csv(index=False, sep=";" if title else ","), "utf-8-sig"
            )
        else:
            part.to_parquet(folder / f"{name}.parquet")
    given = ("fit", folder / f"*.{ending}", "--year-effects", "--paper-covariate", "Team")
    assert (
        command(*given, "--stream").stdout.strip()
        == qsem.fit(papers, paper_covariates="Team", year_effects=True).summary()
    )
    (one.drop(columns="year").to_csv if ending == "csv" else one.drop(columns="year").to_parquet)(
        folder / f"3.{ending}", index=False
    )
    assert "has 'year'" in command(*given, "--stream", code=2).stderr


def test_parts_that_store_ids_differently(command, papers, tmp_path):
    papers["researcher"] = pd.factorize(papers["researcher"])[0]
    for start, kind in enumerate((float, str)):
        papers[start::2].astype({"researcher": kind}).to_parquet(tmp_path / f"{start}.parquet")
    given = ("fit", tmp_path / "*.parquet")
    assert "'researcher' holds numbers in" in command(*given, "--stream", code=2).stderr
    assert "120 researchers" in command(*given, "--in-memory").stdout


@pytest.mark.parametrize("how", ["--stream", "--in-memory"])
def test_years_in_folders_names_are_not_lost(command, papers, tmp_path, how):
    papers.to_parquet(tmp_path / "all", partition_cols=["year"], index=False)
    pattern = tmp_path / "all" / "*" / "*.parquet"
    assert "only in their folders' names" in command("fit", pattern, how, code=2).stderr
    assert qsem.fit(
        duckdb.read_parquet(str(pattern), hive_partitioning=True), year_effects=True
    ).loglik == pytest.approx(qsem.fit(papers, year_effects=True).loglik)


def test_an_engines_own_failure_is_a_qsem_error(papers):
    with pytest.raises(qsem.DataError, match="engine failed"):
        qsem.fit(polars.from_pandas(papers).lazy().with_columns(polars.col("researcher").cast(int)))
