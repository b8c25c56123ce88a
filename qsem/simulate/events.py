"""Made-up events such as grants, for simulated careers and as placebos for real ones."""

from typing import Literal, get_args

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.errors import ModelError, check_choice
from qsem.grouping import Owners
from qsem.simulate.arguments import check_number

Selection = Literal["lottery", "merit"]

_USUAL_SHARE = 0.3
_YEARS_JUDGED = 5


def check_event(event: object, effect: object, share: object) -> None:
    """Refuse arguments of `q_model` that describe no event."""
    if event is not None:
        check_choice("event", event, get_args(Selection))
    elif effect is not None or share is not None:
        raise ModelError("event_effect and event_share need an event. Give event (--event) too.")
    if effect is not None:
        check_number("event_effect", effect, -10, 10)
    if share is not None:
        check_number("event_share", share, 0, 1)


def draw_event_years(
    owners: Ints,
    years: Ints,
    impact: Floats,
    selection: Selection,
    random: np.random.Generator,
    share: float | None = None,
) -> Floats:
    """Return the year of each researcher's event, or NaN. The arrays have a value for each paper.

    Everyone applies in a random year, from the fifth of their career to the last but one, if they have
    a paper in the five years up to then. On merit, the highest means of those papers win.
    """
    n_researchers = int(owners.max()) + 1
    by_owner = Owners(owners, n_researchers)
    earliest = by_owner.lowest(years.astype(float)) + _YEARS_JUDGED - 1
    last_years = -by_owner.lowest(-years.astype(float))
    applied = np.floor(earliest + random.random(n_researchers) * (last_years - earliest))

    years_before = applied[owners] - years
    is_judged = (years_before >= 0) & (years_before < _YEARS_JUDGED)
    n_judged = by_owner.sums(1.0 * is_judged)
    applicants = np.flatnonzero((n_judged > 0) & (last_years > earliest))
    scores = by_owner.sums(impact * is_judged)[applicants] / n_judged[applicants]
    if selection == "lottery":
        scores = random.random(len(applicants))

    n_chosen = round((_USUAL_SHARE if share is None else share) * len(applicants))
    chosen = applicants[np.argsort(-scores, kind="stable")[:n_chosen]]
    event_years = np.full(n_researchers, np.nan)
    event_years[chosen] = applied[chosen]
    return event_years
