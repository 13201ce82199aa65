"""The kernel, a Gaussian on PCA features plus diffusion on the anchor graph, and its Nyström approximation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from hashlens.hashers.anchors import to_sparse
from hashlens.hashers.arrays import Indices, Vectors
from hashlens.hashers.labels import NEGATIVE, POSITIVE, LabelMatrix
from hashlens.hashers.lens.anchor_graph import AnchorEdges
from hashlens.hashers.lens.pca_features import compute_axis_scales, project_to_sphere, split_into_chunks
from hashlens.hashers.lens.ridge import compute_inverse_cholesky

MAX_LANDMARKS = 1500
DUPLICATE_TOLERANCE = 1e-4  # the cosine distance below which a row is a duplicate of a landmark
JITTER = 2e-3  # duplicate rows make the kernel matrix singular


class Hyperparameters(NamedTuple):
    """The kernel's and the regression's hyperparameters, with the values that tuning starts from."""

    graph_weight: float = 0.5  # relative to the Gaussian kernel
    dimension_count: int = 128
    whitening: float = 0.0
    gamma: float = 4.0
    noise: float = 0.1


class KernelRegressor(NamedTuple):
    """A fitted regression, whose score is near 1 for a positive and near 0 for a negative."""

    axis_scales: Vectors
    landmarks: Vectors
    gamma: float
    landmark_coefficients: Vectors  # (landmarks, labels)
    anchor_coefficients: Vectors  # (anchors, labels)
    landmark_residuals: Vectors  # (landmarks, labels): the correction from the smooth fit to the annotation

    def predict_scores(self, features: Vectors, edges: AnchorEdges) -> Vectors:
        kernel = compute_gaussian_kernel(project_to_sphere(features, self.axis_scales), self.landmarks, self.gamma)
        scores = kernel @ self.landmark_coefficients + edges.interpolate_values(self.anchor_coefficients)
        nearest = kernel.argmax(axis=1)  # a labelled row, or a duplicate of one, scores as it was annotated
        duplicates = np.flatnonzero(kernel[np.arange(len(kernel)), nearest] > np.exp(-self.gamma * DUPLICATE_TOLERANCE))
        scores[duplicates] += self.landmark_residuals[nearest[duplicates]]
        return scores


class KernelInputs:
    """The PCA features and the anchor graph of the training rows."""

    def __init__(self, features: Vectors, edges: AnchorEdges, diffusion: Vectors) -> None:
        self.features, self.edges, self.diffusion = features, edges, diffusion
        self.edge_matrix = to_sparse(*edges, len(diffusion))
        self.variances = features.var(axis=0)

    def compute_axis_scales(self, hyperparameters: Hyperparameters) -> Vectors:
        return compute_axis_scales(self.variances, hyperparameters.dimension_count, hyperparameters.whitening)

    def predict_scores(self, regressor: KernelRegressor, rows: Indices) -> Vectors:
        chunks = (rows[chunk] for chunk in split_into_chunks(len(rows)))
        return np.concatenate(
            [regressor.predict_scores(self.features[chunk], self.edges.select_rows(chunk)) for chunk in chunks]
        )

    def compute_anchor_kernel(self, rows: Indices) -> Vectors:
        """Return the graph kernel between every anchor and `rows`."""
        return np.ascontiguousarray((self.edge_matrix[rows] @ self.diffusion).T)

    def compute_graph_diagonal(self, rows: Indices) -> Vectors:
        """Return the graph kernel between each of `rows` and itself."""
        anchors, weights = self.edges.select_rows(rows)
        blocks = self.diffusion[anchors[:, :, None], anchors[:, None, :]]
        return np.asarray(np.einsum("ij,ijk,ik->i", weights, blocks, weights))


class NystromBasis:
    """A feature map whose inner products equal the kernel among the landmarks, and approximate it elsewhere."""

    def __init__(self, inputs: KernelInputs, landmark_rows: Indices, hyperparameters: Hyperparameters) -> None:
        self.inputs, self.landmark_rows, self.hyperparameters = inputs, landmark_rows, hyperparameters
        self.axis_scales = inputs.compute_axis_scales(hyperparameters)
        self.landmarks = project_to_sphere(inputs.features[landmark_rows], self.axis_scales)
        self.anchor_kernel = hyperparameters.graph_weight * inputs.compute_anchor_kernel(landmark_rows)
        gram = self._compute_kernel(landmark_rows)
        self.jitter = JITTER * (1 + hyperparameters.graph_weight)
        gram.flat[:: len(gram) + 1] += self.jitter
        self.whitener = compute_inverse_cholesky(gram)

    def compute_design_matrix(self, rows: Indices) -> Vectors:
        design = np.empty((len(rows), len(self.landmarks)), np.float32)
        for chunk in split_into_chunks(len(rows)):
            kernel = self._compute_kernel(rows[chunk])
            design[chunk] = blas.strmm(1, self.whitener, kernel.T, lower=True, overwrite_b=True).T
        return design

    def compute_residual_variance(self, rows: Indices, design: Vectors) -> Vectors:
        """Return each row's prior variance that the approximation misses, which is 0 for a landmark.

        It is added to the noise, as in Snelson and Ghahramani's FITC; otherwise the regression overfits such rows.
        """
        variance = 1 + self.hyperparameters.graph_weight * self.inputs.compute_graph_diagonal(rows)
        return np.asarray(np.maximum(variance - np.einsum("ij,ij->i", design, design) - 2 * self.jitter, 0))

    def build_regressor(self, coefficients: Vectors, landmark_labels: LabelMatrix) -> KernelRegressor:
        duals, gamma = self.whitener.T @ coefficients, self.hyperparameters.gamma
        fitted = self._compute_kernel(self.landmark_rows) @ duals
        is_positive, is_negative = landmark_labels == POSITIVE, landmark_labels == NEGATIVE
        residuals = np.maximum(1 - fitted, 0) * is_positive - np.maximum(fitted, 0) * is_negative
        return KernelRegressor(self.axis_scales, self.landmarks, gamma, duals, self.anchor_kernel @ duals, residuals)

    def _compute_kernel(self, rows: Indices) -> Vectors:
        points = project_to_sphere(self.inputs.features[rows], self.axis_scales)
        kernel = compute_gaussian_kernel(points, self.landmarks, self.hyperparameters.gamma)
        kernel += self.inputs.edge_matrix[rows] @ self.anchor_kernel
        return kernel


def compute_gaussian_kernel(points: Vectors, landmarks: Vectors, gamma: float) -> Vectors:
    """Return exp(-gamma · distance² / 2) for unit vectors, for which distance² / 2 = 1 - cosine."""
    exponents = (gamma * points) @ landmarks.T
    exponents -= gamma
    return np.exp(exponents, out=exponents)


def sample_balanced_rows(matrix: LabelMatrix, count: int, rng: np.random.Generator) -> Indices:
    """Return up to `count` ascending row indices, with about equally many positives of each label."""
    if len(matrix) <= count:
        return np.arange(len(matrix))
    rows, columns = np.nonzero(matrix == POSITIVE)
    # A row's stratum is its rarest label. The rows with no positive form one more stratum.
    stratum_sizes = np.full(len(matrix), len(matrix) - len(np.unique(rows)) or len(matrix))
    stratum_sizes[rows] = len(matrix)
    np.minimum.at(stratum_sizes, rows, np.bincount(columns)[columns])
    return np.sort(np.argsort(stratum_sizes * rng.random(len(matrix)))[:count])
