"""The report: its content and the data of its scripts, filled into the templates."""

import base64
import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.data.writer import as_path, check_target, write_file
from qsem.errors import DataError, ModelError, counted, listing, plural, quote
from qsem.notes import NoteKind, notes_of_kind, without_folders
from qsem.output.report.appendix import appendix_of
from qsem.output.report.people import (
    MEMBER_FIELDS,
    PAPER_FIELDS,
    Subjects,
    axis_of,
    careers_of,
    people_of,
)
from qsem.output.report.verdict import notes_with_names, verdict_of
from qsem.ranking.model.adjustments import in_words
from qsem.ranking.papers_to_come import Request
from qsem.ranking.ranker import Ranker
from qsem.ranking.results.conclusion import find_people
from qsem.ranking.results.explanation import merged_nodes
from qsem.ranking.results.table import ModelBasis, Ranking, adjustments_note, rank_people
from qsem.ranking.units import rank_units
from qsem.results.analysis import Analysis
from qsem.threads import one_thread

MOST_BYTES = 20_000_000  # of the scripts' data, unless the rows of the table alone have more

_ENDINGS = (".html", ".htm")
_PACKAGE = "qsem.output.report"
_PAGE_SIZE = 200  # rows shown at first, and added at a time
_MOST_PICTURED = 12
_MOST_UNITS_PICTURED = 60
_SCRIPTS = {
    "report.html": ("shared", "chart", "person", "compare", "table"),
    "alone.html": ("shared", "chart", "alone"),
}
_LARGEST_NUMBER = 2_000  # to which the numbers of a node are scaled, and then rounded
_N_THRESHOLDS = 1_000


def write_report(
    path: str | os.PathLike[str], ranking: Ranking, *, person: object = None, papers: bool = True
) -> Path:
    """Write one HTML file with a ranking alone, such as one against a saved reference.

    For a report that also has a fit's estimates, use `Fit.report`.

    Parameters
    ----------
    path : path
        A file whose name ends in .html.
    ranking : Ranking
        What `rank` or `forecast` returned, with all its rows.
    person, papers
        As for `Fit.report`.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import qsem
    >>> ranking = qsem.fit(qsem.simulate.q_model(40, seed=1)).rank()
    >>> qsem.write_report("ranking.html", ranking).name
    'ranking.html'
    """
    return write_page(path, ranking, None, person, papers)


@one_thread()
def write_page(
    path: object, ranking: Ranking, ranker: Ranker | None, person: object, has_papers: bool
) -> Path:
    """Write the whole report, or one person's page. The `ranker` is that of any fit."""
    if not isinstance(ranking, Ranking):
        kind = type(ranking).__name__
        raise ModelError(f"A report takes what rank() or forecast() returns, whole, not a {kind}.")
    if not isinstance(has_papers, bool):
        raise ModelError(f"papers must be True or False, not {quote(has_papers)}.")
    sources: list[Dataset | Careers] = [ranking.basis.careers]
    dataset = None
    if ranker is not None:
        sources.insert(0, ranker.analysis.dataset)
        if not ranking.basis.context.reference:
            _check_same_data(ranking, ranker.analysis)
            dataset = ranker.analysis.dataset
    input_files = [file for source in sources for file in source.files]
    check_target(as_path(path), input_files, _ENDINGS)  # before the forecast takes time

    subjects = Subjects(ranking, _other_ranking(ranking, ranker), dataset)
    content = _shared_content(subjects)
    content.update(has_papers=has_papers, fit=None, units=None)
    if ranker is not None and person is None:
        content["fit"] = appendix_of(ranker.analysis, list(subjects.sides.values()))
        content["units"] = _units(ranking, ranker)

    if person is not None:
        page = _filled("alone.html", content | _content_of_one(subjects, person, has_papers))
    else:
        notes = _reading_notes(sources) + ([] if ranker is None else ranker.analysis.model.notes)
        if not has_papers:
            notes = ["The notes on reading are left out, since they may quote papers."]
        content["reading_notes"] = notes
        content["notes"] = notes_with_names(subjects, content["verdict"])
        page = _filled("report.html", content | _content_of_all(subjects, has_papers))
    return write_file(page, path, input_files, _ENDINGS)


