"""A max-heap keyed on (distance, id).

distances    float64[k]    node i has the children 2i + 1 and 2i + 2
ids          int64[k]
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_helper, compile_inline


@compile_helper
def sort_heap(distances: NDArray[np.float64], ids: NDArray[np.int64]) -> None:
    """Sort a heap, nearest first."""
    for size in range(len(ids) - 1, 0, -1):
        distance, id_ = distances[size], ids[size]
        distances[size], ids[size] = distances[0], ids[0]
        replace_heap_root(distances, ids, size, distance, id_)


@compile_inline
def replace_heap_root(
    distances: NDArray[np.float64], ids: NDArray[np.int64], size: int, distance: float, id_: int
) -> None:
    """Replace the root of a heap and sift it down."""
    position = 0
    while 2 * position + 1 < size:
        left, right = 2 * position + 1, min(2 * position + 2, size - 1)
        child = left + _is_worse(distances[right], ids[right], distances[left], ids[left])
        if not _is_worse(distances[child], ids[child], distance, id_):
            break
        distances[position], ids[position] = distances[child], ids[child]
        position = child
    distances[position], ids[position] = distance, id_


@compile_inline
def _is_worse(distance: float, id_: int, other_distance: float, other_id: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (id_ > other_id))
