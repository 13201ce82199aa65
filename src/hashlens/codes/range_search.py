"""Radius search, by top-k searches with a growing k or through hash tables."""

import numpy as np

from hashlens.codes.hash_tables import search_hash_tables
from hashlens.codes.kernels.top_k import EMPTY_ID
from hashlens.codes.query import Matches, Query
from hashlens.codes.searcher import Searcher, merge_matches

INITIAL_K = 64
MAX_BATCH_RESULTS = 1 << 22  # queries times k


def search_radius(
    searcher: Searcher, query: Query, radius: float, n_threads: int | None, k: int = INITIAL_K
) -> list[Matches]:
    """Return all rows within `radius`. Queries that fill their top k are repeated with a larger k."""
    results, batch_size = [], max(1, MAX_BATCH_RESULTS // k)
    for batch in (query[start : start + batch_size] for start in range(0, len(query), batch_size)):
        matches = searcher.search_top_k(batch, k, n_threads, radius=radius)
        counts = (matches.ids != EMPTY_ID).sum(axis=1)
        is_full = (counts == k) & (k < searcher.row_count)
        retried = iter(search_radius(searcher, batch[is_full], radius, n_threads, 16 * k))
        for ids, distances, count, was_full in zip(matches.ids, matches.distances, counts, is_full, strict=True):
            results.append(next(retried) if was_full else Matches(ids[:count].copy(), distances[:count].copy()))
    return results


def search_radius_with_tables(
    searcher: Searcher, query: Query, radius: float, n_threads: int | None, n_tables: int
) -> list[Matches]:
    """Like `search_radius`, for plain queries, through hash tables wherever those are faster."""
    n_bits, segment_results = searcher.n_bits, []
    for part in searcher.split_by_segment():
        results = search_hash_tables(part.segments[0], n_bits, n_tables, query.codes, int(min(radius, n_bits)))
        needs_scan = np.array([matches is None for matches in results], bool)
        scanned = iter(search_radius(part, query[needs_scan], radius, n_threads))
        segment_results.append([matches or next(scanned) for matches in results])
    return [merge_matches(parts) for parts in zip(*segment_results, strict=True)]
