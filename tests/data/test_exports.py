"""Tests of reading the exports of bibliographic databases, and of select=."""

import json
import random
import re

import export_files
import pandas as pd
import pytest
from export_files import RECORDS, WRITERS, A, Author, B, C

import qsem
from qsem.data.exports.matching import _whole_texts
from qsem.ranking.results.conclusion import find_people

PEOPLE = {"a": ["Ab Example", "Example, A."], "b": ["Sample, Cd", "C. Sämple"], "z": ["Nobody, No"]}
CITATIONS = {"a": [12, 0, 1500], "b": [12, 1500, 3]}
WEI_ORCID = "0000-0001-0000-0001"
WEN_ORCID = "0000-0002-0000-0002"


def citations(careers):
    """Return each researcher's list of citation counts."""
    return careers.papers.groupby("researcher")["citations"].agg(list).to_dict()


def all_notes(careers):
    return " ".join(careers.notes)


def records_of(*author_lists, start=1):
    """Return a record for each list of authors. Record n is called "No. n" and has n citations."""
    records = []
    for n, authors in enumerate(author_lists, start):
        records.append(RECORDS[0] | {"n": n, "authors": authors, "title": f"No. {n}", "cites": n})
    return records


def web_of_science(*authors):
    """Return an export with a paper for each (name, ORCID, ResearcherID). Paper n has n citations."""
    rows = []
    for n, (name, orcid, researcher_id) in enumerate(authors, 1):
        row = {"PT": "J", "AF": name, "PY": 2010, "TC": n, "UT": f"W{n}"}
        row["OI"] = f"{name}/{orcid}" if orcid else ""
        row["RI"] = f"{name}/{researcher_id}" if researcher_id else ""
        rows.append(row)
    return pd.DataFrame(rows)


def write_perish(path, cites, **columns):
    """Write an export of Publish or Perish with these counts and columns, and return its path."""
    path.parent.mkdir(exist_ok=True)
    titles = [f"No. {n}" for n in cites]
    defaults = {"Cites": cites, "Authors": "A Example", "Title": titles, "Year": 2015}
    pd.DataFrame(defaults | columns).to_csv(path, index=False)
    return path


