"""Ranking metrics. Short codes produce many ties, so every metric is the exact mean over all orders of tied items.

Each public function takes `distances` and `relevant`, both (queries, items). Smaller is better, so negate scores.
A query with no relevant item has no average precision or recall: it gets NaN, and the means exclude it.

>>> round(mean_average_precision([[0, 1, 1]], [[True, False, True]]), 4)  # the mean of 1 and 5/6
0.9167
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]
type TieGroups = NDArray[np.int64]

RECALL_LEVELS = np.arange(1, 51) / 50
QUERY_BATCH_SIZE = 32


def find_tie_groups(distances: NDArray[Any], relevant: NDArray[np.bool_]) -> TieGroups:
    """Return the groups of tied items that contain a relevant item, for one query: (3, groups), nearest first.

    The rows are the count of items before the group, its size, and its count of relevant items (hits).
    Only values are sorted, which is much faster than sorting indices.
    """
    all_sorted, hits_sorted = np.sort(distances), np.sort(distances.compress(relevant))
    edges = np.concatenate([[True], hits_sorted[1:] != hits_sorted[:-1], [True]])[: len(hits_sorted) + 1].nonzero()[0]
    values, hits = hits_sorted[edges[:-1]], np.diff(edges)
    offsets, sizes = all_sorted.searchsorted(values), hits.copy()
    mixed = (all_sorted.take(offsets + hits, mode="clip") == values).nonzero()[0]  # other groups contain only hits
    sizes[mixed] = all_sorted.searchsorted(values[mixed], side="right") - offsets[mixed]
    return np.stack([offsets, sizes, hits])


class RankingBatch:
    """The concatenated tie groups of several queries, each with a relevant item. A metric has one row per query."""

    def __init__(self, queries: Sequence[TieGroups]) -> None:
        self.offsets, self.sizes, self.hits = np.hstack(queries)
        group_counts = [groups.shape[1] for groups in queries]
        self.first_groups = np.cumsum(group_counts) - group_counts
        self.relevant_counts = np.add.reduceat(self.hits, self.first_groups)
        self._cumulative_hits = self.hits.cumsum() - self.hits  # across queries, so it is sorted
        self.hits_before = self._cumulative_hits - self._cumulative_hits[self.first_groups].repeat(group_counts)
        # The probability that an item of a group is relevant, given that another one is.
        self._density = (self.hits - 1) / np.maximum(self.sizes - 1, 1)

    @cached_property
    def average_precision(self) -> Floats:
        """The mean of the precision at each relevant item."""
        return self._compute_mean_precision(self.hits_before + 1, self.offsets + 1)

    @property
    def precision_recall_area(self) -> Floats:
        """The trapezoidal area under the precision-recall curve, which starts at precision 1."""
        left_precision, first = self._compute_mean_precision(self.hits_before, self.offsets), self.first_groups
        initial = (self.offsets[first] == 0) * self.hits[first] / self.sizes[first] * (1 - self._density[first])
        return np.asarray((self.average_precision + left_precision + initial / self.relevant_counts) / 2)

    def count_hits(self, depths: Sequence[int]) -> Floats:
        """Return the expected count of relevant items among the first k, for each k of `depths`."""
        started_counts = np.column_stack([np.add.reduceat(self.offsets < k, self.first_groups) for k in depths])
        group = self.first_groups[:, None] + np.maximum(started_counts - 1, 0)
        fraction = ((np.asarray(depths) - self.offsets[group]) / self.sizes[group]).clip(0, 1)
        return np.asarray(self.hits_before[group] + fraction * self.hits[group])

    def compute_precision(self, recalls: Floats) -> Floats:
        """Return the precision at the depth where the expected recall first reaches each of `recalls`."""
        target_hits = recalls * self.relevant_counts[:, None]
        last_hit = np.maximum(np.ceil(target_hits - 1e-9), 1).astype(np.int64)
        group = self._cumulative_hits.searchsorted(last_hit + self._cumulative_hits[self.first_groups, None]) - 1
        depth = self.offsets[group] + (target_hits - self.hits_before[group]) * self.sizes[group] / self.hits[group]
        return np.asarray(target_hits / depth)

    def _compute_mean_precision(self, hits: NDArray[np.int64], depth: NDArray[np.int64]) -> Floats:
        """Return the mean of (hits + t·density) / (depth + t) over the positions t in each group: a harmonic sum."""
        density, end = self._density, depth + self.sizes
        harmonic = _compute_harmonic_numbers(1 << int(end.max()).bit_length())
        sums = self.sizes * density + (hits - depth * density) * (harmonic[end] - harmonic[depth])
        return np.asarray(np.add.reduceat(self.hits / self.sizes * sums, self.first_groups) / self.relevant_counts)


def compute_per_query(queries: Iterable[TieGroups], metric: Callable[[RankingBatch], Floats], *shape: int) -> Floats:
    """Return `metric` for each query, as (queries, *shape), with NaN where no item is relevant."""
    results = [np.empty((0, *shape))]
    for batch in batched(queries, QUERY_BATCH_SIZE, strict=False):
        results.append(np.full((len(batch), *shape), np.nan))
        if indices := [index for index, groups in enumerate(batch) if groups.size]:
            results[-1][indices] = metric(RankingBatch([batch[index] for index in indices]))
    return np.concatenate(results)


def average_precision(distances: ArrayLike, relevant: ArrayLike) -> Floats:
    """Return the average precision of each query, over its whole ranking."""
    return compute_per_query(_iterate_tie_groups(distances, relevant), lambda batch: batch.average_precision)


def mean_average_precision(distances: ArrayLike, relevant: ArrayLike) -> float:
    """Return the mAP over the whole ranking."""
    return float(average_over_queries(average_precision(distances, relevant)))


def precision_recall_curve(distances: ArrayLike, relevant: ArrayLike, recalls: ArrayLike = RECALL_LEVELS) -> Floats:
    """Return the mean precision at each of `recalls`, which lie in (0, 1]."""
    levels = np.asarray(recalls, float)
    if levels.ndim != 1 or not ((levels > 0) & (levels <= 1)).all():
        raise ValueError(f"recalls must be a list of numbers above 0 and at most 1, got {recalls!r}.")
    queries = _iterate_tie_groups(distances, relevant)
    return average_over_queries(compute_per_query(queries, lambda batch: batch.compute_precision(levels), len(levels)))


def precision_recall_area(distances: ArrayLike, relevant: ArrayLike) -> float:
    """Return the mean area under each query's precision-recall curve."""
    queries = _iterate_tie_groups(distances, relevant)
    return float(average_over_queries(compute_per_query(queries, lambda batch: batch.precision_recall_area)))