def _check_same_data(ranking: Ranking, analysis: Analysis) -> None:
    ranked_data = ranking.basis.model.population.description
    if ranked_data != analysis.described_data():
        raise ModelError(
            f"This ranking is of other data ({ranked_data}) than the fit, whose estimates and "
            "methods would not be about it. Use its own fit's report, or qsem.write_report."
        )


def _other_ranking(ranking: Ranking, ranker: Ranker | None) -> Ranking | None:
    """Return a record's forecast or a forecast's record, if the fit or a reference has its model."""
    basis = ranking.basis
    if not basis.observed.papers.counted.is_dated.any():
        return None
    if not isinstance(basis, ModelBasis):
        if ranker is None or not ranker.has_fitted(basis.model):
            return None
        request = Request() if basis.outlook is None else None
        return rank_units(ranker.forecasting(request), basis.top, basis.context.asked_for)
    model = basis.other_model
    if model is None and ranker is not None:
        model = ranker.other_model(basis.fitted_model, basis.context.asked_for)
    if model is None:
        return None
    context = replace(basis.context, other_scores={})
    papers = basis.observed.papers.counted
    # The page shows only the lead's chances of the top. A top that holds everyone takes no work.
    return rank_people(model, papers, papers.n_researchers, context)


def _shared_content(subjects: Subjects) -> dict[str, Any]:
    """Return what both kinds of page say. Nothing in it names a person."""
    basis = subjects.lead.basis
    outlook = subjects.outlook
    years = None  # of the forecast in the chart, whose line has any career curve taken out
    if outlook is not None and not notes_of_kind(outlook.notes, NoteKind.CAREER_CURVE):
        years = [outlook.years[0], outlook.years[-1]]
    n_ranked = len(subjects.order)
    return {
        "sides": list(subjects.sides),
        "lead": "record" if basis.outlook is None else "forecast",
        "outlook": outlook,
        "noun": basis.noun,
        "is_of_units": basis.is_of_units,
        "n_ranked": n_ranked,
        "ranked": counted(n_ranked, basis.noun),
        "top": basis.top,
        "context": basis.context,
        "adjustments": adjustments_note(basis),
        "is_simulated": basis.is_simulated,
        "is_explained": subjects.explanation is not None,
        "has_a_population": basis.has_percentiles,
        "is_of_counts": subjects.sides.get("record", subjects.lead).basis.model.is_of_counts,
        "verdict": verdict_of(subjects),
        "years": years,
        "has_a_caution": any(ranking.caution for ranking in subjects.sides.values()),
        "paper_fields": PAPER_FIELDS,
        "member_fields": MEMBER_FIELDS,
    }


def _content_of_one(subjects: Subjects, person: object, has_papers: bool) -> dict[str, Any]:
    careers = subjects.careers
    try:
        wanted = find_people([person], careers.researchers, careers.aliases)
    except DataError as error:
        unranked = subjects.lead.basis.context.without_count
        if not unranked:
            raise
        raise DataError(
            f"{error} No count is known for {listing(unranked)}, who have no page."
        ) from None
    alone = replace(subjects, only=wanted)
    (career,) = careers_of(alone, has_papers)
    fields = people_of(alone).iloc[0].to_dict()
    content = {"person": fields, "career": career}
    return content | {"data": _as_json(content)}


def _content_of_all(subjects: Subjects, has_papers: bool) -> dict[str, Any]:
    people = people_of(subjects)
    data = _as_json(
        {
            "paperFields": PAPER_FIELDS,
            "memberFields": MEMBER_FIELDS,
            "pageSize": _PAGE_SIZE,
            "pairs": _pairs_data(subjects) if len(people) > 1 else None,
        }
    )
    fields = [_as_json([name, texts.tolist()]) for name, texts in people.items()]
    n_bytes = sum(len(text.encode()) for text in (data, *fields))
    careers = []  # of as many people as there is room for
    for career in careers_of(subjects, has_papers):
        text = _as_json(career)
        n_bytes += len(text.encode()) + 1
        if n_bytes > MOST_BYTES:
            break
        careers.append(text)

    n_pictured = len(people) if len(people) <= _MOST_PICTURED else 10
    return {
        "ranking": subjects.lead,
        "rankings": subjects.sides,
        "people": people.head(_PAGE_SIZE).to_dict("records"),
        "n_pictured": n_pictured,
        "picture_axis": axis_of(subjects, n_pictured),
        "axis": axis_of(subjects, len(people)),
        "data": data,
        "fields": fields,
        "careers": careers,
    }