@pytest.fixture
def scopus(tmp_path):
    export_files.scopus(RECORDS, tmp_path / "scopus.csv")
    return tmp_path / "scopus.csv"


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(tmp_path, name):
    WRITERS[name](RECORDS, tmp_path / name)
    careers = qsem.read(tmp_path / name, select=PEOPLE)
    assert citations(careers) == CITATIONS
    assert careers.absent == ("z",)
    assert list(careers.papers["n_authors"]) == [2, 1, 3, 2, 3, 1]
    assert list(careers.papers["year"]) == [2010, 2015, 2020, 2010, 2020, 2021]
    assert careers.papers["paper"].nunique() == 4
    assert {"office.xlsx": "Type", "own.json": "type"}.get(name, "document_type") in careers.papers
    assert (
        "7 records in 1 file, with 1,558 citations to date. Of the records, 1 left out as errata or "
        "notices, 1 left out as retracted, 1 without a known author, 4 kept" in careers.notes[0]
    )
    assert "No papers were found for 'z'" in careers.notes[-1]
    everyone = qsem.read(tmp_path / name, select=qsem.ALL)
    assert sorted(everyone.researchers["n_papers"]) == [1, 3, 3]
    with pytest.raises(qsem.DataError, match=r"(?s)select=qsem.ALL.*4  '.*Example"):
        qsem.read(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_overlapping_downloads_in_any_order(tmp_path, name):
    earlier = [record | {"cites": record["cites"] // 2} for record in RECORDS[:3]]
    paths = [tmp_path / f"{number}{name}" for number in (1, 2)]
    for records, path in zip((earlier, RECORDS), paths, strict=True):
        WRITERS[name](records, path)
    in_order = qsem.read(paths, select=PEOPLE)
    in_reverse = qsem.read(paths[::-1], select=PEOPLE)
    from_folder = qsem.read(tmp_path, select=PEOPLE)
    assert citations(in_order) == CITATIONS
    assert "3 merged as repeats" in in_order.notes[0]
    pd.testing.assert_frame_equal(in_order.papers, in_reverse.papers)
    pd.testing.assert_frame_equal(in_order.papers, from_folder.papers)


@pytest.mark.parametrize("name", WRITERS)
def test_no_counts_are_not_zeros(tmp_path, name):
    WRITERS[name]([record | {"cites": ""} for record in RECORDS], tmp_path / name)
    with pytest.raises(qsem.DataError, match=r"no citation counts|without 'TC'"):
        qsem.read(tmp_path / name, select=qsem.ALL)


@pytest.mark.parametrize(
    "write", [export_files.scopus, export_files.lens, export_files.publish_or_perish]
)
def test_a_folder_with_a_file_a_person(tmp_path, write):
    for name, author in (("a", A), ("b", B)):
        records = [record for record in RECORDS if author in record["authors"]]
        write(records, tmp_path / f"{name}.csv")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    assert citations(qsem.read(tmp_path)) == CITATIONS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"1": records_of([A], [B]), "2": records_of([C], start=3)}, "Nobody is on most"),
        (
            {"1": records_of([A], [A], [B]), "2": records_of([B], [B], [C], start=4)},
            "both hold papers of",
        ),
        ({"1": records_of([A], [A, B]), "2": records_of([A], start=3)}, "Remove the copy"),
        ({"1": records_of([A, B], [A, B]), "1 (1)": records_of([A, B], [A, B])}, "Remove the copy"),
        ({"Example": records_of([B]), "Sample": records_of([A], start=2)}, "Rename them"),
    ],
)
@pytest.mark.parametrize("write", [export_files.scopus, export_files.lens])
def test_a_folder_that_does_not_have_a_file_a_person(tmp_path, write, files, message):
    for name, records in files.items():
        write(records, tmp_path / f"{name}.csv")
    with pytest.raises(qsem.DataError, match=message):
        qsem.read(tmp_path)


@pytest.mark.parametrize("write", [export_files.scopus, export_files.wos_tab])
def test_strangers_in_a_persons_file(tmp_path, write):
    second_profile = Author("Example, A.", "Example A.", 8)
    namesake = Author("Example, Azed", "Example A.", 9)
    write(records_of([A], [A], [A, B], [A], [second_profile], [namesake], [C]), tmp_path / "a.csv")
    careers = qsem.read(tmp_path)
    assert citations(careers) == {"a": [1, 2, 3, 4, 5]}
    assert "'No. 6', 'No. 7'" in all_notes(careers)


def test_papers_without_ids_that_share_a_title(tmp_path):
    for name, cites in (("a", [200, 7]), ("b", [0])):
        rows = {
            "Cites": cites,
            "Authors": f"X {name}",
            "Title": "Introduction",
            "Year": 2015,
            "Source": name,
        }
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    assert citations(qsem.read(tmp_path)) == {"a": [200, 7], "b": [0]}
    with (tmp_path / "a.csv").open("a") as file:
        file.write("207,,,,\n")
    with pytest.raises(qsem.DataError, match=r"row 4 .*totals"):
        qsem.read(tmp_path)


@pytest.mark.parametrize("title", ["Total", "Grand total:", "---"])
def test_a_labelled_row_of_totals_is_no_paper(tmp_path, title):
    titles = ["A", "B", title]
    path = write_perish(tmp_path / "a.csv", [1, 2, 3], Title=titles, Year=[2010, 2011, None])
    with pytest.raises(qsem.DataError, match=r"row 4 .*totals"):
        qsem.read(path)


def test_only_a_blank_is_a_zero_in_scopus(tmp_path):
    records = [RECORDS[0] | {"cites": "n/a"}, *RECORDS[1:3]]
    export_files.old_scopus(records, tmp_path / "a.csv")
    assert qsem.read(tmp_path).papers["citations"].fillna(-1).tolist() == [-1, 0, 1500]


