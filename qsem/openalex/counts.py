"""Count citations in fixed windows, and find the baselines to compare them with.

A window holds the citations from works of the paper's own year and the next few, or earlier. OpenAlex
gives a work's total, and its citations by year from some first year on. So a window that ends in the
year before that one, or later, is a subtraction. An older one needs the citing works.

A baseline is the mean impact of the world's papers of one field and year.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, compress
from statistics import fmean

import pandas as pd

from qsem.data.cells import grouped
from qsem.data.papers.kinds import is_no_paper
from qsem.errors import FetchError, counted
from qsem.openalex.client import GROUPS_ON_A_PAGE, PAGE_SIZE, Client, Query, filter_batches
from qsem.openalex.replies import CitedWork, CitingWork, Work

# With these, a list of citing works holds what `cited_by_count` counts.
_ALL_CITING = {"corpus": "all", "include_pulled": "true"}

# OpenAlex's types that qsem takes for papers.
TYPES_OF_PAPERS = (
    "article",
    "book",
    "book-chapter",
    "conference-paper",
    "data-paper",
    "dissertation",
    "letter",
    "preprint",
    "reference-entry",
    "report",
    "review",
    "software-paper",
    "standard",
)
SAMPLE_SIZE = 200

# Up to this share of the papers may lie beyond the 200 commonest counts. They are the most cited, and
# have a power-law tail, in which ln(citations) exceeds its lower end by about so much.
_MOST_IN_THE_TAIL = 0.02
_MEAN_EXCESS = 0.6
_LATEST_START_OF_THE_TAIL = 10_000  # citations


# Windows


def _last_year(work: CitedWork, window: int) -> int:
    """Return the last year of a dated work's window."""
    assert work.publication_year is not None
    return work.publication_year + window - 1


def has_closed(work: CitedWork, window: int, this_year: int) -> bool:
    return work.publication_year is not None and _last_year(work, window) < this_year


def first_listed_year(works: Iterable[CitedWork], this_year: int) -> int:
    """Return the earliest year that any work lists citations for. All later years are listed too."""
    return min((count.year for work in works for count in work.counts_by_year), default=this_year)


def window_counts(
    client: Client, works: Iterable[CitedWork], window: int, first_year: int
) -> dict[str, int]:
    """Return the counts of these works, whose windows have closed, by their ids."""
    counts = {}
    old = []
    for work in {work.id: work for work in works}.values():
        last_year = _last_year(work, window)
        later = sum(count.cited_by_count for count in work.counts_by_year if count.year > last_year)
        counts[work.id] = max(work.cited_by_count - later, 0)
        if last_year < first_year - 1 and counts[work.id] > 0:
            old.append(work)  # its count so far holds the years up to the first listed one too

    # A much cited work is cheapest alone, by year. Others share a list of their citing works.
    old.sort(key=lambda work: work.id)
    alone = [work for work in old if counts[work.id] > PAGE_SIZE]
    others = [work for work in old if counts[work.id] <= PAGE_SIZE]
    return (
        counts
        | count_by_year(client, alone, window)
        | count_in_lists(client, others, window, counts)
    )


def count_by_year(client: Client, works: Sequence[CitedWork], window: int) -> dict[str, int]:
    """Count each work's window from the years of the works that cite it, which fit on a page."""
    grouping = {"group_by": "publication_year"} | _ALL_CITING
    queries = [
        Query("/works", {"filter": f"cites:{work.id},type:!dataset"} | grouping) for work in works
    ]
    purpose = f"Counting the windows of {counted(len(works), 'much cited old paper')}"
    return {
        work.id: sum(
            count for year, count in page.n_works.items() if year <= _last_year(work, window)
        )
        for work, page in zip(works, client.each(purpose, client.groups, queries), strict=True)
    }


