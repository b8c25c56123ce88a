"""Lay careers out in the wide form, which has a row a researcher and a column a paper."""

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats, Ints
from qsem.data.careers import Careers
from qsem.data.reader import as_careers
from qsem.data.sources import Source
from qsem.errors import DataError, listing

LARGEST_WIDE_TABLE = 200_000_000  # cells


def to_wide(data: Source | Careers) -> pd.DataFrame:
    """Return careers as a wide table, with a row a researcher and a column a paper.

    Each researcher's papers stand in order of year, and then of impact. A paper with an empty
    citation count has no cell, but it counts in ``log_n``. Years and other columns of papers are not
    in this table, so give `qsem.fit` the papers themselves.

    Parameters
    ----------
    data : Careers, DataFrame, path or list of paths
        The result of `qsem.read`, or anything that `qsem.read` reads without options.

    Returns
    -------
    pandas.DataFrame
        The table, indexed by researcher. The columns ``impact_1`` to ``impact_K`` hold
        ln(citations + 1), where K is the length of the longest career. Shorter careers are padded
        with NaN. Other works follow in columns such as ``grant_impact_1``. Then come ``log_n``,
        the natural logarithm of the number of papers, and the person variables.

    Raises
    ------
    DataError
        If the table would have more than 200 million cells, or if a person variable is named like
        a column of papers.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(50, seed=1)
    >>> wide = qsem.to_wide(papers)
    >>> len(wide)
    50
    >>> list(wide.columns[:3])
    ['impact_1', 'impact_2', 'impact_3']
    >>> "log_n" in wide.columns
    True
    """
    careers = as_careers(data)
    blocks = [_impact_columns(careers, "impact")]
    for name, works in careers.works.items():
        blocks.append(_impact_columns(works, f"{name}_impact"))
    person_variables = careers.researchers.drop(columns="n_papers")
    clashes = [name for name in person_variables if str(name).removeprefix("impact_").isdigit()]
    if clashes:
        raise DataError(f"Rename {listing(clashes)}: in a wide table it would pass for a paper.")
    return pd.concat([*blocks, person_variables], axis=1)


def _impact_columns(careers: Careers, stem: str) -> pd.DataFrame:
    """Return the impact of the papers with a known count, in the columns stem_1 to stem_K."""
    impact = careers.papers["impact"].to_numpy()
    return spread(careers, {stem: (impact, np.nan)}, ~np.isnan(impact))


def spread(careers: Careers, columns: dict[str, tuple[Floats, float]], rows: Flags) -> pd.DataFrame:
    """Return variables of papers in the wide form, with the columns name_1 to name_K for each.

    `columns` maps each name to its values, with shape (n_papers,), and to the value that pads short
    careers. `rows` has shape (n_papers,) and marks the papers to lay out. The result has shape
    (n_researchers, len(columns) * K), where K is the most that any researcher has.
    """
    n_researchers = len(careers.researchers)
    papers, places = _places_in_career(careers, [values for values, _ in columns.values()], rows)
    owners = careers.owners[papers]
    n_places = int(np.bincount(owners).max())
    check_size(n_researchers, n_places * len(columns))

    cells = np.empty((n_researchers, len(columns), n_places))
    column_names = []
    for block, (name, (values, padding)) in enumerate(columns.items()):
        cells[:, block] = padding
        cells[owners, block, places] = values[papers]
        column_names += [f"{name}_{place + 1}" for place in range(n_places)]
    return pd.DataFrame(
        cells.reshape(n_researchers, -1), index=careers.researchers.index, columns=column_names
    )


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse to build a table with more than LARGEST_WIDE_TABLE cells."""
    if n_rows * n_columns > LARGEST_WIDE_TABLE:
        raise DataError(
            f"This table would have {n_rows:,} rows and {n_columns:,} columns, past the limit of "
            f"{LARGEST_WIDE_TABLE:,} cells. qsem.fit needs no such table: give it the papers."
        )


def _places_in_career(careers: Careers, variables: list[Floats], rows: Flags) -> tuple[Ints, Ints]:
    """Return the positions of the marked papers, and each one's place in its career from 0.

    Both have shape (n_marked,). Papers are sorted by year and then by `variables`, so the order of
    the input's rows does not matter.
    """
    sort_keys = [careers.owners]
    if "year" in careers.papers:
        sort_keys.append(careers.papers["year"].to_numpy())
    order = np.lexsort([*sort_keys, *variables][::-1])  # lexsort takes the main key last
    papers = order[rows[order]]
    owners = careers.owners[papers]
    career_starts = np.searchsorted(owners, owners)
    return papers, np.arange(len(papers)) - career_starts