def test_the_web_of_sciences_ids(tmp_path):
    names = ["Example, Ab"] * 3 + ["Example, Ac"]
    ids = ["Example, Ab/A-1111-2010", "", "", "Example, Ab/A-1111-2010"]
    orcids = ["", "Example, A./0000-0000-0000-0001", "", ""]
    rows = {
        "PT": "J",
        "AF": names,
        "PY": 2010,
        "TC": [1, 2, 3, 4],
        "RI": ids,
        "OI": orcids,
        "UT": list("wxyz"),
    }
    careers = qsem.read(pd.DataFrame(rows), select="Ab Example")
    assert citations(careers) == {"Ab Example": [1, 2, 3]}


@pytest.mark.parametrize(
    ("shared", "orcid"), [("Wang, W.", WEN_ORCID), ("Wang, W.", ""), ("Wang, Wei", WEN_ORCID)]
)
def test_a_shared_name_does_not_join_two_peoples_ids(shared, orcid):
    records = web_of_science(
        ("Wang, Wei", WEI_ORCID, ""),
        (shared, WEI_ORCID, ""),
        (shared, "", "B-1234-2010"),
        ("Wang, Wen", orcid, "B-1234-2010"),
    )
    careers = qsem.read(records, select=[WEI_ORCID, "B-1234-2010"])
    assert citations(careers) == {WEI_ORCID: [1, 2], "B-1234-2010": [3, 4]}


def test_a_namesake_with_another_orcid_is_not_counted(tmp_path):
    wei = ("Wang, Wei X.", WEI_ORCID, "")
    namesake = ("Wang, Wei", WEN_ORCID, "")
    records = web_of_science(wei, wei, namesake)
    careers = qsem.read(records, select={"Wang, Wei": WEI_ORCID})
    assert citations(careers) == {"Wang, Wei": [1, 2]}
    records.to_csv(tmp_path / "Wang.csv", index=False)
    assert citations(qsem.read(tmp_path)) == {"Wang": [1, 2]}


def test_similar_names_in_a_persons_file(tmp_path):
    names = ["Example, Ab C."] * 2 + ["Example, Ab, Jr.", "Example, Ab D."]
    authors = [(name, "", "") for name in names]
    web_of_science(*authors).to_csv(tmp_path / "a.csv", index=False)
    careers = qsem.read(tmp_path, person_data=pd.DataFrame({"researcher": ["a"], "name": ["Dr A"]}))
    notes = all_notes(careers)
    assert citations(careers) == {"a": [1, 2, 3]}
    assert "1 paper of 'Example, Ab, Jr.'" in notes
    assert "'a: Example, Ab C.'" in notes
    assert careers.researchers.loc["a", "name"] == "Dr A"


@pytest.mark.parametrize("senior", [B, Author("Example, Zed", "Example Z.", 5)])
def test_a_file_is_not_given_to_a_coauthor(tmp_path, senior):
    second_profile = Author(A.full_name, A.short_name, 9)
    records = records_of([A, senior], [A, senior], [second_profile, senior], [second_profile])
    export_files.scopus(records, tmp_path / "Ab Example.csv")
    assert citations(qsem.read(tmp_path)) == {"Ab Example": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("file", "owner_name", "coauthor_name", "n_shared"),
    [
        ("Example A", "Example, Ab", "Example, Azed A.", 1),
        ("Example A", "Example, Ab", "Example, Zed A.", 4),
        ("Example", "Example-Sample, Ab", "Example, Zed", 4),
        ("Saemple", "Sämple, Cd", "Saemple, Ef", 1),
    ],
)
def test_a_coauthor_whose_name_fits_the_file(tmp_path, file, owner_name, coauthor_name, n_shared):
    owner = Author(owner_name, owner_name, 1)
    coauthor = Author(coauthor_name, coauthor_name, 2)
    shared_papers = [[coauthor, owner]] * n_shared
    solo_papers = [[owner]] * (6 - n_shared)
    records = records_of(*shared_papers, *solo_papers)
    export_files.scopus(records, tmp_path / f"{file}.csv")
    assert citations(qsem.read(tmp_path)) == {file: [1, 2, 3, 4, 5, 6]}


