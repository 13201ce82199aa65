"""The metrics of a split's rankings. A full study ranks 10¹¹ items, so Hamming distances are binned, not sorted."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens import metrics
from hashlens.codes import Codes, Query, iterate_distance_rows
from hashlens.codes.kernels.jit import compile_kernel
from hashlens.evaluation.splits import Split
from hashlens.hashers.arrays import Mask

type ResultRow = dict[str, Any]

DEPTHS = (10, 20, 50, 100, 200, 500, 1000)
DROPPED_MANTISSA_BITS = 15  # of a float32's 23: the remaining bits resolve a relative difference of 1/256
OCTAVE_COUNT = 10  # the range of the logarithmic bins


def find_binned_tie_groups(distances: NDArray[Any], relevant: Mask) -> metrics.TieGroups:
    """Return tie groups from a histogram. Float distances tie if their offsets from the minimum are within 0.4%."""
    if distances.dtype == np.uint16:
        return _group_by_histogram(distances, relevant, 0, 0, int(distances.max()))
    minimum, maximum = distances.min(), distances.max()
    # Positive floats are ordered like their bit patterns, so the high bits are a bin on a logarithmic scale.
    keys = np.add(distances, (maximum - minimum) / 2**OCTAVE_COUNT - minimum, dtype=np.float32).view(np.uint32)
    return _group_by_histogram(keys, relevant, DROPPED_MANTISSA_BITS, int(keys.min()), int(keys.max()))


def evaluate_distances(
    iterate_distances: Callable[[], Iterable[NDArray[Any]]],
    split: Split,
    find_groups: Callable[[NDArray[Any], Mask], metrics.TieGroups],
) -> Iterator[ResultRow]:
    """Yield the mean metrics under each relevance criterion. `iterate_distances()` yields one row per query."""
    level_count = len(metrics.RECALL_LEVELS)
    for criterion, relevant in split.relevant.items():
        groups = map(find_groups, iterate_distances(), relevant, strict=True)
        values = metrics.compute_per_query(groups, _compute_metrics, 2 + level_count + len(DEPTHS))
        area, mean_ap, *curves = metrics.average_over_queries(values).tolist()
        yield {
            "relevant": criterion,
            "area": area,
            "map": mean_ap,
            "good": curves[level_count + DEPTHS.index(100)],
            "precisions": curves[:level_count],
            "hits": curves[level_count:],
        }


def evaluate_codes(query: Query, codes: Codes, n_bits: int, split: Split) -> Iterator[ResultRow]:
    """Yield the mean metrics of the (weighted) Hamming distances from the split's queries to its database."""
    return evaluate_distances(lambda: iterate_distance_rows(query, codes, n_bits), split, find_binned_tie_groups)


def _compute_metrics(batch: metrics.RankingBatch) -> metrics.Floats:
    curves = batch.compute_precision(metrics.RECALL_LEVELS), batch.count_hits(DEPTHS)
    return np.column_stack([batch.precision_recall_area, batch.average_precision, *curves])


@compile_kernel
def _group_by_histogram(
    keys: NDArray[Any], relevant: Mask, shift: int, min_key: int, max_key: int
) -> metrics.TieGroups:
    first_bin = min_key >> shift
    counts = np.zeros((max_key >> shift) - first_bin + 1, np.int64)  # low 32 bits: items; high 32 bits: relevant items
    for item in range(len(keys)):
        counts[np.uint64((keys[item] >> shift) - first_bin)] += 1 + (np.int64(relevant[item]) << 32)
    groups, group_count, offset = np.empty((3, len(counts)), np.int64), 0, 0
    for index in range(len(counts)):
        size, hits = counts[index] & 0xFFFFFFFF, counts[index] >> 32
        groups[0, group_count], groups[1, group_count], groups[2, group_count] = offset, size, hits
        group_count, offset = group_count + (hits > 0), offset + size
    return groups[:, :group_count]
