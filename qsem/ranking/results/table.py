"""A ranking: its table, the same in words, and how far further adjustments would move it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, citations_and_h_index
from qsem.data.papers.cuts import ALLOWED_CUT, cut_lists_notes
from qsem.errors import ModelError, counted, listing, plural
from qsem.notes import Note, NoteKind
from qsem.ranking.forecast import ForecastModel
from qsem.ranking.model.adjustments import BASELINE, in_words
from qsem.ranking.model.observations import Observed
from qsem.ranking.model.papers import CountedPapers
from qsem.ranking.model.posterior import LOWER, UPPER, JointPosterior
from qsem.ranking.model.scoring import RankingModel
from qsem.ranking.papers_to_come import Outlook
from qsem.ranking.results.conclusion import (
    FEWEST_FOR_A_POPULATION,
    Conclusion,
    conclusion_of,
    display_names,
    find_people,
)
from qsem.results.paper_table import PaperTable
from qsem.text import Grid, Text, document, joined, percent, printable
from qsem.threads import one_thread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_RANKED = 100_000
_RECORD_NOTE = Note(
    "This is the record so far. For the years ahead: forecast(), qsem forecast.", NoteKind.METHOD
)
_DEPENDENCE_NOTE = Note(
    "A score that depends on a column would move by more than its standard error if that were "
    "adjusted for as well.",
    NoteKind.METHOD,
)
_MOST_PRINTED = 50

_SENSITIVITY_COLUMNS = ["mean_move", "largest_move", "top", "top_kept", "is_large"]

_LARGE_MEAN_MOVE = 0.1  # as a share of those who are ranked
_LARGE_CHANGE_OF_Q = 0.5  # as a share of its standard error; below that, near ties merely swap


@dataclass(frozen=True, eq=False)
class Context:
    """Whom the researchers are measured against, and what else their ranking must say."""

    population: str  # in words
    are_everyone: bool  # whether those who are ranked are all that were fitted
    remarks: tuple[str, ...]
    without_count: tuple[str, ...] = ()  # the names of those who are not ranked for that reason
    lacking: tuple[str, ...] = ()  # the reference's columns that these papers do not have
    reference: str = ""  # for newcomers, its name and what it was fitted to
    asked_for: tuple[str, ...] = ()  # the value of adjust=
    # By further adjustment, the scores that it would give, less the typical Q.
    other_scores: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Basis:
    """What a ranking was computed from."""

    noun: str  # what is ranked, such as "researcher" or "department"
    careers: Careers  # of those who are ranked
    model: RankingModel  # with any effects that newcomers need
    observed: Observed  # the papers of the researchers, even if units are ranked
    posterior: JointPosterior
    outlook: Outlook | None
    top: int
    adjusted_for: tuple[str, ...]
    left_out: Mapping[str, str]  # why each column is not adjusted for
    context: Context
    population_size: int  # how many define what is typical
    is_simulated: bool

    @property
    def is_of_units(self) -> bool:
        """Whether units are ranked, and not people."""
        return isinstance(self, UnitBasis)

    @property
    def has_percentiles(self) -> bool:
        """Whether enough people define the population to place anyone in it."""
        return self.population_size >= FEWEST_FOR_A_POPULATION

    @property
    def subject(self) -> str:
        """What the researchers are ranked by."""
        return "Q" if self.outlook is None else f"forecast Q in {self.outlook.period}"

    def names_of(self, searches: Sequence[object]) -> list[str]:
        """Return the whole names of those whom these ids or parts of names find."""
        researchers = self.careers.researchers
        names = display_names(researchers.filter(["name"]).reset_index())
        return [names[place] for place in find_people(searches, researchers, self.careers.aliases)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelBasis(Basis):
    """What a ranking of people was computed from."""

    fitted_model: RankingModel
    # A saved reference gives its ranking the forecast's model, and its forecast the ranking's.
    other_model: RankingModel | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitBasis(Basis):
    """What a ranking of units was computed from."""

    shares: "csr_array"  # (researchers, ranked units) how far each belongs to each


class Ranking(pd.DataFrame):
    """A DataFrame by researcher, as `rank` and `forecast` return it.

    Its columns are Q with its interval (q, se, ci_lower, ci_upper, times_typical), the place in the
    population (percentile, percentile_lower, percentile_upper), the rank among those who are ranked
    (rank, rank_lower, rank_upper, p_top), and the record (n_papers, citations, h_index). A forecast
    adds the papers to come (expected_papers, impact_lower, impact_upper, p_hit). If the data allow
    further adjustments, depends_on names those that would move a score by more than its se. Anything
    derived from a ranking is a plain DataFrame.

    Examples
    --------
    >>> import qsem
    >>> ranking = qsem.fit(qsem.simulate.q_model(40, seed=1)).rank()
    >>> ranking.shape
    (40, 15)
    """

    _metadata = ["basis", "_as_made", "_conclusion"]  # noqa: RUF012
    basis: Basis
    _as_made: pd.DataFrame  # which stays as it is, whatever is done to the table later
    _conclusion: Conclusion

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def top(self) -> int:
        """The k of p_top, which is the chance of being among the first k."""
        return self.basis.top

    @property
    def years(self) -> range | None:
        """The years that a forecast is for. A ranking of the record so far has none."""
        return None if self.basis.outlook is None else self.basis.outlook.years

    @property
    def reliability(self) -> float:
        """The mean share of what was unknown about these researchers' Q that their papers reveal."""
        return float(self.basis.posterior.reliability.mean())

    @property
    def conclusion(self) -> str:
        """A few plain sentences on who stands apart, and who cannot be told apart."""
        return self._conclusion.text

    @property
    def caution(self) -> str:
        """A warning if nobody stands apart, and otherwise empty. The conclusion starts with it."""
        return self._conclusion.caution

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the columns that each paper's citations are adjusted for."""
        return list(self.basis.adjusted_for)

    @property
    def sensitivity(self) -> pd.DataFrame:
        """A row for each further adjustment that the data allow, with how far the ranks would move.

        `mean_move` and `largest_move` are in places. `top_kept` of the first `top` would stay there.
        Where a change `is_large`, the first lines of the summary say so.
        """
        q = self._as_made["q"].to_numpy() - self.basis.posterior.typical
        se = self._as_made["se"].to_numpy()
        return sensitivity_table(q, se, self.top, self.basis.context.other_scores)

    @property
    def notes(self) -> list[str]:
        """What the ranking is adjusted for, whom it is measured against, and whom it cannot judge."""
        basis = self.basis
        context = basis.context
        notes = [adjustments_note(basis), *warnings_of(self.sensitivity, context.asked_for)]
        if basis.outlook is not None:
            notes = [*basis.outlook.notes, *notes]
        elif "year" in basis.careers.papers and not basis.is_of_units:
            notes.append(_RECORD_NOTE)
        notes += context.remarks
        if not context.are_everyone and len(self._as_made) > 1:
            notes.append(
                Note(
                    f"Ranks and chances are among these {len(self._as_made):,} candidates. Q and the "
                    f"percentiles are measured against {context.population}.",
                    NoteKind.METHOD,
                )
            )
        if not basis.has_percentiles:
            notes.append(
                Note(
                    f"There are no percentiles, since fewer than {FEWEST_FOR_A_POPULATION} "
                    f"{plural(basis.noun)} define the population.",
                    NoteKind.METHOD,
                )
            )
        if _has_dependences(self._as_made):
            notes.append(_DEPENDENCE_NOTE)
        if basis.posterior.sharing is not None and not basis.is_of_units:
            notes.append(
                Note(
                    "Intervals and chances allow for the papers that co-authors share.",
                    NoteKind.METHOD,
                )
            )

        if context.without_count:
            unknown = listing(context.without_count, 1000)
            statement = f"Not ranked, since no citation count is known: {unknown}."
            notes.append(Note(statement, NoteKind.METHOD))
        if basis.careers.absent:
            absent = listing(basis.careers.absent, 1000)
            notes.append(f"Not ranked, since no papers were found: {absent}.")
        return cut_lists_notes(basis.careers, ALLOWED_CUT) + notes

    def chance(self, first: object, second: object) -> float:
        """Return the chance that one researcher's Q exceeds another's.

        Parameters
        ----------
        first, second
            Two of those who are ranked, each by id or by name.

        Returns
        -------
        float
            The chance that the Q of `first` is the higher one.

        Examples
        --------
        >>> import qsem
        >>> ranking = qsem.fit(qsem.simulate.q_model(40, seed=1)).rank()
        >>> best, *_, worst = ranking.in_order().index
        >>> ranking.chance(best, worst) > 0.99
        True
        """
        careers = self.basis.careers
        places = find_people([first, second], careers.researchers, careers.aliases)
        return float(self.basis.posterior.chances(places[:1], places[1:])[0, 0])

    def in_order(self) -> pd.DataFrame:
        """Return the rows from the first rank to the last.

        Returns
        -------
        DataFrame
            The rows as they were made, whatever has been done to the ranking since.

        Examples
        --------
        >>> import qsem
        >>> ranking = qsem.fit(qsem.simulate.q_model(40, seed=1)).rank()
        >>> ranking.in_order()["rank"].head(3).tolist()
        [1, 2, 3]
        """
        return self._as_made.sort_values("rank", kind="stable")

    def table(self) -> PaperTable:
        """Return the ranking as a table for a paper.

        Returns
        -------
        PaperTable
            It prints as text, and saves as CSV, Excel, LaTeX or Markdown.

        Examples
        --------
        >>> import qsem
        >>> qsem.fit(qsem.simulate.q_model(40, seed=1)).rank().table().title
        'Ranking by Q'
        """
        values = self.in_order().reset_index()
        source = f"{counted(len(values), self.basis.noun)}."
        if self.basis.is_simulated:
            source = f"Simulated data: {source}"
        return PaperTable(
            f"Ranking by {self.basis.subject}",
            values,
            _cells(values, self.top, len(values)),
            source,
            (self.conclusion, *self.notes),
            notation=False,
            inputs=self.basis.careers.files,
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the ranking, in order of rank.

        Parameters
        ----------
        path : path
            A file whose name ends in .csv, .tsv, .xlsx, .parquet, .tex, .md or .txt.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import qsem
        >>> qsem.fit(qsem.simulate.q_model(40, seed=1)).rank().save("ranking.xlsx").name
        'ranking.xlsx'
        """
        return self.table().save(path)

    def summary(self) -> Text:
        """Return the conclusion, the notes and the first 50 rows as text.

        Returns
        -------
        str
            What printing the ranking shows.

        Examples
        --------
        >>> import qsem
        >>> ranking = qsem.fit(qsem.simulate.q_model(40, seed=1)).rank()
        >>> "Ranking of 40 researchers by Q, with 95% intervals" in ranking.summary()
        True
        """
        n_ranked = len(self._as_made)
        title = f"Ranking of {counted(n_ranked, self.basis.noun)} by {self.basis.subject}"
        title += ", with 95% intervals"
        if self.basis.is_simulated:
            title += " (simulated data)"
        cells = _cells(self.in_order().head(_MOST_PRINTED).reset_index(), self.top, n_ranked)
        cells.iloc[:, 0] = [printable(name, 22) for name in cells.iloc[:, 0]]

        opening = [printable(text, 2_000) for text in (self.conclusion, *self.notes)]
        grid = Grid([list(cells.columns), *cells.to_numpy().tolist()])
        n_more = n_ranked - len(cells)
        ending = f"... and {n_more:,} more: see the table's rows, or use --out." if n_more else ""
        return document([opening, [title], [grid, ending]])


def checked_top(top: object, n_ranked: int) -> int:
    """Return the k of p_top: by default a quarter of those who are ranked, and at most 10."""
    if n_ranked > MOST_RANKED:
        raise ModelError(
            f"A ranking takes up to {MOST_RANKED:,} researchers, not {n_ranked:,}. Name candidates, "
            "or use scores()."
        )
    if top is None:
        return max(1, min(10, n_ranked // 4))
    if isinstance(top, bool) or not isinstance(top, Integral) or not 1 <= int(top) <= n_ranked:
        raise ModelError(
            f"top must be a whole number from 1 to the {n_ranked:,} who are ranked, not {top!r}."
        )
    return int(top)


@one_thread()
def rank_people(
    fitted: RankingModel, papers: CountedPapers, top: int | None, context: Context
) -> Ranking:
    """Score all researchers of these papers with a model, and rank them among themselves."""
    top = checked_top(top, papers.n_researchers)
    model = fitted.with_effects_of(papers) if context.reference else fitted
    observed = model.observed(papers)
    posterior = model.posterior(observed)
    basis = ModelBasis(
        noun="researcher",
        fitted_model=fitted,
        model=model,
        observed=observed,
        careers=papers.careers,
        posterior=posterior,
        outlook=model.outlook(papers, posterior) if isinstance(model, ForecastModel) else None,
        top=top,
        adjusted_for=tuple(name for name in model.adjusted_for if name not in context.lacking),
        left_out=model.left_out_for(papers) if context.reference else model.adjustments.left_out,
        context=context,
        population_size=model.population.n_researchers,
        is_simulated=model.population.is_simulated or papers.careers.is_simulated,
    )
    return ranking_of(basis)


def ranking_of(basis: Basis) -> Ranking:
    """Work out the ranking's table."""
    posterior = basis.posterior
    researchers = basis.careers.researchers
    rank = pd.Series(-posterior.mean).rank(method="min").to_numpy(dtype=int)
    lowest, highest, in_top = posterior.ranks(basis.top)
    percentiles = posterior.percentiles() if basis.has_percentiles else [np.nan] * 3
    percentile, lowest_percentile, highest_percentile = percentiles
    citations, h_index = citations_and_h_index(basis.careers)
    table = researchers.filter(["name"]).assign(
        q=posterior.mean,
        se=posterior.deviation,
        ci_lower=posterior.quantile(LOWER),
        ci_upper=posterior.quantile(UPPER),
        times_typical=np.exp(posterior.mean - posterior.typical),
        percentile=percentile,
        percentile_lower=lowest_percentile,
        percentile_upper=highest_percentile,
        rank=rank,
        rank_lower=np.minimum(lowest, rank),
        rank_upper=np.maximum(highest, rank),
        p_top=in_top,
        **researchers.filter(["n_researchers", "n_papers"] if basis.is_of_units else ["n_papers"]),
        citations=citations,
        h_index=h_index,
    )
    if basis.outlook is not None:
        table = table.assign(**basis.outlook.columns)
    if basis.context.other_scores:
        departures = posterior.mean - posterior.typical
        table["depends_on"] = dependences(
            departures, posterior.deviation, basis.context.other_scores
        )
    ranking = Ranking(table.copy())
    ranking.basis = basis
    ranking._as_made = table
    ranking._conclusion = conclusion_of(
        table, posterior, basis.noun, basis.context.population, basis.context.are_everyone
    )
    return ranking


def whole(count: float) -> str:
    """Return a count as text, with a dash if it is unknown."""
    return "-" if np.isnan(count) else f"{count:,.0f}"


def adjustments_note(basis: Basis) -> str:
    """Say what each paper's citations are adjusted for, and what they could not be."""
    note = "Only the citations of each paper count."
    if basis.adjusted_for:
        note += f" Citations are adjusted for {joined(in_words(basis.adjusted_for))}."
    if BASELINE in basis.adjusted_for:
        note += " A paper's baseline is what is usual in the world for its field and year."
    if basis.left_out:
        reasons = [f"{in_words([name])[0]}, {reason}" for name, reason in basis.left_out.items()]
        note += f" They are not adjusted for {'; nor for '.join(reasons)}."
    if not (basis.adjusted_for or basis.left_out or basis.context.lacking):
        note += " They are not adjusted for year or field."
    return Note(note, NoteKind.METHOD)


def _has_dependences(values: pd.DataFrame) -> bool:
    return "depends_on" in values and bool((values["depends_on"] != "").any())


def _cells(values: pd.DataFrame, top: int, n_ranked: int) -> pd.DataFrame:
    """Return the rows as they are printed. Someone who is ranked alone has no rank to show."""
    rows = values.to_dict("records")
    percentile = "{percentile:.0f} [{percentile_lower:.0f}, {percentile_upper:.0f}]"
    cells = pd.DataFrame(
        {
            values.columns[0].capitalize(): display_names(values),
            "Rank": ["{rank} [{rank_lower}, {rank_upper}]".format_map(row) for row in rows],
            "Q": ["{q:z.2f} [{ci_lower:z.2f}, {ci_upper:z.2f}]".format_map(row) for row in rows],
            "Percentile": [percentile.format_map(row) for row in rows],
            f"Top {top}": list(map(percent, values["p_top"])),
            "Papers": list(map(whole, values["n_papers"])),
            "Cites": list(map(whole, values["citations"])),
            "h": list(map(whole, values["h_index"])),
        }
    )
    if "p_hit" in values:  # the papers to come take the place of the record
        cells = cells.drop(columns=["Papers", "Cites", "h"])
        cells["To come"] = [f"{count:,.1f}" for count in values["expected_papers"]]
        cells["Hit"] = list(map(percent, values["p_hit"]))
    if values.columns[0] == "unit":
        cells = cells.drop(columns=["Cites", "h"])
        cells.insert(len(cells.columns) - 1, "People", list(map(whole, values["n_researchers"])))
    if values["percentile"].isna().all():
        cells = cells.drop(columns="Percentile")
    if _has_dependences(values):
        cells["Depends on"] = list(map(printable, values["depends_on"]))
    return cells.drop(columns=["Rank", f"Top {top}"]) if n_ranked == 1 else cells


def sensitivity_table(
    q: Floats, se: Floats, top: int, others: Mapping[str, Floats]
) -> pd.DataFrame:
    """Compare the order by `q` with that by each of the `others`, which go by their adjustment."""
    n_top = max(top, ceil(len(q) / 10))
    ranks = _ranks(q)
    rows = {}
    for name, other_q in others.items():
        other_ranks = _ranks(other_q)
        moves = np.abs(other_ranks - ranks)
        n_kept = min(int(np.count_nonzero((ranks <= n_top) & (other_ranks <= n_top))), n_top)
        changes_order = moves.mean() >= max(_LARGE_MEAN_MOVE * len(q), 1) or n_kept <= n_top / 2
        changes_q = np.std(other_q - q) > _LARGE_CHANGE_OF_Q * np.median(se)
        is_large = bool(changes_order and changes_q)
        if len(q) == 1:
            is_large = bool(abs(other_q[0] - q[0]) > se[0])
        rows[name] = [moves.mean(), int(moves.max()), n_top, n_kept, is_large]
    return pd.DataFrame.from_dict(rows, orient="index", columns=_SENSITIVITY_COLUMNS).rename_axis(
        "adjustment"
    )


def dependences(q: Floats, se: Floats, others: Mapping[str, Floats]) -> list[str]:
    """Return for each person the adjustments that would move their score by more than its error."""
    is_moved = np.abs(np.column_stack(list(others.values())) - q[:, None]) > se[:, None]
    names = np.array(list(others))
    return [", ".join(names[row]) for row in is_moved]


def warnings_of(sensitivity: pd.DataFrame, asked_for: Sequence[str]) -> list[str]:
    """Say which adjustments would change the order much, and how to make them."""
    sentences: list[str] = []
    for name, row in sensitivity[sensitivity["is_large"].astype(bool)].iterrows():
        names = [*asked_for, str(name)]
        (words,) = in_words([str(name)])
        flags = " ".join(f"--adjust {_for_a_shell(column)}" for column in names)
        advice = f"If it should not count, give adjust={names!r} ({flags})."
        if row["largest_move"] == 0:  # then one person is ranked alone
            sentences.append(
                Note(f"The score depends on {words}, which is not adjusted for.", advice=advice)
            )
            continue
        change = f"people would move {row['mean_move']:.1f} places on average"
        if row["top"] > 1:
            change += f", and {row['top_kept']} of the first {row['top']} would stay there"
        sentences.append(
            Note(
                f"The order depends on {words}, which is not adjusted for. With it, {change}.",
                advice=advice,
            )
        )
    return sentences


def _ranks(q: Floats) -> Floats:
    return pd.Series(-q).rank(method="min").to_numpy()


def _for_a_shell(name: str) -> str:
    return name if name.isidentifier() else f'"{name}"'
