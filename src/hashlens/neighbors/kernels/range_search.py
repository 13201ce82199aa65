"""Range search: scan every list for the rows whose bounds reach a threshold."""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.neighbors.kernels.float_vectors import MASK_SIZE
from hashlens.neighbors.kernels.probing import (
    Arrays,
    Lists,
    Quantizer,
    allocate_query_state,
    prepare_tables,
    scan_list,
    start_query,
)
from hashlens.neighbors.kernels.selection import as_int64
from hashlens.neighbors.kernels.vectors import Floats, score_rows

DEVIATIONS = 5.5  # a row at the threshold escapes with probability 2e-8
ROUNDING = 1e-6  # of a float32 cosine


@compile_kernel
def mark_candidates(
    quantizer_arrays: Arrays, list_arrays: Arrays, max_list_size: int, query: Floats, threshold: float,
    is_candidate: NDArray[np.bool_],
) -> None:  # fmt: skip
    """Set `is_candidate` for a superset of the rows whose cosines with `query` are at least `threshold`."""
    quantizer, lists = Quantizer(*quantizer_arrays), Lists(*list_arrays)
    state, list_count = allocate_query_state(quantizer), len(quantizer.centroids)
    bounds, positions = np.empty(max_list_size + MASK_SIZE, np.float32), np.empty(max_list_size, np.int64)
    start_query(quantizer, query, state)
    list_indices, cosines, best = np.empty(list_count, np.int64), state.centroid_bounds, 0
    for index in range(list_count):
        list_indices[index] = index
    score_rows(quantizer.centroids, list_indices, list_count, state.unit, cosines)
    for index in range(list_count):
        best = index if cosines[index] > cosines[best] else best
    length = np.float64(quantizer.lengths[best])
    scale = prepare_tables(quantizer, state, length * cosines[best], length * length)
    for index in range(list_count):
        count = scan_list(
            lists, index, index + 1, np.float64(quantizer.lengths[index]), np.float64(cosines[index]), state.tables,
            scale, DEVIATIONS, threshold - ROUNDING, bounds, positions, as_int64(0),
        )  # fmt: skip
        for candidate in range(count):
            is_candidate[lists.rows[positions[candidate]]] = True
