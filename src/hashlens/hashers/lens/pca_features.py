"""PCA features: the coordinates of a row on the collection's principal axes. They are the input of all later stages."""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.arrays import Vectors, compute_mean_row, sample_rows
from hashlens.hashers.pca import compute_principal_axes
from hashlens.linalg import normalize_rows

MAX_PCA_ROWS = 10_000
CHUNK_ROWS = 512  # a chunk's kernel values fit in the CPU cache


class PCAProjection(NamedTuple):
    """A projection whose output has mean 0 and mean squared norm 1."""

    uses_square_root: bool  # the Hellinger distance suits nonnegative data, such as histograms and pixels
    mean: Vectors  # (features,)
    axes: Vectors  # (features, dimensions), in descending order of variance

    def transform(self, X: Vectors) -> Vectors:
        centered = _compute_square_root(X) if self.uses_square_root else X.copy()
        centered -= self.mean
        return centered @ self.axes


def fit_pca(X: Vectors, dimension_count: int, rng: np.random.Generator) -> PCAProjection:
    sample = sample_rows(X, MAX_PCA_ROWS, rng)
    uses_square_root = bool(sample.min() >= 0)
    sample = _compute_square_root(sample) if uses_square_root else sample
    mean = compute_mean_row(sample)
    centered = sample - mean
    scale = float(np.abs(centered).max()) or 1.0  # keeps the squares within float32's range
    centered /= scale
    axes, variances = compute_principal_axes(centered, dimension_count)
    return PCAProjection(uses_square_root, mean, axes / (scale * float(np.sqrt(variances.sum())) or 1.0))


def split_into_chunks(row_count: int) -> list[slice]:
    """Return slices that cover `row_count` rows. There is at least one, so that the results can be concatenated."""
    return [slice(start, start + CHUNK_ROWS) for start in range(0, max(row_count, 1), CHUNK_ROWS)]


def project_to_sphere(features: Vectors, axis_scales: Vectors) -> Vectors:
    """Return the leading features times `axis_scales`, with a constant coordinate prepended, at unit norm.

    The constant preserves information about a row's norm, while outliers stay bounded.
    """
    augmented = np.ones((len(features), len(axis_scales) + 1), np.float32)
    np.multiply(features[:, : len(axis_scales)], axis_scales, out=augmented[:, 1:])
    return normalize_rows(augmented)


def compute_axis_scales(variances: Vectors, dimension_count: int, whitening: float = 0.0) -> Vectors:
    """Return `variance ** -whitening` for each leading axis, normalized to keep the mean squared norm at 1."""
    leading_variances = variances[:dimension_count] + 1e-6
    scales = leading_variances**-whitening
    return np.asarray(scales / np.sqrt(leading_variances @ scales**2), np.float32)


def _compute_square_root(X: Vectors) -> Vectors:
    clipped: Vectors = np.maximum(X, 0)
    return np.sqrt(clipped, out=clipped)
