"""The distributions that citations can have, and what the count families cannot fit."""

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.data.careers import Careers
from qsem.errors import DataError, ModelError, listing, quote
from qsem.model.terms import Term
from qsem.syntax.table import WITHIN, ParameterTable

LOGNORMAL = "lognormal"
TITLES = {
    LOGNORMAL: "log-normal",
    "poisson": "Poisson log-normal",
    "negative_binomial": "negative binomial",
}
LARGEST_COUNT = 10_000_000


def check_family(family: object) -> None:
    if not (isinstance(family, str) and family in TITLES):
        raise ModelError(f"family must be one of {listing(TITLES)}, not {quote(family)}.")


def fractional(careers: Careers) -> Flags:
    """Whole counts that were read as logarithms come back a hair off."""
    counts = careers.papers["citations"].to_numpy()
    return (np.abs(counts - counts.round()) > 1e-9 * (1 + counts)) | (counts < -0.5)


def check_counts(careers: Careers, family: str) -> None:
    counts = careers.papers["citations"].to_numpy()
    if (wrong := fractional(careers) | (counts > LARGEST_COUNT)).any():
        row = int(wrong.argmax())
        raise DataError(
            f"family={family!r} needs whole counts up to {LARGEST_COUNT:,}, not fractional ones, but a "
            f"paper of {quote(careers.papers['researcher'].iloc[row])} has {counts[row]:.10g}. Use "
            "the raw counts, or family='lognormal'."
        )


def check_syntax(
    careers: Careers, table: ParameterTable, labels: dict[str, str], family: str
) -> None:
    within = table.block(WITHIN)
    unfit = {
        "tables of other works": list(careers.works),
        "factors on level 1": within.latent,
        "further outcomes of a paper": [name for name in within.observed if name != "impact"],
    }
    for what, names in unfit.items():
        if names:
            raise ModelError(
                f"family={family!r} cannot fit {what} "
                f"({listing(labels.get(name, name) for name in names)}). "
                "Leave them out, or use family='lognormal'."
            )


def cells_of(term: Term) -> tuple[Ints, list[str]] | None:
    """Each row's category and their names, for dummies and for a number with two values."""
    if term.is_dummies:
        return term.codes + 1, [f"{term.column}[{term.reference}]", *term.labels]
    low, high = np.nanmin(term.values), np.nanmax(term.values)
    if term.reference is None and np.isin(term.values, [low, high]).all():
        return (term.values == high).astype(np.intp), [
            f"{term.column} = {value:g}" for value in (low, high)
        ]
    return None


def check_cited(cells: Ints, names: list[str], counts: Floats, where: str, family: str) -> None:
    """`cells` and `counts` are by paper."""
    papers, cited = (
        np.bincount(cells, rows, len(names)) for rows in (~np.isnan(counts), counts > 0.5)
    )
    if (uncited := (papers > 0) & (cited == 0)).any() and cited.any():
        raise ModelError(
            f"No paper of {quote(names[uncited.argmax()])} is cited{where}, so under family={family!r} "
            "its effect would be minus infinity. Merge that category with another."
        )
