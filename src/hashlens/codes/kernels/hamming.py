"""The plain Hamming distances from one code to many.

columns    uint64[words, codes]    the transposed `view_as_words` of the codes
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.codes.kernels.word_operations import count_ones


@compile_kernel
def compute_hamming_distances(columns: NDArray[np.uint64], words: NDArray[np.uint64]) -> NDArray[np.uint16]:
    """Return the distance from the code `words` to each code of `columns`."""
    distances = np.zeros(columns.shape[1], np.uint16)
    for index in range(len(words)):
        column, word = columns[index], words[index]
        for code in range(len(column)):
            distances[code] += count_ones(column[code] ^ word)
    return distances
