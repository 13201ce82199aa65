"""The distance matrix between queries and codes, for `hashlens.metrics`. To search, use `CodeIndex`."""

import numpy as np

from hashlens.codes import Codes, Query, iterate_distance_rows
from hashlens.hashers.arrays import Vectors


def all_distances(query: Query, codes: Codes, n_bits: int) -> Vectors:
    """Return the (weighted) Hamming distances, (len(query), len(codes))."""
    distances = np.empty((len(query), len(codes)), np.float32)
    for index, row in enumerate(iterate_distance_rows(query, codes, n_bits)):
        distances[index] = row
    return distances
