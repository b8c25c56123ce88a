"""Every format, and files as people save them, give lavaan's fit of the clean table."""

from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import qsem
from qsem.data.formats.databases import papers_score
from qsem.data.formats.delimited import TextLayout, find_layout
from qsem.data.formats.files import read_file
from qsem.data.options import ReadOptions

WRITERS = {
    "a.tsv": lambda papers, path: papers.to_csv(path, sep="\t", index=False),
    "a.CSV": lambda papers, path: papers.to_csv(path),
    "a.csv.gz": lambda papers, path: papers.to_csv(path, index=False),
    "a.csv.bz2": lambda papers, path: papers.to_csv(path, index=False),
    "a.csv.xz": lambda papers, path: papers.to_csv(path, index=False),
    "a.csv.zip": lambda papers, path: papers.to_csv(path, index=False),
    "a.xlsx": lambda papers, path: papers.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": lambda papers, path: papers.set_index("researcher").to_parquet(path),
    "a.dta": lambda papers, path: papers.astype({"field": "category"}).to_stata(
        path, write_index=False
    ),
    "a.sav": lambda papers, path: pyreadstat.write_sav(papers, str(path)),
}


def assert_reads_right(path, reference):
    """Assert that a file gives the reference fit and years, and return its careers."""
    careers = qsem.read(path)
    fit = qsem.fit(careers, covariates=["age", "grant"], year_effects=False)
    assert fit.loglik == pytest.approx(reference["gaps"]["loglik"], abs=1e-6)
    assert careers.papers["year"].agg(["min", "max"]).tolist() == [2009, 2020]
    return careers


@pytest.mark.parametrize("name", WRITERS)
def test_formats(papers, reference, tmp_path, name):
    papers["researcher"] = papers["researcher"].str[3:].astype(int)
    WRITERS[name](papers, tmp_path / name)
    careers = assert_reads_right(tmp_path / name, reference)
    assert list(careers.researchers.index[:11]) == [str(number) for number in range(1, 12)]


def as_csv(papers, **options):
    return papers.to_csv(index=False, **options)


SAVED_FORMS = {
    "decimal commas": lambda papers: as_csv(
        papers.astype({"citations": float}), sep=";", decimal=","
    ).encode(),
    "bom": lambda papers: as_csv(papers).encode("utf-8-sig"),
    "utf-16": lambda papers: as_csv(papers, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda papers: as_csv(papers).encode("utf-16-be"),
    "utf-32": lambda papers: as_csv(papers).encode("utf-32"),
    "a wrong mark": lambda papers: b"\xef\xbb\xbf" + as_csv(papers).encode("cp1252"),
    "windows-1252": lambda papers: as_csv(papers).encode("cp1252"),
    "old mac": lambda papers: as_csv(papers, lineterminator="\r").encode(),
    "title": lambda papers: ('Citations, by "author\n\nsep=;\n' + as_csv(papers, sep=";")).encode(),
    "blank rows": lambda papers: as_csv(papers).replace("\n", "\n\n,,,,,,\n  \n", 3).encode(),
    "capitals": lambda papers: as_csv(papers.rename(columns=str.upper)).encode(),
    "spaces": lambda papers: as_csv(papers).replace(",", " , ").encode(),
    "trailing separator": lambda papers: as_csv(papers).replace("\n", ",\n").encode(),
    "dates": lambda papers: as_csv(
        papers.assign(year="31/12/" + papers["year"].astype(str))
    ).encode(),
    "from r": lambda papers: as_csv(papers, na_rep="NA", quoting=2).encode(),
    "line breaks": lambda papers: as_csv(papers.assign(title="On this,\nand that")).encode(),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_files_as_people_save_them(papers, reference, tmp_path, name):
    papers["researcher"] = papers["researcher"].str.replace("sim", "Šé")
    (tmp_path / "a.csv").write_bytes(SAVED_FORMS[name](papers))
    careers = assert_reads_right(tmp_path / "a.csv", reference)
    assert careers.researchers.index[0] == "Šé001"


@pytest.mark.parametrize(
    ("text", "header_row", "separator", "names"),
    [
        ("author,c10\na,1", 0, ",", ["author", "c10"]),
        ("author|c10\nLi, Wu|1", 0, "|", ["author", "c10"]),
        (' author\t"Times  cited"\t\n', 0, "\t", ["author", "Times cited", ""]),
        ('A title, with an "open quote\n\nauthor;c10\na;1,5', 2, ";", ["author", "c10"]),
        ("author;c10;a, b, c, d\n", 0, ";", ["author", "c10", "a, b, c, d"]),
        ('author,c10,"a;b;c;d"\n', 0, ",", ["author", "c10", "a;b;c;d"]),
        ("Title\nwho,hits,a;b\nx,1,2", 1, ",", ["who", "hits", "a;b"]),
        ("who;hits, all\nx;1", 0, ";", ["who", "hits, all"]),
        ('year,"Times\ncited",author\n', 0, ",", ["year", "Times cited", "author"]),
        ('A, "b\n"year","author","c10"\n', 1, ",", ["year", "author", "c10"]),
        ('"author" , "c10"\n', 0, ",", ["author", "c10"]),
        ("id\tunit, room, name\n", 0, "\t", ["id", "unit, room, name"]),
        ('"Author\nID";c10\n', 0, ";", ["Author ID", "c10"]),
        ("name\nLi\n", 0, "", ["name"]),
        ("", 0, "", [""]),
    ],
)
def test_the_column_names_decide_the_layout(text, header_row, separator, names):
    layout = find_layout(text, partial(papers_score, ReadOptions()))
    assert layout == TextLayout(header_row, separator, names)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("name\nLi\nWu", ()),
        ("name\nLi\nWu\n", ()),
        ("name\r\nLi\r\nWu\r\n", ()),
        ("name\nLi\n\nWu\n", ("skipped 1 empty row.",)),
        ("name\nLi\nWu\n\n", ("skipped 1 empty row.",)),
    ],
)
def test_the_last_line_end_of_a_single_column_is_no_empty_row(tmp_path, text, notes):
    path = tmp_path / "people.csv"
    path.write_bytes(text.encode())
    table = read_file(path, lambda names: int("name" in names))
    assert table.frame["name"].tolist() == ["Li", "Wu"]
    assert table.notes == tuple(f"{path}: {note}" for note in notes)


