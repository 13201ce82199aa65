"""Measures how far the gap rule of `kernels/top_k.py` must probe, and how deep it must rescore, on the data at hand.

Sampled rows serve as queries, twice. Without only itself, a row stands for a query that has near copies in the data.
Without its whole list and that list's centroid, it stands for one that has none. The rule must satisfy both.
"""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from hashlens.neighbors.exact import Embeddings, Floats, take_unit_rows
from hashlens.neighbors.kernels.fast_scan import ERROR_FACTOR
from hashlens.neighbors.kernels.probing import Lists, Quantizer
from hashlens.neighbors.searcher import CALIBRATED_KS, Calibration, Searcher
from hashlens.neighbors.training import get_unit_centroids

# Together these reach 0.95, with a margin for the sampling error and for queries that differ a little from the rows.
PROBING_RECALL = 0.97
RESCORING_RECALL = 0.992
QUERY_COUNT = 800


def calibrate_gap_rule(
    quantizer: Quantizer, lists: Lists, embeddings: Embeddings, rng: np.random.Generator
) -> Calibration:
    """Return the cheapest parameters that reach both recalls, or no gap ratios if the rows are too uniform to tell."""
    row_count, neighbor_count = len(lists.rows), CALIBRATED_KS[-1]
    list_of_row = np.empty(row_count, np.uint16)
    list_of_row[lists.rows] = np.repeat(np.arange(len(quantizer.centroids), dtype=np.uint16), np.diff(lists.starts))
    query_rows = rng.choice(row_count, min(row_count, QUERY_COUNT), replace=False)
    has_enough_others = row_count - np.diff(lists.starts)[list_of_row[query_rows]] > neighbor_count
    query_rows = query_rows[has_enough_others & embeddings[query_rows].any(axis=1)]
    if len(query_rows) < QUERY_COUNT / 8:
        return Calibration(row_count)
    queries, own_lists = take_unit_rows(embeddings, query_rows), list_of_row[query_rows]
    searcher = Searcher(quantizer, lists, Calibration(), embeddings[:row_count])
    centroid_cosines = queries @ get_unit_centroids(quantizer).T

    shape = len(queries), neighbor_count + 1
    neighbors, cosines = np.empty(shape, np.int64), np.empty(shape, np.float32)
    searcher.search(queries, None, row_count, False, neighbors, cosines)
    with_copies = _fit_parameters(quantizer, centroid_cosines, list_of_row[neighbors[:, 1:]], cosines[:, 1:], rng)

    is_eligible = np.ones(row_count, np.bool_)
    for query, own_list in enumerate(own_lists):
        own_rows, part = lists.rows[lists.starts[own_list] : lists.starts[own_list + 1]], slice(query, query + 1)
        is_eligible[own_rows] = False
        searcher.search(queries[part], is_eligible, row_count - len(own_rows), False, neighbors[part], cosines[part])
        is_eligible[own_rows] = True
        centroid_cosines[query, own_list] = -1
    without_copies = _fit_parameters(quantizer, centroid_cosines, list_of_row[neighbors], cosines, rng)

    deviations, *ratios = map(max, with_copies, without_copies, strict=True)
    low, median = np.quantile(centroid_cosines.max(axis=1), [0.005, 0.5])
    return Calibration(row_count, tuple(accumulate(ratios, max)), deviations, float(low - (median - low) / 4))


def _fit_parameters(
    quantizer: Quantizer,
    centroid_cosines: Floats,
    neighbor_lists: NDArray[np.uint16],
    neighbor_cosines: Floats,
    rng: np.random.Generator,
) -> list[float]:
    """Return the deviations that reach RESCORING_RECALL, then a gap ratio for each of CALIBRATED_KS."""
    ascending = np.sort(centroid_cosines, axis=1)
    own_cosines = np.take_along_axis(centroid_cosines, neighbor_lists, axis=1)
    ranks = ascending.shape[1] - np.array(list(map(np.searchsorted, ascending, own_cosines, strict=True)))
    products = ranks * (ascending[:, -1:] - own_cosines)
    distances = np.maximum(1 - neighbor_cosines, 1e-6)
    ratios = [float(np.quantile(products[:, :k] / distances[:, k - 1 : k], PROBING_RECALL)) for k in CALIBRATED_KS]

    # A neighbour escapes rescoring if its estimate's error exceeds the deviations plus its lead over the next row.
    k = CALIBRATED_KS[0]
    squared_scales = (1 - quantizer.lengths[neighbor_lists[:, :k]] ** 2) / (2 / np.pi * len(quantizer.rotated_mean))
    standard_errors = ERROR_FACTOR * np.sqrt(np.maximum(squared_scales * (1 - own_cosines[:, :k] ** 2), 1e-14))
    leads = (neighbor_cosines[:, :k] - neighbor_cosines[:, k : k + 1]) / standard_errors
    deviations = np.quantile(rng.standard_normal((8, *leads.shape)) - leads, RESCORING_RECALL)
    return [max(1.0, float(deviations)), *ratios]
