"""Signs that a career holds someone else's papers, or years that are wrong.

What the years show is found here for every source. A source that knows more, as OpenAlex knows each
paper's domain, passes its doubt about a career in the papers' column DOUBT.
"""

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, remarks_in, years_of
from qsem.data.cells import grouped
from qsem.grouping import Owners

DOUBT = "career_doubt"

# In years. Past the first two a career is doubted, and past the others its stray years are dropped.
_DOUBTED_PAUSE = 20
_DOUBTED_CAREER = 65
_LONGEST_PAUSE = 40
_LONGEST_CAREER = 80

_FEWEST_PAPERS = 6  # among fewer, a long pause is no surprise
_SHARE_OF_MAIN_PERIOD = 0.8
_FEWEST_IN_A_SECOND_DOMAIN = 5
_SHARE_OF_A_SECOND_DOMAIN = 0.2


def periods_of(years: Floats, owners: Ints, pause: int = _DOUBTED_PAUSE) -> pd.DataFrame:
    """Cut the careers wherever they pause for longer than `pause` years.

    Return a row for each period, in order, with its owner, its first and last year, its size, and
    the span of the whole career. `years` and `owners` have shape (papers,).
    """
    is_undated = np.isnan(years)
    if is_undated.any():
        years = years[~is_undated]
        owners = owners[~is_undated]
    origin = int(years.min(initial=9999))
    # On this scale of time, the careers follow each other with a long pause between them.
    width = int(years.max(initial=origin)) - origin + pause + 1
    n_owners = owners.max(initial=0) + 1
    kind = np.int32 if n_owners * width < 2**30 else np.int64  # narrow numbers sort faster
    times: np.ndarray = owners.astype(kind)
    times *= width
    np.add(times, years, out=times, dtype=kind, casting="unsafe")
    times -= origin
    if (times[1:] < times[:-1]).any():
        times.sort()

    is_first = np.ones(len(times), dtype=bool)
    is_first[1:] = np.diff(times) > pause
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=len(times))
    period_owners, firsts = np.divmod(times[starts], width)
    lasts = times[starts + sizes - 1] % width
    spans = Owners(np.tile(period_owners, 2), n_owners).spans(np.append(firsts, lasts) + 0.0)
    periods = {
        "owner": period_owners,
        "first": firsts + origin,
        "last": lasts + origin,
        "size": sizes,
        "span": spans[period_owners],
    }
    return pd.DataFrame(periods, copy=False)


def stray_years(years: Floats, owners: Ints, usual_periods: pd.DataFrame) -> Ints:
    """Return the rows whose year a long pause parts from most of their career, as 1769 from 2010.

    A few papers are no evidence of that, unless the career would be longer than anyone's can be.
    """
    period_owners, firsts, lasts = (
        usual_periods[name].to_numpy() for name in ("owner", "first", "last")
    )
    pauses = (firsts[1:] - lasts[:-1])[np.diff(period_owners) == 0]
    if not (pauses > _LONGEST_PAUSE).any():
        return np.empty(0, dtype=np.intp)
    periods = periods_of(years, owners, _LONGEST_PAUSE)
    share = periods["size"] / periods.groupby("owner")["size"].transform("sum")
    is_clear = (share >= _SHARE_OF_MAIN_PERIOD) | (periods["span"] > _LONGEST_CAREER)
    # Of two periods with as many papers the later one is the main one: stray years are mostly early.
    by_size = periods[is_clear].sort_values("size", kind="stable")
    main = by_size.groupby("owner").last().reindex(range(owners.max() + 1))
    is_early = years < main["first"].to_numpy()[owners]
    is_late = years > main["last"].to_numpy()[owners]
    return np.flatnonzero(is_early | is_late)


def doubts_of(careers: Careers, periods: pd.DataFrame | None = None) -> dict[int, str]:
    """Return what is doubtful about each career, by the researcher's position.

    `periods` spares the work of `periods_of`, where that has been done.
    """
    if periods is None:
        periods = periods_of(years_of(careers), careers.owners)
    is_suspect = periods["owner"].duplicated(keep=False) | (periods["span"] > _DOUBTED_CAREER)
    suspects = periods.to_numpy(dtype=int)[is_suspect]

    doubts = {}
    for owner, own_periods in grouped(suspects[:, 0].tolist(), suspects.tolist()).items():
        _, firsts, lasts, sizes, spans = zip(*own_periods, strict=True)
        if len(own_periods) > 1 and sum(sizes) >= _FEWEST_PAPERS:
            doubts[owner] = (
                f"it has no paper between {lasts[0]} and {firsts[1]}, with {sizes[0]:,} before and "
                f"{sum(sizes[1:]):,} after"
            )
        elif spans[0] > _DOUBTED_CAREER:
            doubts[owner] = f"its papers run from {firsts[0]} to {lasts[-1]}"

    for owner, doubt in remarks_in(careers, DOUBT).items():
        doubts[owner] = f"{doubts[owner]}, and {doubt}" if owner in doubts else doubt
    return doubts


def split_careers(links: pd.DataFrame, authorships: pd.DataFrame) -> dict[str, str]:
    """Return a doubt for each researcher whose papers in two domains have no co-author in common.

    `links` has the columns researcher, paper and domain. `authorships` has paper and author, with
    the researchers themselves among the authors.
    """
    placed = links[links["domain"].fillna("") != ""]
    if placed.empty:
        return {}
    sizes = placed.value_counts(["researcher", "domain"]).reset_index()
    largest = sizes.sort_values(["count", "domain"], ascending=False).groupby("researcher").head(2)
    fewest = _SHARE_OF_A_SECOND_DOMAIN * largest["researcher"].map(
        links["researcher"].value_counts()
    )
    largest = largest[largest["count"] >= fewest.clip(_FEWEST_IN_A_SECOND_DOMAIN)]
    largest = largest[largest["researcher"].duplicated(keep=False)]

    teams = placed.merge(largest).merge(authorships[["paper", "author"]])
    is_in_both = teams.groupby(["researcher", "author"])["domain"].nunique() > 1
    n_in_both = is_in_both.groupby("researcher").sum()
    # One author in both domains is the researcher.
    split = largest[~largest["researcher"].isin(n_in_both.index[n_in_both > 1])]
    domains = split.groupby("researcher")["domain"].agg(sorted)
    return {
        str(researcher): f"its papers in {first} and those in {second} have no co-author in common"
        for researcher, (first, second) in domains.items()
    }
