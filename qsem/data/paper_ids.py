"""Whether equal ids mean the same paper. They may only number the papers of each career."""

from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.columns import PAPER, PUBMED_ID
from qsem.data.table import Table

_NO_COINCIDENCE = 0.001  # as a chance
# A program that keeps gaps among numbers writes 123 as 123.0.
_PUBMED_NUMBER = r"^\s*(?:PMID:? ?|https?://pubmed[\w.]+/)?([1-9][0-9]*)(?:\.0+|/)?\s*$"


def are_ids_of_papers(papers: Ints, impact: Floats, look_numbered: bool) -> bool:
    """Return whether rows with one id agree in their count. The ids may only number each career.

    Many counts agree by chance, so the share of pairs that agree must be nearer to 1 than to that.
    If the ids look like such numbers, all pairs must agree, and too many for a coincidence.
    """
    rows = pd.DataFrame({"paper": papers, "impact": impact})
    n_pairs = _n_pairs(rows[["paper"]])
    share_agreeing = _n_pairs(rows) / n_pairs
    share_by_chance = _n_pairs(rows[["impact"]]) / comb(len(rows), 2)
    if look_numbered:
        return share_agreeing == 1 and share_by_chance**n_pairs < _NO_COINCIDENCE
    return share_agreeing >= (1 + share_by_chance) / 2


def all_start_at_one(careers: Careers) -> bool:
    """Return whether every career has a paper with the id 1."""
    is_first = careers.papers["paper"].isin([1, "1"]).to_numpy()
    return len(np.unique(careers.owners[is_first])) == len(careers.researchers)


def with_usable_pubmed_ids(table: Table) -> Table:
    """Keep only the number of each id, if the table's only ids of papers are PubMed's.

    A stand-in such as 0 is emptied, or it would make one paper of all that PubMed lacks.
    """
    frame = table.frame
    for name in columns.matching(PUBMED_ID, columns.matching(PAPER, list(frame.columns))):
        numbers = frame[name].astype(str).str.extract(_PUBMED_NUMBER, expand=False)
        frame = frame.assign(**{name: numbers.array})
    return replace(table, frame=frame)


def _n_pairs(rows: pd.DataFrame) -> float:
    """Return the number of pairs of equal rows."""
    sizes = rows.value_counts(sort=False).to_numpy(dtype=float)
    return float(sizes @ (sizes - 1) / 2)
