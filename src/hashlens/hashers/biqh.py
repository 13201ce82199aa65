"""Boosting iterative quantization hashing with query-adaptive re-ranking (Fu, Kong and Lu, 2013), from a summary.

Each table is ITQ on a bootstrap sample that is weighted toward the rows with the highest error under the previous
tables. A query's bit weights come from the categories of its nearest training rows. Unlabelled rows are not used.
"""

from typing import ClassVar

import numpy as np
from scipy import sparse

from hashlens.hashers.anchors import select_smallest
from hashlens.hashers.arrays import Bits, Vectors, compute_mean_row, to_signs
from hashlens.hashers.base import POSITIVE_INTEGER, Constraints
from hashlens.hashers.category_weights import CategoryWeightedHasher
from hashlens.hashers.itq import fit_itq_rotation
from hashlens.hashers.labels import Labels
from hashlens.hashers.linear import LinearHasher
from hashlens.hashers.pca import MAX_PCA_ROWS, compute_principal_axes

MAX_BOOSTED_ROWS = 3000
NEIGHBOR_COUNT = 10


class BIQH(CategoryWeightedHasher, LinearHasher):
    """`n_tables` boosted ITQ tables of `n_bits` each.

    Args:
        n_hits: a query's weights come from this many nearest training rows in each table, including ties.
    """

    needs_labels = True
    _parameter_constraints: ClassVar[Constraints] = LinearHasher._parameter_constraints | {
        "n_tables": [POSITIVE_INTEGER],
        "n_hits": [POSITIVE_INTEGER],
    }

    def __init__(self, n_bits: int = 32, n_tables: int = 5, n_hits: int = 10, random_state: int | None = None) -> None:
        self.n_bits = n_bits
        self.n_tables = n_tables
        self.n_hits = n_hits
        self.random_state = random_state

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        labels = labels.select_positive_rows().sample_rows(MAX_PCA_ROWS, rng)
        boosted = labels.sample_rows(MAX_BOOSTED_ROWS, rng)
        self.mean_ = compute_mean_row(X[labels.rows])
        axes, _ = compute_principal_axes(X[labels.rows] - self.mean_, 2 * self.n_bits)  # spans every table's axes
        reduced = (X[boosted.rows] - self.mean_) @ axes
        row_weights, tables = np.ones(len(reduced)), list[Vectors]()
        for _ in range(self.n_tables):
            if tables:
                row_weights *= np.exp(
                    compute_error_rates(reduced @ np.hstack(tables) > 0, boosted.to_positive_matrix())
                )
            sample = rng.choice(reduced, len(reduced), p=row_weights / row_weights.sum())
            table_axes, _ = compute_principal_axes(sample, self.n_bits)
            tables.append(table_axes @ fit_itq_rotation(sample @ table_axes, self.n_bits, rng))
        self.projections_ = axes @ np.hstack(tables)
        positions, categories = labels.to_positive_matrix().nonzero()
        self._fit_category_weights(X, labels.rows[positions], categories)

    def _get_neighborhood_size(self) -> tuple[int, int]:
        return 0, self.n_hits


def compute_error_rates(bits: Bits, positives: sparse.csr_array) -> Vectors:
    """Return, for each row, the fraction of its Hamming neighbors that share no label with it."""
    neighbors, _ = select_smallest(-to_signs(bits) @ to_signs(bits).T, min(NEIGHBOR_COUNT, len(bits)))
    is_error = [(positives * positives[rows]).sum(axis=1) == 0 for rows in neighbors.T]
    return np.asarray(np.mean(is_error, axis=0), np.float32)
