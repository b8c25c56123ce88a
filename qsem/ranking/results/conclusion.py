"""What a ranking can and cannot conclude, in plain sentences, and the names of its people.

Every claim rests on the posterior chances, so none can contradict them. "Clear" has one meaning: a
chance of 97.5% or more, in a list that shows some difference beyond luck.
"""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.cells import places_among
from qsem.data.people.lists import is_name
from qsem.data.people.names import bare_id, plain_name
from qsem.errors import DataError, listing, plural, quote
from qsem.ranking.model.posterior import LOWER, UPPER, JointPosterior
from qsem.results.scores import WEAK
from qsem.text import in_percent, joined

# Among many pairs, some look different by luck. So the clearest needs more than a chance of 97.5%.
# It never needs more than this, since the shrinking of the scores does the rest.
_HIGHEST_CHANCE_NEEDED = 0.999
_N_EXTREMES = 15  # at each end, among whom the clearest pair is sought
_LARGEST_GROUP = 5
FEWEST_FOR_A_POPULATION = 10
_MOST_NAMED = 5


class Conclusion(NamedTuple):
    """The whole conclusion, and the same again as a caution if nobody stands apart."""

    text: str
    caution: str
    sides: Ints  # 1 for each who is clearly above the typical score, -1 below, and otherwise 0


class _People:
    """Those who are ranked. A person is their position in the table."""

    def __init__(self, table: pd.DataFrame, posterior: JointPosterior, noun: str) -> None:
        self.posterior = posterior
        self.noun = noun
        self.in_order: Ints = np.argsort(-table["q"].to_numpy(), kind="stable")
        self._names = display_names(table.reset_index())

    def __len__(self) -> int:
        return len(self.in_order)

    def named(self, people: Sequence[int] | Ints) -> str:
        """Return "A", "A and B", or "A, B, C, D, E and 3 more"."""
        names = [self._names[person] for person in people[:_MOST_NAMED]]
        if len(people) > len(names):
            names.append(f"{len(people) - len(names):,} more")
        if any("," in name or " and " in name for name in names) and len(names) > 1:
            return f"{'; '.join(names[:-1])}; and {names[-1]}"
        return joined(names)


def conclusion_of(
    table: pd.DataFrame, posterior: JointPosterior, noun: str, population: str, are_everyone: bool
) -> Conclusion:
    """Say who stands apart, and who cannot be told apart. `population` says whom Q is against."""
    people = _People(table, posterior, noun)
    reliability = float(posterior.reliability.mean())
    lower, upper = posterior.ranges_from_typical.T
    sides = ((lower > 0).astype(np.intp) - (upper < 0)) * table["percentile"].notna().to_numpy()
    if len(people) == 1:
        return Conclusion(*_conclusion_for_one(people, table, reliability, population), sides)

    higher, other, chance = _clearest_pair(table, posterior)
    pair = f"{people.named([higher])} exceeds {people.named([other])} with a chance of"
    if chance < min(1 - LOWER / comb(len(people), 2), _HIGHEST_CHANCE_NEEDED):
        caution = _nobody_apart(pair, chance, people)
        if are_everyone:  # a shortlist may be alike, and yet all above the typical score
            sides = np.zeros_like(sides)
        return Conclusion(" ".join([caution, *_apart_from_typical(people, sides)]), caution, sides)

    claims = _groups_apart(people) + _apart_from_typical(people, sides)
    if not claims:
        claims = [f"The clearest difference is that {pair} {in_percent(chance)}."]
    sentences = claims + _rivals_of_the_first(people)
    if reliability < WEAK:
        sentences.append(
            f"On average, their papers reveal only {reliability:.0%} of what there is to know about "
            "a score, so read each rank with its range."
        )
    return Conclusion(" ".join(sentences), "", sides)


def _conclusion_for_one(
    people: _People, table: pd.DataFrame, reliability: float, population: str
) -> tuple[str, str]:
    """Return the text and the caution."""
    shares = table[["percentile", "percentile_lower", "percentile_upper"]].iloc[0] / 100
    if shares.isna().any():
        caution = f"Too few people define {population} to place {people.named([0])} in it."
        return caution, caution
    share, lower, upper = map(in_percent, shares)
    text = (
        f"{people.named([0])} has a higher score than {share} of {population}, with a 95% interval "
        f"from {lower} to {upper}."
    )
    if reliability >= WEAK:
        return text, ""
    caution = "These papers say little, so the score is mostly the reference's typical one."
    return f"{caution} {text}", caution


def _clearest_pair(table: pd.DataFrame, posterior: JointPosterior) -> tuple[int, int, float]:
    """Return the two people of whom one exceeds the other most surely, and that chance."""
    highest = np.argsort(-table["ci_lower"].to_numpy(), kind="stable")[:_N_EXTREMES]
    lowest = np.argsort(table["ci_upper"].to_numpy(), kind="stable")[:_N_EXTREMES]
    chances = np.where(highest[:, None] == lowest, 0.0, posterior.chances(highest, lowest))
    row, column = np.unravel_index(chances.argmax(), chances.shape)
    return int(highest[row]), int(lowest[column]), float(chances[row, column])


def _nobody_apart(pair: str, chance: float, people: _People) -> str:
    if chance < UPPER:
        return (
            f"These data cannot tell the {plural(people.noun)} apart: at best, {pair} "
            f"{in_percent(chance)}. Do not decide by the order."
        )
    return (
        f"Nobody can be told apart for certain. {pair} {chance:.1%}, but among "
        f"{comb(len(people), 2):,} pairs, luck can give such a chance. Do not decide by the order."
    )


