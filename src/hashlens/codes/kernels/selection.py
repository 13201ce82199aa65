"""Quickselect and quicksort on (distance, id) pairs, with a branchless partition.

distances    int64[n]
ids          int64[n]    distinct, so no two pairs are equal
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_helper, compile_inline

MAX_INSERTION_SORT_SIZE = 8

type Keys = NDArray[np.int64]


@compile_helper
def select_smallest(distances: Keys, ids: Keys, count: int, k: int) -> None:
    """Move the k smallest of the first `count` pairs to the front, with the largest of them at index k - 1."""
    start, stop = 0, count
    while stop - start > 1:
        pivot = _partition(distances, ids, start, stop)
        if pivot == k - 1:
            break
        start, stop = (pivot + 1, stop) if pivot < k - 1 else (start, pivot)


@compile_helper
def sort_pairs(distances: Keys, ids: Keys, count: int, stack: Keys) -> None:
    """Sort the first `count` pairs. `stack` is a scratch buffer of `count + 1` items."""
    start, depth, stack[0] = 0, 0, count
    while depth >= 0:
        stop = stack[depth]
        if stop - start > MAX_INSERTION_SORT_SIZE:
            depth += 1
            stack[depth] = _partition(distances, ids, start, stop)
            continue
        for unsorted in range(start + 1, stop):
            index, distance, id_ = unsorted, distances[unsorted], ids[unsorted]
            while index > start and _precedes(distance, id_, distances[index - 1], ids[index - 1]):
                distances[index], ids[index] = distances[index - 1], ids[index - 1]
                index -= 1
            distances[index], ids[index] = distance, id_
        start, depth = stop + 1, depth - 1


@compile_helper
def _partition(distances: Keys, ids: Keys, start: int, stop: int) -> int:
    """Partition [start, stop) around a pseudo-random pair (Lomuto's scheme), and return that pair's final index."""
    last = stop - 1
    source = start + (((ids[last] + stop) * 0x9E3779B1 >> 8 & 0xFFFFFF) * (stop - start) >> 24)
    pivot_distance, pivot_id = distances[source], ids[source]
    distances[source], ids[source] = distances[last], ids[last]
    boundary = np.uint64(start)  # unsigned, so that Numba emits no check for negative indices
    for index in range(boundary, np.uint64(last)):
        distance, id_ = distances[index], ids[index]
        distances[index], ids[index] = distances[boundary], ids[boundary]
        distances[boundary], ids[boundary] = distance, id_
        boundary += np.uint64(_precedes(distance, id_, pivot_distance, pivot_id))
    distances[last], ids[last] = distances[boundary], ids[boundary]
    distances[boundary], ids[boundary] = pivot_distance, pivot_id
    return int(np.int64(boundary))


@compile_inline
def _precedes(distance: int, id_: int, other_distance: int, other_id: int) -> bool:
    return distance < other_distance + (id_ < other_id)