def count_in_lists(
    client: Client, works: Sequence[CitedWork], window: int, most_citations: dict[str, int]
) -> dict[str, int]:
    """Count the windows of a batch of one year from the references of the works that cite any of it."""
    last_years = [_last_year(work, window) for work in works]
    batches = []
    queries = []
    for last_year, ids in grouped(last_years, [work.id for work in works]).items():
        for batch in filter_batches(ids):
            conditions = f"cites:{'|'.join(batch)},publication_year:<{last_year + 1},type:!dataset"
            n_pages = sum(most_citations[id_] for id_ in batch) // PAGE_SIZE + 1
            batches.append(batch)
            queries.append(Query("/works", {"filter": conditions} | _ALL_CITING, n_pages))

    purpose = f"Counting the windows of {counted(len(works), 'old paper')}"
    tallies = client.each(purpose, partial(_tally, client, {work.id for work in works}), queries)
    return {id_: tally[id_] for batch, tally in zip(batches, tallies, strict=True) for id_ in batch}


def _tally(client: Client, ids: set[str], query: Query) -> Counter[str]:
    """Count a list's references to these works. All lists together might not fit in memory."""
    citing = client.items(query, CitingWork)
    return Counter(id_ for work in citing for id_ in ids.intersection(work.referenced_works))


# Baselines


def peers_of(work: Work) -> str:
    """Return the filter for the world's papers of a work's year, and of its field if it has one."""
    conditions = f"publication_year:{work.publication_year},type:{'|'.join(TYPES_OF_PAPERS)}"
    field = work.primary_topic.field.id
    return f"{conditions},primary_topic.field.id:{field}" if field else conditions


def find_baselines(
    client: Client, works: Sequence[Work], window: int | None, first_year: int
) -> dict[str, float]:
    """Return the baselines of the works that count as papers, by `peers_of`."""
    is_paper = ~is_no_paper(pd.Series([work.type for work in works], dtype=object), None)
    filters = sorted(
        {peers_of(work) for work in compress(works, is_paper) if work.publication_year}
    )
    purpose = f"Finding {counted(len(filters), 'baseline')}"
    if window is None:
        means = client.each(
            purpose, partial(_mean_impact, client), list(map(_counts_query, filters))
        )
        return dict(zip(filters, means, strict=True))

    # OpenAlex cannot group by windows, so these baselines come from samples.
    sampling = {"sample": SAMPLE_SIZE, "seed": 1}
    queries = [
        Query("/works", {"filter": peers} | sampling, SAMPLE_SIZE // PAGE_SIZE) for peers in filters
    ]
    samples = client.lists(purpose, queries, CitedWork)
    sampled = list(chain(*samples))
    counts = window_counts(client, sampled, window, first_listed_year(sampled, first_year))
    return {
        peers: fmean(math.log1p(counts[work.id]) for work in sample) if sample else math.nan
        for peers, sample in zip(filters, samples, strict=True)
    }


def _counts_query(conditions: str) -> Query:
    return Query("/works", {"filter": conditions, "group_by": "cited_by_count"})


def _mean_impact(client: Client, query: Query) -> float:
    """Return the baseline from the number of papers with each count of citations."""
    conditions = query.parameters["filter"]
    commonest = client.groups(query)
    n_papers = commonest.meta.count
    if n_papers == 0:
        return math.nan
    by_count = commonest.n_works
    # Further pages of groups need a key, but a range of 200 counts always fits on the first.
    for start in range(0, _LATEST_START_OF_THE_TAIL, GROUPS_ON_A_PAGE):
        n_in_tail = max(n_papers - sum(by_count.values()), 0)
        if n_in_tail <= _MOST_IN_THE_TAIL * n_papers:
            total = sum(number * math.log1p(count) for count, number in by_count.items())
            total += n_in_tail * (math.log1p(max(start, GROUPS_ON_A_PAGE)) + _MEAN_EXCESS)
            return total / n_papers
        counts = f"cited_by_count:{start}-{start + GROUPS_ON_A_PAGE - 1}"
        by_count |= client.groups(_counts_query(f"{conditions},{counts}")).n_works
    raise FetchError(
        f"OpenAlex's groups lack many of its papers with {conditions}. Try again with --refresh, "
        "or give --no-baselines."
    )