def test_a_file_named_after_someone_on_few_of_its_papers(tmp_path):
    export_files.scopus(records_of([B], [B], [A, B]), tmp_path / "Example.csv")
    with pytest.raises(qsem.DataError, match="seems named after 'Example, Ab'"):
        qsem.read(tmp_path)


def test_papers_that_only_a_colleagues_file_holds(tmp_path):
    export_files.scopus(records_of([A], [A]), tmp_path / "Example.csv")
    export_files.scopus(records_of([B], [B], [A, B], start=3), tmp_path / "Sample.csv")
    careers = qsem.read(tmp_path)
    assert citations(careers) == {"Example": [1, 2], "Sample": [3, 4, 5]}
    assert "Example.csv lacks 1 paper" in careers.notes[-1]


def test_ids_that_do_not_fit_their_person(scopus):
    with pytest.raises(qsem.DataError, match="is that of 'Other, Ef'"):
        qsem.read(scopus, select={"Example, Ab": 7000003})
    careers = qsem.read(scopus, select={"Example, Ab": [7000001, 7999999], "New, Ef": 7000003})
    notes = all_notes(careers)
    assert "select=: '7999999'" in notes
    assert "New, Ef: 7000003 is Other, Ef" in notes


def test_swapped_ids_of_people_with_one_given_name(tmp_path):
    first = Author("Example, Ab C.", "Example A.C.", 1)
    second = Author("Sample, Ab D.", "Sample A.D.", 2)
    path = tmp_path / "scopus.csv"
    export_files.scopus(records_of([first], [second]), path)
    with pytest.raises(qsem.DataError, match="Check the ids"):
        qsem.read(path, select={"Ab Example": 7000002, "Ab Sample": 7000001})


def test_an_id_under_a_longer_surname(tmp_path):
    first = Author("Example-Sample, Ab", "Example-Sample A.", 1)
    second = Author("Example, A.", "Example A.", 2)
    path = tmp_path / "scopus.csv"
    export_files.scopus(records_of([first], [second]), path)
    assert citations(qsem.read(path, select={"Ab Example": 7000001})) == {"Ab Example": [1]}


@pytest.mark.parametrize("doi", ["NA", "null", "10.1000/book"])
def test_a_doi_that_is_no_papers_own(tmp_path, doi):
    write_perish(tmp_path / "a.csv", [1, 2], DOI=doi)
    write_perish(tmp_path / "b.csv", [300, 400], DOI=doi)
    assert citations(qsem.read(tmp_path)) == {"a": [1, 2], "b": [300, 400]}


@pytest.mark.parametrize(
    ("title", "kept"),
    [
        ("On luck \u2026", [5]),
        ("On <i>luck</i>: a study", [5]),
        ("RETRACTED: On luck: a study", []),
    ],
)
def test_one_doi_with_two_forms_of_a_title(tmp_path, title, kept):
    titles = ["A first", "On luck: a study", title]
    dois = ["", "10.1000/x", "10.1000/x"]
    write_perish(tmp_path / "a.csv", [1, 5, 4], DOI=dois, Title=titles)
    assert sorted(citations(qsem.read(tmp_path))["a"]) == [1, *kept]


def test_each_text_finds_the_longest_that_contains_it():
    rng = random.Random(0)
    for _ in range(50):
        texts = {"".join(rng.choices("aab", k=rng.randrange(20))) for _ in range(40)}
        longest_first = sorted(texts, key=lambda text: (-len(text), text))
        expected = {part: next(text for text in longest_first if part in text) for part in texts}
        assert _whole_texts(texts) == expected


