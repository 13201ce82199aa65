"""Query-adaptive bit weights from categories, as in BIQH and BBSHR. Equation numbers are the BBSHR paper's.

A bit's weight for a category measures how consistently the category's rows share its value. A query's category is
unknown, so in each table the query takes the mean weights of its neighbors among the reference (training) codes.
"""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hashlens.codes import Query, pack_bits, unpack_bits
from hashlens.codes.kernels.hamming import compute_hamming_distances
from hashlens.codes.kernels.jit import compile_kernel
from hashlens.codes.query import view_as_words
from hashlens.hashers.arrays import Bits, Indices, Vectors
from hashlens.hashers.base import CHUNK_ROWS, Hasher


class CategoryWeightedHasher(Hasher):
    """Stores reference codes and their categories, so that a query's weights do not depend on the database."""

    n_tables: int

    @abstractmethod
    def _get_neighborhood_size(self) -> tuple[int, int]:
        """Return the initial Hamming radius, and the minimum neighbor count up to which the radius grows."""

    def _fit_category_weights(self, X: Vectors, rows: Indices, categories: Indices) -> None:
        """Fit on `X[rows[i]]` being in `categories[i]`. A row with several tags appears once for each."""
        order = categories.argsort(kind="stable")
        rows, categories = rows[order], categories[order]
        bits = np.vstack([self._bits(X[chunk]) for chunk in np.array_split(rows, len(rows) // CHUNK_ROWS + 1)])
        self.category_weights_ = compute_category_weights(bits, categories, len(self.classes_))
        self.category_starts_ = categories.searchsorted(np.arange(len(self.classes_) + 1))
        words = self._pack_table_words(bits)
        self.reference_words_ = np.ascontiguousarray(words.transpose(1, 2, 0))  # (tables, words, rows)

    def _query(self, X: Vectors | None, wanted: NDArray[np.int8]) -> Query:
        codes = self.transform(X)
        words = self._pack_table_words(unpack_bits(codes, self.code_bits_))
        table_weights = self.category_weights_.reshape(-1, self.n_tables, self.n_bits)
        weights = np.empty((len(codes), self.n_tables, self.n_bits), np.float32)
        for table, references in enumerate(self.reference_words_):
            fractions = compute_category_fractions(
                np.ascontiguousarray(words[:, table]), references, self.category_starts_, *self._get_neighborhood_size()
            )
            weights[:, table] = fractions @ table_weights[:, table]  # Eq. 12
        weights[~weights.any(axis=(1, 2))] = 1  # with all weights zero, all distances would tie
        return Query(codes, weights.reshape(len(codes), self.code_bits_))  # Eq. 13 is the weighted Hamming distance

    def _pack_table_words(self, bits: Bits) -> NDArray[np.uint64]:
        """Return each table's bits, padded to 64-bit words: (rows, tables, words)."""
        words = view_as_words(pack_bits(bits.reshape(-1, self.n_bits)))
        return words.reshape(len(bits), self.n_tables, words.shape[1])


def compute_category_weights(bits: Bits, categories: Indices, category_count: int) -> Vectors:
    """Return (categories, bits) weights: 0 if a bit splits a category evenly, 1 if it is constant on the category."""
    membership = sparse.csr_array(
        (np.ones(len(bits), np.float32), (categories, np.arange(len(bits)))), shape=(category_count, len(bits))
    )
    sizes = membership.sum(axis=1)[:, None]
    return np.asarray(np.abs(2 * (membership @ bits) - sizes) / np.maximum(sizes, 1), np.float32)  # Eq. 10 and 11


@compile_kernel
def compute_category_fractions(
    queries: NDArray[np.uint64], references: NDArray[np.uint64], starts: Indices, min_radius: int, min_count: int
) -> Vectors:
    """Return each category's fraction of R, a query's neighbors in one table: (queries, categories).

    Category c is `references[:, starts[c] : starts[c + 1]]`. It is contiguous, so the counting loop has no branch.
    """
    fractions = np.zeros((len(queries), len(starts) - 1), np.float32)
    for query in range(len(queries)):
        distances = compute_hamming_distances(references, queries[query])
        radius, total = min_radius - 1, 0
        while total < min(min_count, len(distances)):
            radius, total = radius + 1, 0
            for category in range(len(starts) - 1):
                member_distances, count = distances[starts[category] : starts[category + 1]], np.int32(0)
                for member in range(len(member_distances)):
                    count = np.int32(count + (member_distances[member] <= np.uint16(radius)))
                fractions[query, category], total = count, total + int(count)
        for category in range(len(starts) - 1):
            fractions[query, category] /= total
    return fractions