def _groups_apart(people: _People) -> list[str]:
    """Name the few, if any, who are surely above all others, and those surely below."""
    order = people.in_order
    n_above = _size_of_group(order, lambda first, rest: 1 - people.posterior.chances(first, rest))
    n_below = _size_of_group(order[::-1], people.posterior.chances)
    if n_above > len(people) / 2:  # then the others are the ones who stand apart
        n_above, n_below = 0, len(people) - n_above
    sentences = []
    if n_above:
        verb = "stands" if n_above == 1 else "stand"
        others = people.named(order[1:]) if len(people) == 2 else "all the others"
        sentences.append(f"{people.named(order[:n_above])} {verb} apart, clearly above {others}.")
    if n_below and n_above + n_below < len(people):
        verb = "is" if n_below == 1 else "are"
        sentences.append(f"{people.named(order[-n_below:])} {verb} clearly below all the others.")
    return sentences


def _size_of_group(order: Ints, errors_of: Callable[[Ints, Ints], Floats]) -> int:
    """Return the smallest number of first people whose order against all the rest is sure, or 0.

    `errors_of` gives the chances (first people, others) that a pair is in the other order.
    """
    first = order[: min(_LARGEST_GROUP, len(order) - 1)]
    # In a long list, those who come next nearly always rule a group out, which spares the rest.
    for others in (order[:_N_EXTREMES], order):
        errors = errors_of(first, others)
        sizes = [size for size in range(1, len(first) + 1) if errors[:size, size:].sum() <= LOWER]
        if not sizes:
            return 0
    return sizes[0]


def _apart_from_typical(people: _People, sides: Ints) -> list[str]:
    """Name those who are clearly above the typical score, and those below, the farthest first."""
    sentences = []
    for word, side, order in (("above", 1, people.in_order), ("below", -1, people.in_order[::-1])):
        apart = order[sides[order] == side]
        if len(apart):
            verb = "is" if len(apart) == 1 else "are"
            sentences.append(f"{people.named(apart)} {verb} clearly {word} the typical score.")
    return sentences


def _rivals_of_the_first(people: _People) -> list[str]:
    """Name those whom the first in the order does not clearly exceed."""
    order = people.in_order
    chances = people.posterior.chances(order[:1], order[1:])[0]
    rivals = order[1:][chances < UPPER]
    if len(rivals) == 0:
        return []
    first = people.named(order[:1])
    return [f"{first} has the highest score, but cannot be told apart from {people.named(rivals)}."]


def find_people(
    wanted: Sequence[object], people: pd.DataFrame, aliases: Mapping[Any, list[str]]
) -> Ints:
    """Return their rows in `people`: by id, or else by a name or alias, or by a part of one."""
    places = places_among(pd.Index(wanted, dtype=object), people.index)
    if (places >= 0).all():
        return places

    names = people.get("name", people.index)
    spellings = [
        [str(spelling) for spelling in (id_, name, *aliases.get(id_, ())) if pd.notna(spelling)]
        for id_, name in zip(people.index, names, strict=True)
    ]
    for index in np.flatnonzero(places < 0).tolist():
        search = str(wanted[index])
        fitting = _fitting_people(search, spellings)
        if len(fitting) != 1:
            raise _not_one_person(search, fitting, people, aliases)
        places[index] = fitting[0]
    return places


def _fitting_people(search: str, spellings: list[list[str]]) -> list[int]:
    """Return the places of those who fit the search in the strictest way in which anyone does."""
    words = plain_name(search).split()

    def is_exact(spelling: str) -> bool:
        return bare_id(spelling) == bare_id(search)

    def has_same_words(spelling: str) -> bool:
        return plain_name(spelling).split() == words

    def has_every_word(spelling: str) -> bool:
        return is_name(spelling) and set(words) <= set(plain_name(spelling).split())

    def has_them_as_parts(spelling: str) -> bool:
        # A part of an id is somebody else's: 7 must not find 17.
        return is_name(spelling) and all(word in plain_name(spelling) for word in words)

    for fits in (is_exact, has_same_words, has_every_word, has_them_as_parts):
        fitting = [place for place, own in enumerate(spellings) if any(map(fits, own))]
        if fitting and words:
            return fitting
    return []


def display_names(rows: pd.DataFrame) -> list[str]:
    """Return each row's name if it has one, with its id if several have it. The ids come first."""
    ids = rows.iloc[:, 0].astype(str)
    if "name" not in rows:
        return ids.tolist()
    names = rows["name"].astype(str).where(rows["name"].notna(), ids)
    return names.mask(names.duplicated(keep=False), names + " (" + ids + ")").tolist()


def _not_one_person(
    search: str, fitting: list[int], people: pd.DataFrame, aliases: Mapping[Any, list[str]]
) -> DataError:
    names = display_names(people.filter(["name"]).reset_index(names="id"))
    for place, id_ in enumerate(people.index):
        alias = next(filter(is_name, aliases.get(id_, ())), None)
        if alias and names[place] == str(id_) and not is_name(str(id_)):
            names[place] = f"{alias} ({id_})"
    if fitting:
        return DataError(
            f"Several researchers fit {quote(search)}: {listing((names[one] for one in fitting), 10)}. "
            "Give the whole name, or the id."
        )
    name_of_text = {plain_name(name): name for name in names}
    close = get_close_matches(plain_name(search), name_of_text, n=3, cutoff=0)
    return DataError(
        f"No researcher here is called {quote(search)}. The closest are "
        f"{listing(name_of_text[text] for text in close)}."
    )