@pytest.mark.parametrize(("n_shared", "is_copy"), [(18, True), (17, False)])
def test_a_copy_that_lacks_the_rarest_papers(tmp_path, n_shared, is_copy):
    write_perish(tmp_path / "a.csv", list(range(20)))
    write_perish(tmp_path / "b.csv", list(range(n_shared)))
    if is_copy:
        with pytest.raises(qsem.DataError, match="hold the same papers"):
            qsem.read(tmp_path)
    else:
        assert qsem.read(tmp_path).researchers["n_papers"].tolist() == [20, n_shared]


def test_a_list_of_authors_cut_short(tmp_path):
    for name, last in (("a", "\u2026"), ("b", "E Other")):
        write_perish(tmp_path / f"{name}.csv", [5], Authors=f"A Example, C Sample, {last}")
    assert citations(qsem.read(tmp_path, select="a; b")) == {"a": [5]}


def test_one_title_by_different_coauthors(tmp_path):
    for name, cites in (("Sample", 900), ("Other", 1)):
        write_perish(
            tmp_path / f"{name}.csv", [cites], Title="Preface", Authors=f"A Example, C {name}"
        )
    assert citations(qsem.read(tmp_path)) == {"Other": [1], "Sample": [900]}


def test_two_peoples_files_of_one_name(tmp_path):
    folders = [tmp_path / "x", tmp_path / "y"]
    write_perish(folders[0] / "Example.csv", [1, 2, 3])
    write_perish(folders[1] / "Example.csv", [1, 2, 3, 4])
    assert citations(qsem.read(folders)) == {"Example": [1, 2, 3, 4]}
    write_perish(folders[1] / "Example.csv", [3, 4, 5])
    with pytest.raises(qsem.DataError, match="one name, but different papers"):
        qsem.read(folders)
    for folder in folders:
        (folder / "Example.csv").write_text("year,citations\n2010,1\n")
    with pytest.raises(qsem.DataError, match="one name and no column"):
        qsem.read(folders)


def test_titles_that_mark_what_is_left_out(tmp_path):
    titles = ["Kept", "[Retracted] A", "B (Retracted article. See vol. 3)", "Errata: C"]
    careers = qsem.read(write_perish(tmp_path / "a.csv", [1, 2, 3, 4], Title=titles))
    assert citations(careers) == {"a": [1]}
    assert "'Errata: C'" in careers.notes[1]


def test_lists_that_confuse_people(scopus):
    name_twice = pd.DataFrame({"name": "Example, Ab", "id": [7000001, 7000002]})
    with pytest.raises(qsem.DataError, match="twice, with different ids"):
        qsem.read(scopus, select=name_twice)
    swapped_ids = {"Example, Ab": 7000002, "Sample, Cd": 7000001}
    with pytest.raises(qsem.DataError, match="Check the ids"):
        qsem.read(scopus, select=swapped_ids)


def test_a_list_with_first_and_last_names_apart(scopus):
    people = pd.DataFrame({"First name": ["Ab"], "Last name": ["Example"], "id": [7000001]})
    person_data = pd.DataFrame({"name": ["Ab Example"], "field": ["x"]})
    careers = qsem.read(scopus, select=people, person_data=person_data)
    assert careers.researchers["field"].to_dict() == {"Example, Ab": "x"}


def test_ordinary_tables_in_a_folder(tmp_path):
    with_researcher_ids = pd.DataFrame({"id": list("xxy"), "citations": [1, 2, 3]})
    with_researcher_ids.to_csv(tmp_path / "all.csv", index=False)
    with_paper_ids = pd.DataFrame({"id": list("pq"), "citations": [4, 5]})
    with_paper_ids.to_csv(tmp_path / "z.csv", index=False)
    assert citations(qsem.read(tmp_path)) == {"x": [1, 2], "y": [3], "z": [4, 5]}


