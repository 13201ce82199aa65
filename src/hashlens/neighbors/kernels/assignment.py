"""Nearest centroids, found through the centroids' own codes: several times faster than a matrix product."""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.neighbors.kernels.probing import Arrays, Quantizer, allocate_query_state, start_query
from hashlens.neighbors.kernels.selection import MIN_SCORE, take_largest
from hashlens.neighbors.kernels.vectors import Floats, score_rows

BATCH_SIZES = (6, 24)  # of centroids that are scored exactly; the second only from those that may still win
MAX_BATCH_SIZE = 128  # only ties exceed it


@compile_kernel
def assign_rows(quantizer_arrays: Arrays, vectors: Floats, assignments: NDArray[np.int64]) -> None:
    """Write the index of the centroid with the highest cosine to each vector, or 0 for a zero vector."""
    quantizer = Quantizer(*quantizer_arrays)
    state, list_count = allocate_query_state(quantizer), len(quantizer.centroids)
    indices, cosines = np.empty(list_count, np.int64), np.empty(list_count, np.float32)
    for row in range(len(vectors)):
        assignments[row], best_cosine = 0, MIN_SCORE
        if start_query(quantizer, vectors[row], state):
            for batch_size in BATCH_SIZES:
                count, _ = take_largest(state.centroid_bounds, list_count, batch_size, best_cosine, indices)
                count = min(count, MAX_BATCH_SIZE)
                score_rows(quantizer.centroids, indices, count, state.unit, cosines)
                for index in range(count):
                    if cosines[index] > best_cosine:
                        assignments[row], best_cosine = indices[index], np.float64(cosines[index])
