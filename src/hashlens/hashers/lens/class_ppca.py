"""A probabilistic PCA per class (Tipping and Bishop, 1999), with each row's scale left free.

A hundred labels cannot estimate a class's covariance. Thousands of pseudo-labelled rows can, even if many are wrong.
"""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.arrays import Indices, Vectors
from hashlens.hashers.pca import compute_leading_eigenvectors
from hashlens.linalg import normalize_rows

DIMENSION_COUNT = 128
MAX_RANK = 24
MAX_TOTAL_AXES = 512  # over all classes: bounds the cost of encoding a row
MIN_ROWS_PER_AXIS = 20


class ClassPPCA(NamedTuple):
    means: Vectors  # (classes, dimensions)
    axes: Vectors  # (dimensions, classes × rank), each scaled by sqrt(1 - noise variance / its variance)
    offsets: Vectors  # (classes × rank,): the projections of `means` on `axes`
    log_determinants: Vectors  # (classes,): per dimension, of the covariance relative to the noise variance

    def score_classes(self, features: Vectors) -> Vectors:
        """Return each row's log-likelihood under each class, up to a scale, centered over the classes."""
        V, class_count = normalize_rows(features[:, : len(self.axes)]), len(self.means)
        projected = (V @ self.axes - self.offsets).reshape(len(V), class_count, len(self.offsets) // class_count)
        squared_distances = 1 - 2 * V @ self.means.T + np.einsum("ij,ij->i", self.means, self.means)
        mahalanobis = np.maximum(squared_distances - np.einsum("ijk,ijk->ij", projected, projected), 1e-4)
        log_likelihoods = -np.log(mahalanobis) - self.log_determinants
        return np.asarray(log_likelihoods - log_likelihoods.mean(axis=1, keepdims=True))


def fit_class_ppca(features: Vectors, y: Indices, class_count: int) -> ClassPPCA:
    """Return the fitted model. Every class must occur in `y`."""
    V = normalize_rows(features[:, :DIMENSION_COUNT])
    dim = V.shape[1]
    rank = min(MAX_RANK, dim // 4, MAX_TOTAL_AXES // class_count, len(V) // (MIN_ROWS_PER_AXIS * class_count))
    members = np.split(V[np.argsort(y, kind="stable")], np.bincount(y, minlength=class_count).cumsum()[:-1])
    means = np.stack([rows.mean(axis=0) for rows in members])
    axes, log_determinants = np.zeros((class_count, dim, rank), np.float32), np.zeros(class_count, np.float32)
    if rank:
        deviations = V - means[y]
        pooled_covariance = deviations.T @ deviations / len(V) + 1e-6 * np.eye(dim, dtype=np.float32)
        for index, rows in enumerate(members):
            centered = rows - means[index]
            directions, variances = compute_leading_eigenvectors(centered.T @ centered + dim * pooled_covariance, dim)
            ratios = variances[:rank] / variances[rank:].mean()
            axes[index] = directions[:, :rank] * np.sqrt(np.maximum(1 - 1 / ratios, 0))
            log_determinants[index] = np.log(ratios).sum() / dim
    offsets = np.einsum("cd,cdr->cr", means, axes).ravel()
    return ClassPPCA(means, axes.transpose(1, 0, 2).reshape(dim, -1), offsets, log_determinants)