def test_ids_go_before_names(tmp_path):
    namesake = Author(A.full_name, A.short_name, 8)
    second_profile = Author("Example, A. B.", "Example A.B.", 9)
    more = [
        RECORDS[3] | {"n": 8, "authors": [namesake]},
        RECORDS[3] | {"n": 9, "authors": [second_profile, C]},
    ]
    path = tmp_path / "scopus.csv"
    export_files.scopus(RECORDS + more, path)
    with pytest.raises(qsem.DataError, match=r"several authors: 7000001 \(4 papers\), 7000008"):
        qsem.read(path, select=["Example, Ab"])
    alone = qsem.read(path, select=[7000001])
    assert citations(alone) == {"7000001": CITATIONS["a"]}
    assert "7000009" in all_notes(alone)
    joined = qsem.read(path, select=["Example, Ab; 7000001; 7000009"])
    assert citations(joined) == {"Example, Ab": [*CITATIONS["a"], 3]}
    with pytest.raises(qsem.DataError, match="same author"):
        qsem.read(path, select=["7000002", "Cd Sample"])


def test_ways_to_select(scopus, tmp_path, command):
    table = pd.DataFrame(
        {"Name": ["a", "b"], "Scopus ID": [7000001, None], "Alias": [None, "Cd Sample"], "Room": 5}
    )
    table.to_excel(tmp_path / "list.xlsx", index=False)
    (tmp_path / "list.txt").write_text("a; 7000001\n\nb\t7000002\n")
    for select in (
        table,
        tmp_path / "list.xlsx",
        str(tmp_path / "list.txt"),
        [("a", 7000001), "b;7000002"],
    ):
        assert citations(qsem.read(scopus, select=select)) == CITATIONS
    two_people = command("wide", scopus, "--select", "a; 7000001", "--select", "7000002")
    assert two_people.stdout.count("\n") == 3
    everyone = command("wide", scopus, "--select", "ALL")
    assert everyone.stdout.count("\n") == 4
    no_selection = command("wide", scopus, code=2)
    assert "most frequent authors" in no_selection.stderr
    output_among_inputs = command("wide", tmp_path, "-o", tmp_path / "wide.csv", code=2)
    assert "next time" in output_among_inputs.stderr


@pytest.mark.parametrize("write", [export_files.scopus, export_files.wos_tab])
@pytest.mark.parametrize("first_alias", ["Example", "Ab Example"])
def test_an_alias_keeps_everyone_else(tmp_path, command, write, first_alias):
    married = Author("Newname, Ab", "Newname A.", 9)
    write(records_of([A], [A], [A, C], [married]), tmp_path / "Example.csv")
    write(records_of([B], [B], start=5), tmp_path / "Sample.csv")
    assert citations(qsem.read(tmp_path)) == {"Example": [1, 2, 3], "Sample": [5, 6]}
    careers = qsem.read(tmp_path, aliases=f"{first_alias}; Newname, Ab")
    assert citations(careers) == {"Example": [1, 2, 3, 4], "Sample": [5, 6]}
    assert (
        command("wide", tmp_path, "--alias", f"{first_alias}; Newname, Ab").stdout.count("\n") == 3
    )

    aliases = {"Ab Example": "Newname, Ab"}
    everyone = citations(qsem.read(tmp_path, select=qsem.ALL, aliases=aliases))
    assert everyone.pop("Ab Example") == [1, 2, 3, 4]
    assert sorted(everyone.values()) == [[3], [5, 6]]
    selected = qsem.read(tmp_path, select="Example, Ab", aliases=aliases)
    assert citations(selected) == {"Example, Ab": [1, 2, 3, 4]}
    assert re.search(r"Nobody in select= is on most papers of .*Sample.csv", all_notes(selected))


@pytest.mark.parametrize("file", ["applicant1", "Example", "Newname", "A-1234-2010"])
@pytest.mark.parametrize("other", ["Example, Abbo D.", "Newname, Ab"])
@pytest.mark.parametrize("also", ["", "; Example, Ab C."])
def test_an_alias_only_adds_papers(tmp_path, file, other, also):
    names = ["Example, Ab C."] * 7 + ["Example, A."] * 2 + [other] * 2
    web_of_science(*[(name, "", "") for name in names]).to_csv(
        tmp_path / f"{file}.csv", index=False
    )
    assert citations(qsem.read(tmp_path)) == {file: list(range(1, 10))}
    careers = qsem.read(tmp_path, aliases=f"{file}; {other}{also}")
    assert careers.researchers["n_papers"].to_dict() == {file: 11}
    assert "Not counted" not in all_notes(careers)


