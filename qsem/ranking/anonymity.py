"""Taking out of a reference the categories so small that their effects would describe a person."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats, Ints
from qsem.data.reshape import with_counts
from qsem.errors import ModelError, quote
from qsem.model.covariates import paper_term, person_term
from qsem.model.terms import Term
from qsem.ranking.adjustments import Adjustment, Column, members, product_for, term_for
from qsem.ranking.yardstick import Yardstick
from qsem.results.fitted import Fitted
from qsem.results.summary import write_summary

FEWEST_MEMBERS = 3


def anonymous_summary(fit: Fitted) -> str:
    if _small_groups(fit):
        return f"The summary is left out: a group has fewer than {FEWEST_MEMBERS} researchers."
    return str(write_summary(fit, effects=False))


def anonymous_parameters(fit: Fitted) -> pd.DataFrame:
    """A small category can be the reference or a cell of a product, so all of its covariate goes."""
    table, terms = fit.parameters, []
    small: set[str] = set()
    gaps: list[str] = []
    for term, parts, owners in _covariates(fit):
        terms.append(term)
        groups = fit.model.groups.codes[owners] if fit.groups else np.zeros_like(owners)
        if _has_small_cell([groups, *(_cells(part, owners) for part in parts)], owners):
            small |= set(term.sources)
            gaps += [] if term.sources else term.labels
    labels = [label for term in terms if small & set(term.sources) for label in term.labels]
    hidden = table["lhs"].isin(labels) | table["rhs"].isin(labels + gaps)
    hidden |= table["op"].isin(["~1", ":="]) & bool(labels)
    if fit.groups:
        hidden |= table["group"].isin(_small_groups(fit))
        hidden |= (table["op"] == ":=") & bool(_small_groups(fit))
    return table[~hidden].reset_index(drop=True)


def _small_groups(fit: Fitted) -> list[str]:
    return [
        group for place, group in enumerate(fit.groups) if fit.group_sizes[place] < FEWEST_MEMBERS
    ]


def _covariates(fit: Fitted) -> Iterator[tuple[Term, list[Term], Ints]]:
    """Each but the years, with the columns that it is the product of, and its rows' researchers."""
    careers = fit.model.careers
    for term in fit.model.person_terms:
        parts = [person_term(careers, name) for name in term.sources]
        yield term, parts or [term], np.arange(fit.n_researchers)
    for own in fit.model.works:
        for term in (term for term in own.terms if term.names != own.year_names):
            parts = [paper_term(careers, own.careers, name, own.counted) for name in term.sources]
            counted = [_in_rows(part, own.counted) for part in parts or [term]]
            yield term, counted, own.careers.owners[own.counted]


def _in_rows(term: Term, rows: Flags) -> Term:
    return replace(term, codes=term.codes[rows], values=term.values[rows])


def _cells(term: Term, owners: Ints) -> Ints:
    """A number is a category if it has two values, or few depart from its commonest; -1 is a gap."""
    if term.reference is not None:
        return term.codes + 1
    codes, distinct = pd.factorize(term.values)
    departs = (codes >= 0) & (codes != np.bincount(codes[codes >= 0]).argmax())
    is_category = len(distinct) == 2 or len(np.unique(owners[departs])) < FEWEST_MEMBERS
    return np.where(codes < 0, -1, departs & is_category)


def _has_small_cell(cells: list[Ints], owners: Ints) -> bool:
    table = pd.DataFrame(dict(enumerate(cells)))
    known = (table >= 0).all(axis=1)
    sizes = table.assign(owner=owners)[known].groupby(list(table.columns))["owner"].nunique()
    return bool((sizes < FEWEST_MEMBERS).any())


def anonymous_yardstick(yardstick: Yardstick, fit: Fitted) -> Yardstick:
    """Their effects still bear on others' scores through the centres, so one sum of them is kept."""
    adjustments, dropped = [], [0.0] * (1 + (yardstick.mean_log_n is not None))
    kept = list(range(len(dropped)))
    for each in yardstick.adjustments:
        columns = [_without_small(column, fit) for column in each.columns]
        _check_hides_everyone(each, columns, fit)
        labels = (
            set(map(":".join, product(*map(_labels, columns))))
            if columns != each.columns
            else set(each.centres)
        )
        centres = {label: centre for label, centre in each.centres.items() if label in labels}
        own = replace(each, columns=columns, centres=centres)
        effects = [(centre, label in labels) for label, centre in each.centres.items()]
        if each.gap_centre is not None:
            common = _n_with_gaps(each, fit) >= FEWEST_MEMBERS
            own = own if common else replace(own, takes_gaps=False, gap_centre=None)
            effects.append((each.gap_centre, common))
        adjustments.append(own)
        for centre, stays in effects:
            kept += [len(dropped)] * stays
            dropped.append(0.0 if stays else centre)
    if len(kept) == len(dropped):
        return replace(yardstick, adjustments=adjustments)
    mapping: Floats = np.column_stack([np.eye(len(dropped))[:, kept], dropped])
    grid, anchor = yardstick.grid, yardstick.anchor
    # The QR decomposition of the reversed columns gives a lower triangle again.
    roots = np.asarray(np.linalg.qr((grid.roots @ mapping)[:, :, ::-1], mode="r"))[:, ::-1, ::-1]
    return replace(
        yardstick,
        adjustments=[*adjustments, Adjustment([], {"": 1.0})],
        grid=replace(grid, coefficients=grid.coefficients @ mapping, roots=roots),
        anchor=anchor and replace(anchor, coefficients=(anchor.coefficients @ mapping).tolist()),
    )


def _check_hides_everyone(adjustment: Adjustment, kept: list[Column], fit: Fitted) -> None:
    """Only a category with an effect of its own can be taken out without changing others' scores."""
    if any(column.holds_pools for column in kept):
        return
    careers, rows = fit.model.careers, with_counts(fit.model.careers)
    owners, cells = careers.owners[rows], []
    for whole, column in zip(adjustment.columns, kept, strict=True):
        own = _cells(_in_rows(term_for(whole, careers, rows), rows), owners)
        if whole.levels and column.levels:
            own = np.where(np.isin(whole.levels, column.levels)[own], own, -1)
        cells.append(own)
    if _has_small_cell(cells, owners):
        raise ModelError(
            f"This fit cannot be saved without describing individuals: a value of "
            f"{quote(adjustment.title)} is held by fewer than {FEWEST_MEMBERS} researchers. Merge it "
            "with another, or leave that covariate out."
        )


def _n_with_gaps(adjustment: Adjustment, fit: Fitted) -> int:
    careers, rows = fit.model.careers, with_counts(fit.model.careers)
    term = product_for(adjustment, careers, rows)
    return len(np.unique(careers.owners[np.isnan(term.values) & rows]))


def _without_small(column: Column, fit: Fitted) -> Column:
    found = members(column, fit.model.careers)
    levels = [
        level
        for place, (level, own) in enumerate(found.items())
        if len(own) >= FEWEST_MEMBERS or not place
    ]
    return replace(column, levels=levels) if found else column


def _labels(column: Column) -> list[str]:
    return (
        [column.name]
        if column.levels is None
        else [f"{column.name}[{level}]" for level in column.levels[1:]]
    )
