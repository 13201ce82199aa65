"""Sequential projection learning: the base class of SPLH, DCH, BSPLH, BBSH and BBSHR.

A table's bits are learned one at a time. Each projection is the top eigenvector of

    M = Xl' S Xl / n_labelled²  +  λ · X'X / n

where S weights the pairs of labelled rows Xl. After each bit, misclassified pairs gain weight in S (the methods differ
in this update), X is deflated along the projection, and Xl is partly deflated. The features are either the vectors
themselves (the linear form) or their weights on anchors, which each table fits separately (the anchored form).
"""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from itertools import islice
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from hashlens.hashers.anchors import compute_gaussian_weights, estimate_bandwidth, find_nearest, fit_anchors, to_sparse
from hashlens.hashers.arrays import Bits, Indices, Vectors, compute_mean_row, sample_rows, to_signs
from hashlens.hashers.base import FRACTION, NONNEGATIVE_REAL, POSITIVE_INTEGER, Constraints, Hasher
from hashlens.hashers.labels import Labels
from hashlens.hashers.pairs import compute_similarity_matrix
from hashlens.hashers.pca import compute_principal_axes
from hashlens.hashers.projections import PairUpdate, iterate_projections
from hashlens.metrics import average_precision

type TrainingPairs = tuple[Labels, Vectors]  # a sample of the labelled rows, and their S

NEAREST_ANCHOR_COUNT = 3
ANCHOR_AXIS_COUNT = 64  # anchors lie in the span of this many principal axes
LINEAR_AXIS_COUNT = 128  # hyperplanes lie in the span of this many, or of 2 · n_bits if that is more
MAX_PCA_ROWS = 5_000
MAX_PAIRED_ROWS = 3000
MAX_UNBAGGED_ROWS = 12_000
REGULARIZATION_GRID = (0.003, 0.01, 0.03, 0.1, 0.3)
VALIDATION_BITS = 32
MAX_VALIDATION_ROWS = 1000
FALLBACK_REGULARIZATION = 0.3  # with too few labels for validation, the unsupervised term gets the most weight