def test_a_file_that_is_named_by_an_id_is_found_by_its_owner(tmp_path):
    export_files.scopus(records_of([A], [A], [A]), tmp_path / "x1.csv")
    export_files.scopus(records_of([B], [B], start=50), tmp_path / "x2.csv")
    careers = qsem.read(
        tmp_path,
        person_data=pd.DataFrame({"Wer": ["Cd Sample", "Ab Example"], "room": ["south", "north"]}),
        works={"grant": pd.DataFrame({"researcher": [B.full_name], "amount": [5]})},
    )
    assert list(careers.researchers["room"]) == ["north", "south"]
    assert list(careers.researchers["n_grant"]) == [0, 1]
    assert list(find_people(["sample", "Ab Example"], careers.researchers, careers.aliases)) == [
        1,
        0,
    ]
    with pytest.raises(qsem.DataError, match=r"closest are 'Example, Ab \(x1\)'"):
        find_people(["Ab Exampel"], careers.researchers, careers.aliases)


def test_aliases_in_an_ordinary_table(papers):
    sizes = papers["researcher"].value_counts().to_dict()
    sizes["sim001"] += sizes.pop("sim002")
    assert qsem.read(papers, aliases="sim001; sim002").researchers["n_papers"].to_dict() == sizes
    for options, message in [
        ({"aliases": "nobody; no one"}, "Nobody in the data has any"),
        ({"aliases": "sim001"}, "two or more names"),
        ({"aliases": "sim001; sim002", "select": "sim003"}, "select= has none of them"),
    ]:
        with pytest.raises(qsem.DataError, match=message):
            qsem.read(papers, **options)


def test_other_spellings_in_a_persons_file(tmp_path):
    names = ["Oeztal, Thomas"] * 3 + ["Oeztal, Th.", "Oztal, Thomas", "Öztal, T.", "Oeztal, Tina"]
    web_of_science(*[(name, "", "") for name in names]).to_csv(tmp_path / "a.csv", index=False)
    assert citations(qsem.read(tmp_path)) == {"a": [1, 2, 3, 4, 5, 6]}


def test_one_stray_paper_of_a_colleague_is_only_set_aside(tmp_path):
    export_files.scopus(records_of(*[[A]] * 9, [B]), tmp_path / "Example.csv")
    export_files.scopus(records_of([B], start=11), tmp_path / "Sample.csv")
    assert citations(qsem.read(tmp_path)) == {"Example": list(range(1, 10)), "Sample": [11]}


def test_select_in_an_ordinary_table(papers):
    careers = qsem.read(papers, select={"both": ["sim001", "sim002"], "sim003": [], "nobody": []})
    sizes = papers["researcher"].value_counts()
    assert careers.researchers["n_papers"].to_dict() == {
        "both": sizes[["sim001", "sim002"]].sum(),
        "sim003": sizes["sim003"],
    }
    assert careers.absent == ("nobody",)


def test_a_title_that_is_cut_within_an_emoji_is_read(tmp_path):
    titles = ["Cut \ud83d", "Whole \U0001f600", r"Typed \ud83d", "\ude00 left over"]
    papers = [{"researcher": "a", "title": title, "citations": 3} for title in titles]
    (tmp_path / "papers.json").write_text(json.dumps(papers))
    read_titles = qsem.read(tmp_path / "papers.json").papers["title"]
    assert list(read_titles) == ["Cut \ufffd", *titles[1:3], "\ufffd left over"]


def test_types_and_flags_mark_what_is_left_out(tmp_path):
    records = [RECORDS[0], RECORDS[1] | {"kind": "erratum"}, RECORDS[2] | {"retracted": True}]
    path = tmp_path / "works.jsonl"
    export_files.openalex_lines(records, path)
    assert citations(qsem.read(path, select="A7000001")) == {"A7000001": [12]}


