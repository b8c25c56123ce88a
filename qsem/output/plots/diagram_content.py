"""What a path diagram shows, before anything has a place.

`graph_of` reads one group's rows of the parameter table into nodes and links. If there are too many
to draw, `simplifications` offers smaller graphs that still name every variable.
"""

import math
import textwrap
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qsem.errors import counted
from qsem.model.layouts import n_columns
from qsem.model.units import unit_factor
from qsem.results.analysis import Analysis
from qsem.results.population import half_life
from qsem.results.quantities import Quantities
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    DRIFT,
    INTERCEPT,
    LOADING,
    REGRESSION,
    WITHIN,
    Parameter,
)
from qsem.text import number, printable

# The nodes of one tier share a row.
FACTOR_TIER = "Q and N"
WORKS_TIER = "outcomes of works"

_MOST_ESTIMATES_ON_A_LINK = 4
_MOST_PAPER_BOXES = 3
_MOST_LINKS_FOR_GAPS = 3  # more of them would bury the paths that the user asked for
_FEWEST_GATHERED = 3  # two boxes are hardly larger than one that names both
_MOST_GATHERED_NAMES = 40

# These are in letters.
_LONGEST_NAME = 24
_LONGEST_LINE_OF_NAMES = 36
_LONGEST_CAPTION = 70


@dataclass(frozen=True)
class Node:
    """A variable, or several that share a box.

    An oval is latent and a box is observed. A stack of boxes has a value for each work.
    """

    key: str
    title: str
    shape: Literal["oval", "box", "stack", "bare text"]
    subtitle: str = ""
    moments: tuple[str, ...] = ()  # its mean and its variance, as lines of text
    tier: str = ""
    block: str = ""  # the nodes of one block stay side by side, and keep their order
    is_of_works: bool = False  # whether it varies between a researcher's works


@dataclass(frozen=True)
class Link:
    """A loading, a regression or a covariance, between the keys of two nodes."""

    start: str
    end: str
    op: str
    estimates: tuple[str, ...] = ()  # as lines of text; a box of dummies has one for each
    is_for_gaps: bool = False  # whether it is in the model only because a covariate has gaps

    @property
    def is_abridged(self) -> bool:
        """Return whether it has too many estimates to show them."""
        return len(self.estimates) > _MOST_ESTIMATES_ON_A_LINK

    @property
    def label(self) -> str:
        """Return the text that stands on the arrow."""
        if self.is_abridged:
            return counted(len(self.estimates), "estimate")
        return "\n".join(self.estimates)


@dataclass(frozen=True)
class Graph:
    """The nodes by their keys, the links between them, and the text below them."""

    nodes: dict[str, Node]
    links: list[Link]
    caption: list[str]  # the lines below the papers
    footnote: list[str]  # whole sentences


def graph_of(analysis: Analysis, standardized: bool, group: str | None) -> Graph:
    """Return all that the path diagram of one group shows."""
    group_number = 0 if group is None else analysis.groups.index(group)
    reader = _TableReader(analysis, group_number, standardized)
    graph = reader.graph()

    drift = reader.row(WITHIN, "impact", DRIFT, "variance")
    if drift is not None:
        years, *_ = half_life(analysis.estimates.solution, reader.quantities)
        fading = f"half-life {number(years, decimals=1)} years"
        if math.isnan(years):
            fading = "so no half-life"
        graph.caption.append(f"drift of Q: variance {reader.shown(drift)}, {fading}")
    for works in analysis.model.design.works:
        if works.year_names:
            outcomes = ", ".join(map(reader.title, works.outcomes))
            graph.caption.append(f"{printable(outcomes, _LONGEST_CAPTION)} adjusted for year")

    if standardized:
        graph.footnote.append("Standardized solution.")
    if analysis.dataset.is_simulated:
        graph.footnote.append("Simulated data.")
    if group:
        graph.footnote.append(f"Group {printable(group, 40)}.")
    if analysis.misfit:
        graph.footnote.append("The model fits the data badly.")
    if drift is not None:
        graph.footnote.append("Q is the lasting part, and its drift adds to each paper's impact.")
    if analysis.model.for_counts:
        graph.footnote.append("Impact is the log rate behind each count.")
    if reader.showed_undefined:
        graph.footnote.append('"-" is undefined: at the boundary, a variance is estimated as 0.')
    return _in_wide_form(graph, analysis)