def test_rows_of_other_lengths_keep_their_places(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('A title\nname,n,remark\nLi,1\n "Wu, Ab", 2,"two\nlines"\n\nXu\nYu,4,\n')
    table = read_file(path, lambda names: int("name" in names))
    assert table.frame.fillna("").to_dict("split") == {
        "index": [3, 4, 6, 7],
        "columns": ["name", "n", "remark"],
        "data": [["Li", "1", ""], ["Wu, Ab", "2", "two\nlines"], ["Xu", "", ""], ["Yu", "4", ""]],
    }
    assert table.short_rows == (3, 6)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('"Wu,2', "the quote in row 3 is never closed"),
        ('Wu,"2', "the quote in row 3 is never closed"),
        ("Wu,2,3", "Expected 2 fields in line 3, saw 3"),
    ],
)
def test_an_irregular_table_is_refused_with_its_row(tmp_path, row, cause):
    path = tmp_path / "a.csv"
    path.write_text(f"researcher,citations\nLi,1\n{row}\nXu,3\n")
    with pytest.raises(qsem.DataError, match=cause):
        qsem.read(path)


def test_a_huge_cell_does_not_stop_the_search_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text(f"author,c10,abstract\na,1,{'x' * 200_000}\nb,2,\n")
    assert len(qsem.read(tmp_path / "a.csv").papers) == 2


def test_a_list_under_one_name_keeps_its_commas(tmp_path):
    (tmp_path / "people.csv").write_text('Our staff, this year\nname\nLi, Wu\n"Roy, A."\n')
    papers = pd.DataFrame({"author": ["Li, Wu", "Roy, A.", "Other"], "c10": 1})
    careers = qsem.read(papers, select=tmp_path / "people.csv")
    assert list(careers.researchers.index) == ["Li, Wu", "Roy, A."]


def test_a_workbook_with_dates_and_several_sheets(papers, reference, tmp_path):
    path = tmp_path / "a.xlsx"
    papers["year"] = pd.to_datetime(papers["year"].astype(str), format="%Y")
    people = papers.groupby("researcher")[["team"]].max().add_prefix("max_")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["simulated"]}).to_excel(book, sheet_name="about")
        people.to_excel(book, sheet_name="people")
        papers.to_excel(book, sheet_name="papers", index=False)
    assert_reads_right(path, reference)
    assert "max_team" in qsem.read(path, person_data=path).researchers
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        papers.to_excel(book, sheet_name="more papers", index=False)
    with pytest.raises(qsem.DataError, match=r"Several sheets.*'papers', 'more papers'"):
        qsem.read(path)


def test_long_numeric_ids_in_a_workbook_are_refused(tmp_path):
    pd.DataFrame({"author": [10**18 + 1, 10**18 + 2], "c10": 1}).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(qsem.DataError, match=r"row 2.*too long to keep its digits"):
        qsem.read(tmp_path / "a.xlsx")