def _units(lead: Ranking, ranker: Ranker) -> dict[str, Any] | None:
    """Return the picture of the fit's units, beside a ranking of its people."""
    column = ranker.analysis.model.design.unit
    context = lead.basis.context
    if column is None or lead.basis.is_of_units or context.reference:
        return None
    adjust = [name for name in context.asked_for if name != column]
    units = Subjects(rank_units(ranker, None, adjust))
    return {
        "column": in_words([column])[0],
        "noun": units.lead.basis.noun,
        "conclusion": units.lead.conclusion,
        "n_ranked": len(units.order),
        "people": people_of(units).head(_MOST_UNITS_PICTURED).to_dict("records"),
        "axis": axis_of(units, _MOST_UNITS_PICTURED),
    }


def _reading_notes(sources: list[Dataset | Careers]) -> list[str]:
    """Return each note once. Those who are ranked often come from the fit, with all its notes."""
    notes = []
    for source in sources:
        notes += without_folders(source.notes, source.files)
    return list(dict.fromkeys(notes))


def _pairs_data(subjects: Subjects) -> dict[str, Any]:
    """Return what the chance of any pair is worked out from, as ranking/results/explanation.py says."""
    sides = {side: _nodes(ranking, subjects) for side, ranking in subjects.sides.items()}
    return {"sides": sides, "teams": _teams(subjects)}


def _nodes(ranking: Ranking, subjects: Subjects) -> dict[str, Any]:
    """With quantiles of the t distribution at hand, the script needs no special function."""
    from scipy.special import stdtrit

    posterior = ranking.basis.posterior
    nodes = []
    for weight, people in merged_nodes(posterior):
        people[:, 0] -= people[:, 0].mean()
        scaled = people[subjects.order] * _LARGEST_NUMBER / max(np.abs(people).max(), 1e-300)
        nodes.append({"weight": weight, "people": scaled.round().astype(int, order="C")})
    levels = (np.arange(_N_THRESHOLDS) + 0.5) / _N_THRESHOLDS
    thresholds = stdtrit(posterior.grid.freedom, levels).round(3).tolist()
    return {"nodes": nodes, "thresholds": thresholds, "showsDifferences": not ranking.caution}


def _teams(subjects: Subjects) -> list[list[list[int]]] | None:
    """Return for each person their teams, and in thousandths how much of them is in each."""
    sharing = subjects.lead.basis.posterior.sharing
    if sharing is None:
        return None
    lengths = np.sqrt(np.maximum(sharing.shared_variances, 1e-300))
    rows = sharing.loadings.multiply(1 / lengths[:, None]).tocsr()[subjects.order]
    teams = rows.indices.tolist()
    parts = np.round(1_000 * rows.data).astype(int).tolist()
    spans = map(slice, rows.indptr[:-1].tolist(), rows.indptr[1:].tolist())
    return [[teams[span], parts[span]] for span in spans]


def _as_json(content: object) -> str:
    """Return JSON that cannot end the element in which it stands."""
    encoded = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return encoded.replace(b"<", b"\\u003c").decode()


def _filled(template: str, content: dict[str, Any]) -> Iterator[str]:
    """Return the parts of the page, with its scripts and its style inside it."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    folder = resources.files(_PACKAGE)
    script = "\n".join(
        (folder / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS[template]
    )
    # The page's security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["plural"] = plural
    templates.globals["named"] = lambda names, values: dict(zip(names, values, strict=True))
    return templates.get_template(template).generate(
        content,
        script=script,
        script_hash=script_hash,
        style=(folder / "templates" / "page.css").read_text("utf-8"),
        version=version("qsem"),
        today=date.today().isoformat(),
    )
