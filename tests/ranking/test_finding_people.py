"""How --person, --pair and --candidate find the people whom they name."""

import json

import pandas as pd
import pytest

import qsem
from qsem.ranking.results.conclusion import find_people

PEOPLE = pd.DataFrame(
    {"name": ["Éxample, Søren", "Sample, Cd", "Sampler, Cd", "Wei Twin", "Wei Twin", None]},
    index=["p17", "p2", "p3", "p4", "p5", "p6"],
)
ALIASES = {"p6": ["p6", "Gh Married", "0000-0002-1825-0097"]}


@pytest.mark.parametrize(
    ("search", "place"),
    [
        ("p5", 4),
        ("EXAMPLE", 0),
        ("soren exa", 0),
        ("Cd Sample", 1),
        ("sample", 1),
        ("sampler", 2),
        ("married", 5),
        ("https://orcid.org/0000-0002-1825-0097", 5),
    ],
)
def test_a_part_of_a_name_finds_the_one_who_fits(search, place):
    assert find_people([search], PEOPLE, ALIASES).tolist() == [place]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("sampl", "Several researchers fit 'sampl': 'Sample, Cd', 'Sampler, Cd'"),
        ("Wei Twin", r"'Wei Twin \(p4\)', 'Wei Twin \(p5\)'"),
        ("Soren Exampel", "The closest are 'Éxample, Søren'"),
        ("p1", "No researcher here is called 'p1'"),
        ("nan", "No researcher here"),
        ("", "No researcher here"),
    ],
)
def test_a_search_that_fits_several_or_nobody_suggests_names(search, message):
    with pytest.raises(qsem.DataError, match=message):
        find_people([search], PEOPLE, ALIASES)


def test_the_command_names_those_whom_it_has_found(command, tmp_path):
    papers = qsem.simulate.q_model(30, seed=1)
    names = {"sim01": "Ab Example", "sim02": "Cd Sample"}
    papers.assign(name=papers["researcher"].map(names)).to_csv(tmp_path / "papers.csv", index=False)
    arguments = ["rank", tmp_path / "papers.csv", "--pair", "exam"]
    printed = command(*arguments, "sim02").stdout
    assert "The chance that Ab Example has a higher Q than Cd Sample is" in printed
    (pair,) = json.loads(command(*arguments, "sim02", "--json").stdout)["pairs"]
    assert pair["found"] == list(names.values())
    assert "both find Ab Example" in command(*arguments, "ab", code=2).stderr
    for name in ("fit", "rank"):
        options = ["--report", tmp_path / "page.html", "--person", "samp"]
        assert "the page of Cd Sample" in command(name, arguments[1], *options).stderr