@pytest.mark.parametrize(("middle", "window"), [(",-0.5,", "c10"), (",", None)])
def test_one_career_a_line(papers, same_fit, tmp_path, middle, window):
    cells = papers["citations"].astype(str) + middle + papers["year"].astype(str)
    text = "\r\n".join(cells.groupby(papers["researcher"]).agg("|".join))
    (tmp_path / "a.txt").write_bytes(text.encode())
    same_fit(tmp_path / "a.txt")
    careers = qsem.read(tmp_path / "a.txt")
    assert list(careers.researchers.index[:2]) == ["1", "2"]
    assert careers.window == window
    (tmp_path / "a.txt").write_bytes(f"{text}|7".encode())
    with pytest.raises(qsem.DataError, match="row 120: '7' is not a paper"):
        qsem.read(tmp_path / "a.txt")


def test_several_files(papers, reference, tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    papers["paper"] = papers.index
    papers[:400].to_csv(paths[0], index=False)
    papers[350:].rename(columns=str.title).to_parquet(paths[1])
    careers = assert_reads_right(paths, reference)
    assert "Merged 50 exact repeats" in " ".join(careers.notes)
    with pytest.raises(qsem.DataError, match="named twice"):
        qsem.read([paths[0], paths[0]])
    papers.rename(columns={"citations": "c10"}).to_parquet(paths[1])
    with pytest.raises(qsem.DataError, match="over different times"):
        qsem.read(paths)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.tsv", "a.CSV")])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what the name says")
    with pytest.raises(qsem.DataError, match="cannot be read"):
        qsem.read(tmp_path / name)


def test_what_is_no_table(tmp_path):
    (tmp_path / "a.rds").write_bytes(b"\0\1\2")
    for source, message in [
        (tmp_path / "nothing.csv", "no file"),
        (tmp_path / "a.rds", "is not text"),
        ([], "nothing to read"),
        (42, "not int"),
    ]:
        with pytest.raises(qsem.DataError, match=message):
            qsem.read(source)


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_a_few_value_labels_leave_numbers_and_ids_alone(papers, reference, tmp_path, kind):
    papers["researcher"] = papers["researcher"].str[3:].astype(int)
    papers["field"] = papers["field"].map({"bio": 1, "chem": 2, "phys": 3})
    labels = {
        "researcher": dict.fromkeys(range(1, 121), "Wang"),
        "citations": {0: "uncited"},
        "age": {40: "40 or more"},
        "field": {1: "bio", 2: "chem", 3: "phys"},
    }
    path = tmp_path / f"a.{kind}"
    write = getattr(pyreadstat, f"write_{kind}")
    write(papers, str(path), variable_value_labels=labels)
    careers = assert_reads_right(path, reference)
    assert set(careers.researchers["field"]) == {"bio", "chem", "phys"}


@pytest.mark.parametrize("cell", ["#DIV/0!", True])
def test_a_workbooks_errors_are_no_counts(tmp_path, cell):
    frame = pd.DataFrame({"author": ["a", "a"], "c10": [1, cell]})
    frame.to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    with pytest.raises(qsem.DataError, match=r"row 3.*is not a number"):
        qsem.read(tmp_path / "a.xlsx")


def stored_as(form, papers, folder):
    """Return the papers as a DataFrame of that type, or as a file of that name."""
    if form == "DataFrame":
        return papers
    if form == "DataFrame of objects":
        return papers.astype({"open": object, "tenured": object})
    path = folder / form
    if form == "a.xlsx":
        papers.to_excel(path, index=False)
    elif form == "a.parquet":
        papers.to_parquet(path)
    elif form == "from_r.csv":
        text = as_csv(papers, na_rep="NA")
        path.write_text(text.replace("True", "TRUE").replace("False", "FALSE"))
    else:
        papers.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "form", ["DataFrame", "DataFrame of objects", "a.csv", "from_r.csv", "a.xlsx", "a.parquet"]
)
def test_true_and_false_are_1_and_0(papers, tmp_path, form, has_gaps):
    # True is the commoner value, so as a category it would be the reference.
    papers["open"] = papers.index % 3 > 0
    papers["tenured"] = papers["age"] > 10
    if has_gaps:
        papers["open"] = papers["open"].astype("boolean").mask(papers.index % 7 == 0)
        papers["tenured"] = papers["tenured"].astype("boolean").mask(papers["grant"].isna())
    numbers = papers.astype({"open": float, "tenured": float})
    options = {"covariates": "tenured", "paper_covariates": "open", "year_effects": False}
    fit = qsem.fit(stored_as(form, papers, tmp_path), **options)

    table = fit.model.to_table("long")
    np.testing.assert_array_equal(table["tenured"], numbers["tenured"])
    centred = (numbers["open"] - numbers["open"].mean()).fillna(0)
    np.testing.assert_allclose(table["open"], centred, atol=1e-12)
    expected = qsem.fit(numbers, **options)
    pd.testing.assert_frame_equal(fit.parameters, expected.parameters, atol=1e-10)
