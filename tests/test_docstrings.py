"""Every public name is documented, with an example that runs."""

import doctest
import inspect
import re

import matplotlib
import pytest
from conftest import ROOT

import qsem

matplotlib.use("Agg")


def public_names():
    """Return each public function, class and method, by the name that a user writes."""
    found = {}
    for module in (qsem, qsem.simulate, qsem.plot):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                found[f"{module.__name__}.{name}"] = value
    for title, value in list(found.items()):
        if inspect.isclass(value):
            for name, method in inspect.getmembers(value, inspect.isfunction):
                if not name.startswith("_") and method.__module__.startswith("qsem."):
                    found[f"{title}.{name}"] = method
    return found


PUBLIC = public_names()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete_and_its_example_runs(name, tmp_path, monkeypatch):
    value = PUBLIC[name]
    text = inspect.getdoc(value)
    if inspect.isfunction(value):
        assert "\nReturns\n" in text
        described = text.partition("\nParameters\n")[2].partition("\nReturns\n")[0]
        headings = " ".join(re.findall(r"^\S.*", described, re.MULTILINE))
        for parameter in set(inspect.signature(value).parameters) - {"self"}:
            assert re.search(rf"\b{parameter}\b", headings), parameter

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qsem.reproduction.simkin._N_RUNS", 20)  # test_simkin.py makes them all
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_guide_names_only_files_and_functions_that_exist():
    page = (ROOT / "docs" / "development.md").read_text("utf-8")
    places = re.findall(r"(?:`(\w+)`\s+in\s+)?`((?!qsem/)\w+/[\w/]+\.py)`", page)
    assert len(places) > 30
    for name, path in places:
        folder = ROOT if path.startswith(("tests/", "benchmarks/")) else ROOT / "qsem"
        source = (folder / path).read_text("utf-8")
        assert not name or re.search(rf"(def|class) {name}\b", source), (name, path)