class _TableReader:
    """Turns one group's rows of the parameter table into nodes, links and numbers as text."""

    def __init__(self, analysis: Analysis, group: int, standardized: bool) -> None:
        self.quantities = Quantities(analysis.estimates, group)
        self.showed_undefined = False  # the footnote explains the dash once one has been shown
        self._model = analysis.model
        self._table = analysis.estimates.structure.table
        self._group = group
        self._standardized = standardized
        self._levels = {level: self._table.block(level, group) for level in (WITHIN, BETWEEN)}
        self._nodes: dict[str, Node] = {}

        design = analysis.model.design
        # What one work is called, for each outcome of works.
        self._outcomes = {
            name: works.capacity.works or "paper"
            for works in design.works
            for name in works.outcomes
        }
        # The effects of one term, such as the dummies of a category, share a box.
        shared = [term for term in design.terms if len(term.all_effects) > 1]
        self._shared_terms = {effect.name: term for term in shared for effect in term.all_effects}
        self._effect_names = {
            effect.name: printable(":".join(effect.levels) or effect.label, _LONGEST_NAME)
            for term in shared
            for effect in term.all_effects
        }

    def graph(self) -> Graph:
        """Return the nodes and the links. Year effects are left to the caption."""
        for factor in self._model.design.factors:
            self._add(BETWEEN, factor)
        links = []
        for name in self._outcomes:
            outcome = self._add(WITHIN, name)
            links.append(Link(self._add(BETWEEN, name), outcome, LOADING, ("1",)))
            if self._has_luck(WITHIN, name):
                links.append(Link(self._add_luck(name), outcome, LOADING))

        years = self._model.year_names
        for row in self._table.rows:
            if row.group != self._group or row.rhs in years:
                continue
            if row.op in (LOADING, REGRESSION):
                start = self._add(row.level, _cause(row))
                links.append(self._link(row, start, self._add(row.level, row.subject)))
            elif row.op == COVARIANCE:
                links += self._arcs(row)
        return Graph(self._nodes, _joined(links), [], [])

    def row(self, level: int, lhs: str, op: str, rhs: str = "") -> Parameter | None:
        """Return that row, or nothing if the parameter is fixed at 0."""
        place = self._table.places.get(Parameter(level, lhs, op, rhs, group=self._group).identity)
        if place is None or self._table.rows[place].value == 0:
            return None
        return self._table.rows[place]

    def shown(self, row: Parameter) -> str:
        """Return a row's estimate as text. Only a regression may be in scientific notation."""
        quantity = self.quantities.standardized if self._standardized else self.quantities.estimate
        estimate = quantity(self._table.places[row.identity]).value
        if row.op == COVARIANCE:  # cut to the values that it can take, as in the tables
            highest = 1.0 if self._standardized else math.inf
            estimate = float(np.clip(estimate, 0.0 if row.is_variance else -highest, highest))
        if math.isnan(estimate):
            self.showed_undefined = True
        if row.value is not None and math.isclose(estimate, row.value):
            return f"{row.value:g}"
        return number(estimate, like=None if row.op == REGRESSION else 1)

    def title(self, name: str) -> str:
        """Return a variable's name as the results show it, on one short line."""
        return printable(self._model.labels.get(name, name), _LONGEST_NAME)

    def _link(self, row: Parameter, start: str, end: str, title: str = "") -> Link:
        effects = [self._effect_names.get(name) for name in (row.lhs, row.rhs)]
        words = [", ".join(filter(None, effects)), title, self.shown(row)]
        estimate = " ".join(filter(None, words))
        return Link(start, end, row.op, (estimate,), row.lhs in self._model.incomplete)

    def _arcs(self, row: Parameter) -> list[Link]:
        """Add both variables, and return their arc unless their covariance is fixed at 0."""
        ends = []
        title = "r" if self._standardized else "cov"
        is_residual = False
        for name in (row.lhs, row.rhs):
            if self._has_luck(row.level, name):
                ends.append(self._add_luck(name))
            else:
                ends.append(self._add(row.level, name))
                is_residual |= self._is_explained(row.level, name)
        start, end = ends
        if row.value == 0 or start == end:
            return []
        return [self._link(row, start, end, f"residual {title}" if is_residual else title)]

    def _add(self, level: int, name: str) -> str:
        """Add the node that stands for a variable on that level, and return its key."""
        node = self._outcome(level, name) if name in self._outcomes else self._variable(level, name)
        self._nodes[node.key] = node
        return node.key

    def _add_luck(self, outcome: str) -> str:
        """Add the oval of an outcome's luck, and return its key."""
        row = self.row(WITHIN, outcome, COVARIANCE, outcome)
        variance = "0" if row is None else self.shown(row)
        key = f"luck of {outcome}"
        moments = (f"variance {variance}",)
        self._nodes[key] = Node(key, "luck", "oval", moments=moments, is_of_works=True)
        return key

    def _variable(self, level: int, name: str) -> Node:
        """Return the node of any variable but an outcome of works."""
        is_of_works = level == WITHIN
        shape: Literal["stack", "box"] = "stack" if is_of_works else "box"
        node = Node(_key(level, name), self.title(name), shape, is_of_works=is_of_works)
        if name in self._shared_terms:
            term = self._shared_terms[name]
            subtitle = counted(len(term.all_effects), "effect")
            if term.is_dummies and term.reference:
                subtitle += f"\nagainst {printable(term.reference, _LONGEST_NAME)}"
            key = _key(level, term.all_effects[0].name)
            title = printable(term.title, _LONGEST_NAME)
            return replace(node, key=key, title=title, subtitle=subtitle)

        node = replace(node, moments=self._moments(level, name))
        if name not in self._levels[level].latent:
            rows = self._levels[level].rows
            factor = next((row.lhs for row in rows if row.op == LOADING and row.rhs == name), "")
            subtitle = "yes or no (probit)" if name == self._table.binary else ""
            return replace(node, subtitle=subtitle, block=factor and f"indicators of {factor}")

        node = replace(node, shape="oval")
        for capacity in self._model.design.capacities:
            if name in (capacity.q, capacity.n):
                subtitle = "capacity" if name == capacity.q else "productivity"
                return replace(node, subtitle=subtitle, tier=FACTOR_TIER)
        if name in self._table.unit_factors:
            return replace(node, subtitle="shared in a unit")
        return replace(node, subtitle="of one paper" if is_of_works else "")

    def _outcome(self, level: int, name: str) -> Node:
        """Return the stack of an outcome of works, or the oval of what a researcher's works share."""
        title = self.title(name)
        moments = self._moments(BETWEEN, name)
        if self._has_researchers_part(name):
            if level == BETWEEN:
                return Node(_key(level, name), title, "oval", "researcher's part", moments)
            moments = ()
        if not self._has_luck(WITHIN, name):
            moments += self._moments(WITHIN, name)
        subtitle = f"of each {printable(self._outcomes[name], _LONGEST_NAME)}"
        key = _key(WITHIN, name)
        return Node(key, title, "stack", subtitle, moments, WORKS_TIER, is_of_works=True)

    def _moments(self, level: int, name: str) -> tuple[str, ...]:
        """Return the mean and the variance, which are intercept and residual if there are causes."""
        mean_title = "mean"
        variance_title = "variance"
        if self._is_explained(level, name):
            mean_title = "intercept"
            variance_title = "residual"
        elif unit_factor(name) in self._table.unit_factors:
            variance_title = "within units"

        lines = []
        mean = self.row(level, name, INTERCEPT)
        if mean is not None and not self._standardized:
            lines.append(f"{mean_title} {self.shown(mean)}")
        variance = self.row(level, name, COVARIANCE, name)
        if variance is not None:
            lines.append(f"{variance_title} {self.shown(variance)}")
        return tuple(lines)

    def _causes(self, level: int, name: str) -> set[str]:
        paths = [row for row in self._levels[level].rows if row.op in (LOADING, REGRESSION)]
        return {_cause(row) for row in paths if row.subject == name}

    def _is_explained(self, level: int, name: str) -> bool:
        """Return whether a variable has causes on that level, other than its unit."""
        return not self._causes(level, name).issubset(self._table.unit_factors)

    def _has_luck(self, level: int, name: str) -> bool:
        """Return whether this is an outcome of works that no factor or other outcome explains."""
        if level != WITHIN or name not in self._outcomes:
            return False
        return self._causes(level, name).isdisjoint(self._levels[level].modelled)

    def _has_researchers_part(self, outcome: str) -> bool:
        """Return whether an outcome does more on the researchers' level than pass its causes on."""
        for row in self._levels[BETWEEN].rows:
            if row.op == COVARIANCE and outcome in (row.lhs, row.rhs) and row.value != 0:
                return True
            if row.op in (LOADING, REGRESSION) and _cause(row) == outcome:
                return True
        return False


