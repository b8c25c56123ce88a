"""The simulated careers and the fits that reference/saved_format_*_CASE.json were saved from."""

import numpy as np
import pandas as pd
from conftest import REFERENCE

import qsem

CASES = ("pooled", "lists", "baselines", "counts", "logarithms", "two_people")
FAMILIES = {"counts": "negative_binomial"}


def careers_of(case):
    """Return the papers that were fitted, and those of some newcomers."""
    papers = pd.read_csv(REFERENCE / "to_date.csv")
    ids = papers["researcher"]
    if case == "lists":
        papers["field"] += np.where(papers.index % 3, "; methods", "")
    if case == "logarithms":
        papers["impact"] = np.log(papers.pop("citations") + 0.5) - 0.8
    if case != "baselines":
        papers = papers.drop(columns="baseline")
    if case not in ("pooled", "baselines"):
        papers = papers.drop(columns="year")  # which keeps the file small
    n_fitted = 2 if case == "two_people" else 60
    return papers[ids < n_fitted], papers[ids >= 60]


def fit_of(case):
    fitted, _ = careers_of(case)
    return qsem.fit(fitted, family=FAMILIES.get(case, "lognormal"))
