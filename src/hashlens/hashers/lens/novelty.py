"""Novelty detection: the probability that a row belongs to a class that has no labelled row.

A row's affinity is its graph kernel summed over the labelled rows. If every class were labelled, the leave-one-out
affinities of labelled rows would be distributed like those of all rows. Where the collection has more low-affinity rows
than that predicts, the excess is novel. This is a local false discovery rate, with the density ratio estimated by
isotonic regression.

Random labelling can also miss a small class. At each affinity, that has the probability of a labelled row being the
only one of its class: a local Good-Turing estimate.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, rel_entr

from hashlens.hashers.arrays import Indices, Mask, Vectors
from hashlens.hashers.lens.anchor_graph import AnchorEdges
from hashlens.hashers.lens.kernel import KernelInputs
from hashlens.metrics import Floats

CRITICAL_VALUE = 6.5  # a log-likelihood ratio that random labelling seldom reaches
REFERENCE_FRACTION = 0.6  # of the labelled rows, by highest affinity: their range is assumed to have no novel rows


class NoveltyDetector(NamedTuple):
    anchor_affinities: Vectors  # (anchors, 1)
    knots: Floats  # ascending affinities
    probabilities: Floats  # the novelty at each knot

    def predict_proba(self, edges: AnchorEdges) -> Vectors:
        affinities = edges.interpolate_values(self.anchor_affinities)[:, 0]
        return np.interp(affinities, self.knots, self.probabilities).astype(np.float32)


def fit_novelty_detector(
    inputs: KernelInputs, rows: Indices, sampling_weights: Vectors, is_singleton: Mask
) -> NoveltyDetector:
    """Return the detector with less novelty, of two hypotheses on how the labelled `rows` were sampled.

    One is uniform sampling. The other is stratified by class, where a row represents `sampling_weights` others.
    """
    hypotheses = np.ones_like(sampling_weights), sampling_weights / sampling_weights.mean()
    detectors = (_fit_weighted_detector(inputs, rows, weights, is_singleton) for weights in hypotheses)
    return min(detectors, key=lambda detector: detector.predict_proba(inputs.edges).mean())


def _fit_weighted_detector(
    inputs: KernelInputs, rows: Indices, weights: Vectors, is_singleton: Mask
) -> NoveltyDetector:
    anchor_affinities = (inputs.diffusion @ (inputs.edge_matrix[rows].T @ weights))[:, None]
    affinities = inputs.edges.interpolate_values(anchor_affinities)[:, 0].astype(float)
    affinities[rows] -= weights * inputs.compute_graph_diagonal(rows)  # leave-one-out
    order, labelled_order = np.argsort(affinities), np.argsort(affinities[rows])
    excess = _estimate_excess_fraction(np.bincount(rows, weights, len(affinities))[order].astype(float))
    singleton_rates = isotonic_regression(is_singleton[labelled_order], increasing=False).x
    good_turing = np.interp(affinities[order], affinities[rows[labelled_order]], singleton_rates)
    probabilities = 1 - (1 - excess) * (1 - good_turing)
    changes = np.flatnonzero(np.diff(probabilities.round(2)))  # a constant segment needs only its endpoints
    knots = np.unique([0, *changes, *(changes + 1)])
    return NoveltyDetector(anchor_affinities, affinities[order[knots]], probabilities[knots])


def _estimate_excess_fraction(label_weights: Floats) -> Floats:
    """Return the novel fraction at each row. `label_weights` is by ascending affinity, and 0 for unlabelled rows."""
    reference_start = np.searchsorted(label_weights.cumsum(), (1 - REFERENCE_FRACTION) * label_weights.sum())
    edges = isotonic_regression(label_weights).blocks
    observed, sizes = np.add.reduceat(label_weights, edges[:-1]), np.diff(edges)
    expected = label_weights[reference_start:].mean() * sizes
    excess = _compute_significance(label_weights) * np.maximum(1 - (observed + 0.5) / expected, 0)
    return np.repeat(np.maximum.accumulate(excess[::-1])[::-1], sizes)  # novelty never increases with affinity


def _compute_significance(label_weights: Floats) -> float:
    """Return the confidence, from 0 to 1, that low affinities have too few labels, by the Berk-Jones statistic."""
    expected = np.arange(1, len(label_weights) + 1) / (len(label_weights) + 1)
    observed = np.minimum(label_weights.cumsum() / label_weights.sum(), expected)
    effective_sample_size = label_weights.sum() ** 2 / (label_weights @ label_weights)
    divergence = (rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)).max()
    return float(expit(effective_sample_size * divergence - CRITICAL_VALUE))
