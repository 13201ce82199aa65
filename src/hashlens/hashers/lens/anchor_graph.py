"""The anchor graph (Liu, He and Chang, ICML 2010), which propagates labels through clusters of unlabelled rows."""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.anchors import compute_gaussian_weights, estimate_bandwidth, find_nearest, fit_anchors, to_sparse
from hashlens.hashers.arrays import Indices, Vectors
from hashlens.hashers.lens.pca_features import compute_axis_scales, project_to_sphere
from hashlens.hashers.lens.ridge import invert_positive_definite

MAX_ANCHORS = 1500
ROWS_PER_ANCHOR = 8
NEIGHBOR_COUNT = 3
DIMENSION_COUNT = 96
DAMPING_FACTOR = 0.98  # the probability that a random walk continues


class AnchorEdges(NamedTuple):
    """Each row's nearest anchors, and edge weights that sum to 1: both (rows, NEIGHBOR_COUNT)."""

    anchors: Indices
    weights: Vectors

    def select_rows(self, rows: Indices) -> AnchorEdges:
        return AnchorEdges(self.anchors[rows], self.weights[rows])

    def interpolate_values(self, anchor_values: Vectors) -> Vectors:
        """Return each row's weighted mean of `anchor_values`, which is (anchors, columns)."""
        return np.asarray(np.einsum("ik,ikc->ic", self.weights, anchor_values[self.anchors]))


class AnchorGraph(NamedTuple):
    axis_scales: Vectors
    anchors: Vectors
    bandwidth: float

    def find_edges(self, features: Vectors) -> AnchorEdges:
        points = project_to_sphere(features, self.axis_scales)
        anchors, squared_distances = find_nearest(points, self.anchors, NEIGHBOR_COUNT)
        return AnchorEdges(anchors, compute_gaussian_weights(squared_distances, self.bandwidth))


def fit_anchor_graph(features: Vectors, rng: np.random.Generator) -> tuple[AnchorGraph, AnchorEdges]:
    """Return the graph, and the edges of the training rows."""
    axis_scales = compute_axis_scales(features.var(axis=0), DIMENSION_COUNT)
    points = project_to_sphere(features, axis_scales)
    anchor_count = int(np.clip(len(features) // ROWS_PER_ANCHOR, 16, MAX_ANCHORS))
    anchors = fit_anchors(points, anchor_count, rng, iteration_count=4, rows_per_anchor=12)
    nearest, squared_distances = find_nearest(points, anchors, NEIGHBOR_COUNT)
    bandwidth = max(estimate_bandwidth(squared_distances[:, :1]), 1e-6)
    edges = AnchorEdges(nearest, compute_gaussian_weights(squared_distances, bandwidth))
    return AnchorGraph(axis_scales, anchors, bandwidth), edges


def compute_diffusion_kernel(edges: AnchorEdges, anchor_count: int) -> Vectors:
    """Return the inner products of random walks' visit counts, (anchors, anchors), scaled to a mean diagonal of 1."""
    Z = to_sparse(*edges, anchor_count)
    adjacency = (Z.T @ Z).toarray()
    degree = adjacency.sum(axis=1)
    scale = (degree + 0.1) ** -0.5  # an anchor may have degree 0
    adjacency *= scale * scale[:, None]
    visits = invert_positive_definite(np.eye(anchor_count, dtype=np.float32) - DAMPING_FACTOR * adjacency)
    visits = visits * scale[:, None]
    kernel = visits @ visits.T
    stationary = degree / degree.sum()
    uncentered_diagonal, row_means = stationary @ kernel.diagonal(), kernel @ stationary
    kernel += stationary @ row_means - row_means - row_means[:, None]  # centering removes the stationary component
    return np.asarray(kernel / max(stationary @ kernel.diagonal(), 1e-3 * uncentered_diagonal))