def _key(level: int, name: str) -> str:
    return f"{name} on level {level}"


def _cause(path: Parameter) -> str:
    """Return the variable at which a loading or a regression starts."""
    return path.lhs if path.op == LOADING else path.rhs


def _joined(links: Iterable[Link]) -> list[Link]:
    """Return one link for all of a kind between two nodes. Those within one node are left out."""
    joined: dict[tuple[str, str, str], Link] = {}
    for link in links:
        if link.op == COVARIANCE and link.end < link.start:
            link = replace(link, start=link.end, end=link.start)
        identity = (link.start, link.end, link.op)
        if identity in joined:
            link = replace(link, estimates=joined[identity].estimates + link.estimates)
        if link.start != link.end:
            joined[identity] = link
    return list(joined.values())


def _in_wide_form(graph: Graph, analysis: Analysis) -> Graph:
    """Return the Q model's familiar picture, with a box and a luck for each paper, if it applies.

    It does if the works have only impact and luck, and only Q and luck act on impact. Of many papers,
    it has the first two and the last.
    """
    impact = graph.nodes[_key(WITHIN, "impact")]
    luck = graph.nodes.get("luck of impact")
    nodes_of_works = [node for node in graph.nodes.values() if node.is_of_works]
    links = [link for link in graph.links if impact.key in (link.start, link.end)]
    if luck is None or len(nodes_of_works) != 2 or len(links) != 2 or impact.moments:
        return graph
    loading = links[1]  # luck's link is the first
    if loading.start != _key(BETWEEN, "Q"):
        return graph

    longest_career = n_columns(analysis.model.design.papers, analysis.dataset)
    nodes = []
    links = [link for link in graph.links if link not in links]
    for paper in range(1, min(longest_career, _MOST_PAPER_BOXES) + 1):
        box = replace(impact, shape="box", subtitle="", block="papers")
        if paper == _MOST_PAPER_BOXES and paper < longest_career:
            nodes.append(replace(box, key="more papers", title=". . .", shape="bare text"))
            paper = longest_career
        nodes.append(replace(box, key=f"paper {paper}", title=f"impact_{paper}"))
        nodes.append(replace(luck, key=f"luck {paper}", moments=(), block="luck"))
        links.append(replace(loading, end=f"paper {paper}"))
        links.append(Link(f"luck {paper}", f"paper {paper}", LOADING))

    nodes += [node for node in graph.nodes.values() if not node.is_of_works]
    variance = luck.moments[0].removeprefix("variance ")
    caption = [f"variance of luck {variance} for every paper", *graph.caption]
    return Graph({node.key: node for node in nodes}, links, caption, graph.footnote)