class SequentialHasher(Hasher):
    """A subclass defines the update of S (`_make_pair_update`), and may override each table's training data."""

    needs_labels = True
    _parameter_constraints: ClassVar[Constraints] = Hasher._parameter_constraints | {
        "n_tables": [POSITIVE_INTEGER],
        "n_anchors": [POSITIVE_INTEGER, None],
        "regularization": [NONNEGATIVE_REAL, None],
        "deflation": [FRACTION, None],
    }

    n_tables: int = 1
    n_anchors: int | None
    regularization: float | None
    deflation: float | None

    @abstractmethod
    def _make_pair_update(self, S: Vectors) -> PairUpdate:
        """Return the stateful update rule for one table, starting from S."""

    def _sample_bag(self, row_count: int, labels: Labels, rng: np.random.Generator) -> Indices:
        """Return the rows that represent X in one table."""
        return sample_rows(np.arange(row_count), MAX_UNBAGGED_ROWS, rng)

    def _iterate_pairs(self, X: Vectors, labels: Labels, rngs: list[np.random.Generator]) -> Iterator[TrainingPairs]:
        """Yield each table's initial pairs. The generator is resumed only after the previous table is fitted."""
        for rng in rngs:
            sample = labels.sample_rows(MAX_PAIRED_ROWS, rng)
            yield sample, compute_similarity_matrix(sample.matrix)

    def truncate_bits(self, n_bits: int) -> Self:
        """Return a copy with the first `n_bits` of each table, which equals a fit with that `n_bits`."""
        self._check_fitted()
        check_scalar(n_bits, "n_bits", int, min_val=1, max_val=self.n_bits)
        truncated = copy(self)
        truncated.n_bits, truncated.code_bits_ = n_bits, n_bits * self.n_tables
        truncated.projections_, truncated.thresholds_ = self.projections_[..., :n_bits], self.thresholds_[:, :n_bits]
        return truncated

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        self.mean_ = compute_mean_row(X)
        axis_count = ANCHOR_AXIS_COUNT if self.n_anchors else max(LINEAR_AXIS_COUNT, 2 * self.n_bits)
        self.axes_, _ = compute_principal_axes(sample_rows(X, MAX_PCA_ROWS, rng) - self.mean_, axis_count)
        feature_count = self.axes_.shape[1]
        if self.n_anchors:
            feature_count = min(self.n_anchors, max(len(X) // 4, 16), len(X))  # several rows per anchor
            self.anchors_ = np.zeros((self.n_tables, feature_count, self.axes_.shape[1]), np.float32)
            self.bandwidths_ = np.ones(self.n_tables)
        self.projections_ = np.zeros((self.n_tables, feature_count, self.n_bits), np.float32)
        self.thresholds_ = np.zeros((self.n_tables, self.n_bits), np.float32)
        self.regularization_ = self.regularization
        rngs = rng.spawn(self.n_tables)  # one per table, so that fewer bits or tables give a prefix of the same code
        for table, pairs in enumerate(self._iterate_pairs(X, labels, rngs)):
            self._fit_table(table, X, self._sample_bag(len(X), labels, rngs[table]), pairs, rngs[table])

    def _fit_table(
        self, table: int, X: Vectors, bag_rows: Indices, pairs: TrainingPairs, rng: np.random.Generator
    ) -> None:
        rows, inverse = np.unique(bag_rows, return_inverse=True)
        bag = np.vstack([self._project_rows(X[chunk]) for chunk in np.array_split(rows, len(rows) // 1024 + 1)])[
            inverse
        ]
        if self.n_anchors:
            anchors = fit_anchors(bag, self.anchors_.shape[1], rng)
            self.anchors_[table] = np.resize(anchors, self.anchors_.shape[1:])
            sample = bag[:: len(bag) // 2000 + 1]
            self.bandwidths_[table] = estimate_bandwidth(find_nearest(sample, anchors, NEAREST_ANCHOR_COUNT)[1])
        tables, (labels, S) = slice(table, table + 1), pairs
        features = self._compute_features(bag, tables)
        mean = np.asarray(features.mean(axis=0), np.float32)
        covariance = _to_dense(features.T @ features / len(bag)) - np.outer(mean, mean)
        Xl = _to_dense(self._compute_features(self._project_rows(X[labels.rows]), tables)) - mean
        if self.regularization_ is None:
            self.regularization_ = self._select_regularization(Xl, S, covariance, rng.spawn(1)[0])
        regularizer = np.float32(self.regularization_) * covariance
        self.projections_[table] = self._learn_projections(Xl, S, regularizer, self.n_bits, rng)
        self.thresholds_[table] = mean @ self.projections_[table]

    def _learn_projections(
        self, Xl: Vectors, S: Vectors, regularizer: Vectors, n_bits: int, rng: np.random.Generator
    ) -> Vectors:
        deflation = (0.15 if self.n_anchors else 0.4) if self.deflation is None else self.deflation
        projections = iterate_projections(Xl, S, regularizer, self._make_pair_update(S), deflation, rng)
        return np.column_stack(list(islice(projections, n_bits)))

    def _select_regularization(self, Xl: Vectors, S: Vectors, covariance: Vectors, rng: np.random.Generator) -> float:
        """Return the λ with the best mAP on a third of the labelled rows, for a table trained on the rest."""
        order = rng.permutation(len(Xl))[:MAX_VALIDATION_ROWS]
        validation, train = order[: len(order) // 3], order[len(order) // 3 :]
        off_diagonal = ~np.eye(len(validation), dtype=bool)
        relevant, S_train = (S[np.ix_(validation, validation)] > 0) & off_diagonal, S[np.ix_(train, train)]
        if relevant.any(axis=1).sum() < 10:
            return FALLBACK_REGULARIZATION

        def compute_validation_map(regularization: float) -> float:
            regularizer = np.float32(regularization) * covariance
            H = to_signs(
                Xl[validation] @ self._learn_projections(Xl[train], S_train, regularizer, VALIDATION_BITS, rng) > 0
            )
            return float(np.nanmean(average_precision(np.where(off_diagonal, -H @ H.T, np.inf), relevant)))

        return max(REGULARIZATION_GRID, key=compute_validation_map)

    def _project_rows(self, X: Vectors) -> Vectors:
        return np.asarray(X @ self.axes_ - self.mean_ @ self.axes_)

    def _compute_features(self, projected: Vectors, tables: slice) -> Vectors | sparse.csr_array:
        """Return the input of the hash functions. With anchors it is (rows × tables, anchors of all `tables`)."""
        if not self.n_anchors:
            return projected
        table_count, anchor_count, _ = (anchors := self.anchors_[tables]).shape
        columns, squared_distances = find_nearest(projected, anchors, NEAREST_ANCHOR_COUNT)
        columns += anchor_count * np.arange(table_count)[:, None]
        weights = compute_gaussian_weights(squared_distances, self.bandwidths_[tables, None])
        return to_sparse(columns.reshape(-1, columns.shape[-1]), weights, table_count * anchor_count)

    def _compute_table_bits(self, projected: Vectors, tables: slice) -> Bits:
        W, thresholds = self.projections_[tables], self.thresholds_[tables].ravel()
        W = W.reshape(-1, self.n_bits) if self.n_anchors else np.hstack(list(W))
        responses = (self._compute_features(projected, tables) @ W).reshape(len(projected), len(thresholds))
        return np.asarray(responses > thresholds)  # Eq. 1

    def _bits(self, X: Vectors) -> Bits:
        return self._compute_table_bits(self._project_rows(X), slice(None))


def _to_dense(matrix: Vectors | sparse.csr_array) -> Vectors:
    return np.asarray(matrix.toarray() if isinstance(matrix, sparse.sparray) else matrix)