def test_exports_are_adjusted_for_year_without_a_test(tmp_path):
    records = []
    for n in range(61):
        author = (A, B, C)[n % 3]
        changes = {"n": n, "authors": [author], "year": 2000 + n // 20, "cites": n * 7 % 11}
        records.append(RECORDS[0] | changes)
    path = tmp_path / "scopus.csv"
    export_files.scopus(records, path)
    careers = qsem.read(path, select=qsem.ALL)
    assert qsem.build_model(careers).year_effects.on
    assert qsem.build_model(careers.papers.iloc[1:]).year_effects.on
    assert not qsem.build_model(careers, year_effects=False).year_effects.on


def test_different_databases_are_not_read_together(scopus, tmp_path):
    export_files.lens(RECORDS, tmp_path / "lens.csv")
    with pytest.raises(qsem.DataError, match="different databases"):
        qsem.read([scopus, tmp_path / "lens.csv"], select=qsem.ALL)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('// saved today\n[{"title": "T", "citations": 1}]', 1),
        ('# saved, today\n\n# by me\n{"title": "T", "citations": 1}', 1),
        ('/* saved\n * today */ [{"title": "T", "citations": 1}]', 1),
        ('[\n// the first\n{ /* its title */ "title": "T", "citations": 1}]', 2),
        ('{"title": "T", "citations": 1}\n\n# the end', 3),
    ],
)
def test_json_with_comments(tmp_path, text, line):
    (tmp_path / "papers.json").write_text(text)
    with pytest.raises(qsem.DataError, match=f"line {line}: JSON cannot have comments"):
        qsem.read(tmp_path / "papers.json")


def test_json_that_is_cut_off(tmp_path):
    path = tmp_path / "cut.json"
    export_files.openalex_page(RECORDS, path)
    path.write_text(path.read_text()[:-30])
    with pytest.raises(qsem.DataError, match="not whole JSON"):
        qsem.read(path, select=qsem.ALL)


@pytest.mark.parametrize(
    ("name", "n_records", "n_citations", "n_authorships"),
    [
        ("scopus_old.csv", 58, 21_987, 213),
        ("scopus_new.csv", 8, 4, 38),
        ("wos_tab_utf16.txt", 50, 3_272, None),
        ("wos_plain.txt", 8, 8_944, None),
        ("openalex.csv", 8, 14_808, 20),
        ("openalex.json", 12, 129, None),
        ("lens.csv", 8, 373, None),
    ],
)
def test_real_exports(real_data, name, n_records, n_citations, n_authorships):
    careers = qsem.read(real_data / "exports" / name, select=qsem.ALL, types=qsem.ALL)
    papers = careers.papers.drop_duplicates("paper")
    anonymous = re.search(r"(\d+) without a known", careers.notes[0])
    n_anonymous = int(anonymous[1]) if anonymous else 0
    assert len(papers) + n_anonymous == n_records
    assert papers["citations"].sum() == n_citations
    if n_authorships is not None:
        assert len(careers.papers) == n_authorships
    if name == "scopus_old.csv":
        assert len(careers.researchers) == 182


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (",7000002,", ",7.00E+06,", "a spreadsheet has rounded"),
        (",Fourth,2021,3,Article,2-s2.0-4", ",Total,,3,,", "like a row of totals"),
        (",Article,2-s2.0-4", "", "is cut off"),
    ],
)
def test_a_fault_in_a_later_file_is_reported_with_its_own_row(tmp_path, old, new, problem):
    path = tmp_path / "second.csv"
    export_files.scopus(export_files.RECORDS[:2], tmp_path / "first.csv")
    export_files.scopus(export_files.RECORDS[2:4], path)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(qsem.DataError, match=rf"second\.csv, row 3\b.*{problem}"):
        qsem.read(tmp_path, select=qsem.ALL)
