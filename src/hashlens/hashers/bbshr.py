"""BBSH with query-adaptive re-ranking (Ng, Zhou, Tian, Wang and Yeung, Neurocomputing 2018, Sections 3.2 and 3.3).

Unlabelled rows get pseudo-labels, so that every category has enough rows to estimate its bit weights.
"""

from typing import ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt

from hashlens.hashers.arrays import Indices, Vectors, sample_rows
from hashlens.hashers.base import NONNEGATIVE_INTEGER, POSITIVE_INTEGER, Constraints
from hashlens.hashers.bbsh import BBSH
from hashlens.hashers.category_weights import CategoryWeightedHasher
from hashlens.hashers.labels import POSITIVE, Labels

MAX_PSEUDO_LABELLED_ROWS = 20_000
MAX_VOTING_ROWS = 5_000


class BBSHR(CategoryWeightedHasher, BBSH):
    """BBSH's codes, with a weight for each bit of a query.

    Args:
        radius: a query's weights come from the training rows within this Hamming distance in each table, or from the
            nearest rows if there are none.
        voters: the number of nearest labelled rows that vote on a pseudo-label: a fraction, as published, or a count.
            For the other parameters, see `BBSH`.
    """

    _parameter_constraints: ClassVar[Constraints] = BBSH._parameter_constraints | {
        "radius": [NONNEGATIVE_INTEGER],
        "voters": [POSITIVE_INTEGER, Interval(RealNotInt, 0, 1, closed="both")],
    }

    def __init__(
        self,
        n_bits: int = 32,
        n_tables: int = 5,
        bag_share: float = 0.4,
        n_anchors: int | None = 300,
        regularization: float | None = None,
        deflation: float | None = None,
        alpha: float = 1.0,
        beta: float = -1.0,
        radius: int = 2,
        voters: float = 0.2,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_bits, n_tables, bag_share, n_anchors, regularization, deflation, alpha, beta, random_state)
        self.radius = radius
        self.voters = voters

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        super()._fit(X, labels, rng)
        unlabelled = sample_rows(np.delete(np.arange(len(X)), labels.rows), MAX_PSEUDO_LABELLED_ROWS, rng)
        voting = labels.select_positive_rows().sample_rows(MAX_VOTING_ROWS, rng)
        k = int(self.voters) if isinstance(self.voters, int | np.integer) else round(self.voters * len(voting.rows))
        pseudo_labels = assign_pseudo_labels(X[unlabelled] - self.mean_, X[voting.rows] - self.mean_, voting, k)
        positions, categories = (labels.matrix == POSITIVE).nonzero()
        self._fit_category_weights(
            X, np.concatenate([labels.rows[positions], unlabelled]), np.concatenate([categories, pseudo_labels])
        )

    def truncate_bits(self, n_bits: int) -> Self:
        truncated = super().truncate_bits(n_bits)
        is_kept = np.tile(np.arange(self.n_bits) < n_bits, self.n_tables)
        truncated.category_weights_ = self.category_weights_[:, is_kept]
        masked_words = self.reference_words_ & self._pack_table_words(is_kept[None])[0, :, :, None]
        truncated.reference_words_ = np.ascontiguousarray(masked_words[:, : -(-n_bits // 64)])
        return truncated

    def _get_neighborhood_size(self) -> tuple[int, int]:
        return min(self.radius, self.n_bits), 1


def assign_pseudo_labels(X: Vectors, Xl: Vectors, labels: Labels, k: int) -> Indices:
    """Return the majority label of each row's k nearest rows of Xl (Section 3.2.1). The nearest row breaks a tie."""
    k, positives = min(max(k, 1), len(Xl)), labels.to_positive_matrix()
    half_norms = np.einsum("ij,ij->i", Xl, Xl) / 2
    pseudo_labels = np.empty(len(X), np.intp)
    for start in range(0, len(X), 512):
        distances = half_norms - X[start : start + 512] @ Xl.T  # monotonic in the Euclidean distance
        votes = (distances <= np.partition(distances, k - 1)[:, k - 1, None]).astype(np.float32)
        votes[np.arange(len(votes)), distances.argmin(axis=1)] += 0.5
        pseudo_labels[start : start + 512] = (votes @ positives).argmax(axis=1)
    return pseudo_labels