def precision_at_k(distances: ArrayLike, relevant: ArrayLike, k: int) -> float:
    """Return the mean fraction of the first k items, or of all if there are fewer, that are relevant."""
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}.")
    hits = compute_per_query(_iterate_tie_groups(distances, relevant), lambda batch: batch.count_hits([k])[:, 0])
    return float(average_over_queries(np.nan_to_num(hits) / max(min(k, np.shape(distances)[1]), 1)))


def precision_within_radius(distances: ArrayLike, relevant: ArrayLike, radius: float) -> float:
    """Return the mean fraction of the items within `radius`, inclusive, that are relevant. An empty result scores 0."""
    distances, relevant = _validate_inputs(distances, relevant)
    is_within = distances <= radius
    return float(average_over_queries((is_within & relevant).sum(axis=1) / np.maximum(is_within.sum(axis=1), 1)))


def average_over_queries(values: ArrayLike) -> Floats:
    """Return the mean along the first axis, excluding the queries that have no relevant item."""
    if np.isnan(values).all():
        raise ValueError("No query has a relevant item, so the metric is undefined.")
    return np.asarray(np.nanmean(np.asarray(values, float), axis=0))


def _iterate_tie_groups(distances: ArrayLike, relevant: ArrayLike) -> Iterable[TieGroups]:
    return map(find_tie_groups, *_validate_inputs(distances, relevant), strict=True)


def _validate_inputs(distances: ArrayLike, relevant: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    distances, relevant = np.asarray(distances), np.asarray(relevant, bool)
    if distances.ndim != 2 or distances.shape != relevant.shape:
        raise ValueError(
            f"distances and relevant must both be (queries, items), got {distances.shape} and {relevant.shape}."
        )
    if distances.size and np.isnan(distances.max()):
        raise ValueError(f"Row {np.isnan(distances).any(axis=1).argmax()} of distances contains NaN.")
    return distances, relevant


@lru_cache(maxsize=4)
def _compute_harmonic_numbers(n: int) -> Floats:
    """Return an array whose entry i is the sum of 1/j for 0 < j < i, up to i = n + 1."""
    return np.concatenate([[0, 0], np.cumsum(1 / np.arange(1, n + 1))])