def simplifications(graph: Graph) -> Iterator[Graph]:
    """Yield the graph itself and then ever simpler ones. Many links for gaps are never drawn."""
    links_for_gaps = [link for link in graph.links if link.is_for_gaps]
    if len(links_for_gaps) <= _MOST_LINKS_FOR_GAPS:
        yield graph

    if links_for_gaps:
        nodes = dict(graph.nodes)
        for link in links_for_gaps:
            for key in (link.start, link.end):
                nodes[key] = replace(nodes[key], moments=())
        links = [link for link in graph.links if not link.is_for_gaps]
        note = "Relations among covariates that only bridge their gaps are not drawn."
        graph = Graph(nodes, links, graph.caption, [*graph.footnote, note])
        yield graph

    boxes = _gathered_boxes(graph)
    if boxes:
        yield _with_boxes(graph, boxes)


def _gathered_boxes(graph: Graph) -> dict[str, Node]:
    """Return one box for those that have the same arrows, under the key of each that it stands for."""
    groups: dict[Hashable, list[Node]] = {}
    for node in graph.nodes.values():
        is_marked = node.subtitle and node.moments  # as a probit is, whose mark must stay
        if node.shape != "oval" and not node.tier and not is_marked:
            groups.setdefault(_neighbours(graph, node.key), []).append(node)

    boxes: dict[str, Node] = {}
    for group in groups.values():
        if len(group) >= _FEWEST_GATHERED:
            names = ", ".join(node.title for node in group[:_MOST_GATHERED_NAMES])
            if len(group) > _MOST_GATHERED_NAMES:
                names += f" and {len(group) - _MOST_GATHERED_NAMES:,} more"
            names = textwrap.fill(names, _LONGEST_LINE_OF_NAMES, break_on_hyphens=False)
            title = counted(len(group), "variable")
            box = replace(group[0], title=title, subtitle=names, moments=())
            boxes |= {node.key: box for node in group}
    return boxes


def _neighbours(graph: Graph, key: str) -> frozenset[tuple[str, str]]:
    """Return a node's neighbours with their roles. Nodes that all covary get the same result."""
    neighbours = set()
    for link in graph.links:
        if link.op == COVARIANCE and key in (link.start, link.end):
            neighbours |= {("covaries", link.start), ("covaries", link.end)}
        elif link.start == key:
            neighbours.add(("effect", link.end))
        elif link.end == key:
            neighbours.add(("cause", link.start))
    return frozenset(neighbours)


def _with_boxes(graph: Graph, boxes: dict[str, Node]) -> Graph:
    """Return the graph with gathered boxes. Each estimate at such a box says whose it is."""
    nodes = graph.nodes | boxes
    links = []
    for link in graph.links:
        titles = [graph.nodes[key].title for key in (link.start, link.end) if key in boxes]
        estimates = tuple(" ".join([*titles, estimate]) for estimate in link.estimates)
        links.append(Link(nodes[link.start].key, nodes[link.end].key, link.op, estimates))
    footnote = [*graph.footnote, "Variables with the same arrows share a box."]
    return Graph(
        {node.key: node for node in nodes.values()}, _joined(links), graph.caption, footnote
    )
