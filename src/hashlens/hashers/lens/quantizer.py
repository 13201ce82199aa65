"""The code's bits: residual quantization of the label scores, then ITQ on the residual of the features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from hashlens.hashers.arrays import Bits, Vectors
from hashlens.hashers.decoder import fit_linear_decoder
from hashlens.hashers.itq import fit_itq_rotation
from hashlens.hashers.pca import compute_principal_axes

MAX_DIMENSIONS = 192
MIN_SEPARATION = 1e-3  # a finer split would quantize rounding errors
SPLIT_ITERATIONS = 4
MAX_BITS_PER_LABEL = 8
ITQ_ITERATIONS = 10
MAX_LABEL_BIT_FRACTIONS = 5 / 8, 1 / 8  # at an unseen label probability of 0, and of 1


class ResidualQuantizer(NamedTuple):
    """Bit j splits the residual of the previous bits along `directions[j]`."""

    directions: Vectors  # (bits, labels)
    thresholds: Vectors  # (bits,)
    threshold_shifts: Vectors  # (bits, bits), lower triangular: what a 1 in an earlier bit adds to a threshold

    def encode(self, label_scores: Vectors) -> Bits:
        margins = self.directions @ label_scores.T - self.thresholds[:, None]
        for j, shifts in enumerate(self.threshold_shifts):  # invariant: rows before j contain their bits
            margins[j] = margins[j] > shifts[:j] @ margins[:j]
        return np.asarray(margins.T > 0)


class Quantizer(NamedTuple):
    """Label bits come first. Feature bits are ITQ on the part of the features that the label bits do not predict."""

    label_quantizer: ResidualQuantizer
    projections: Vectors  # (dimensions, feature bits)
    label_bit_offsets: Vectors  # (label bits, feature bits)
    thresholds: Vectors  # (feature bits,)

    def encode(self, label_scores: Vectors, unit_features: Vectors) -> Bits:
        label_bits = self.label_quantizer.encode(label_scores)
        projected = unit_features @ self.projections - label_bits.astype(np.float32) @ self.label_bit_offsets
        return np.hstack([label_bits, projected > self.thresholds])


def fit_quantizer(
    label_scores: Vectors, unit_features: Vectors, n_bits: int, unseen_probability: float, rng: np.random.Generator
) -> Quantizer:
    max_label_bits = int(np.interp(unseen_probability, (0, 1), MAX_LABEL_BIT_FRACTIONS) * n_bits)
    label_bit_count = min(MAX_BITS_PER_LABEL * int((label_scores.std(axis=0) > MIN_SEPARATION).sum()), max_label_bits)
    label_quantizer = fit_residual_quantizer(label_scores, label_bit_count)
    label_bits = label_quantizer.encode(label_scores)
    decoder = fit_linear_decoder(label_bits, unit_features).T
    residuals = unit_features - label_bits.astype(np.float32) @ decoder
    mean = residuals.mean(axis=0)
    residuals -= mean
    axes, _ = compute_principal_axes(residuals, n_bits - label_bit_count)
    projections = axes @ fit_itq_rotation(residuals @ axes, n_bits - label_bit_count, rng, ITQ_ITERATIONS)
    return Quantizer(label_quantizer, projections, decoder @ projections, mean @ projections)


def fit_residual_quantizer(label_scores: Vectors, n_bits: int) -> ResidualQuantizer:
    """Return a residual quantizer with two centroids per stage."""
    mean, deviations = label_scores.mean(axis=0), label_scores.std(axis=0)
    label_weights = np.maximum(deviations / deviations.max(initial=MIN_SEPARATION), 0.1)  # favors frequent labels
    axes = np.diag(label_weights)
    if len(axes) > MAX_DIMENSIONS:
        axes = axes @ compute_principal_axes((label_scores - mean) * label_weights, MAX_DIMENSIONS)[0]
    residuals = np.asfortranarray((label_scores - mean) @ axes)
    directions, steps = np.zeros((2, n_bits, axes.shape[1]), np.float32)
    thresholds, origin = np.ones(n_bits, np.float32), mean @ axes
    for j in range(n_bits):
        if (split := _fit_two_means(residuals)) is None:
            break
        directions[j], threshold = split
        bits = (residuals @ directions[j] > threshold).astype(np.float32)
        low, high = _compute_centroids(residuals, bits)
        thresholds[j], steps[j] = threshold + origin @ directions[j], high - low
        origin += low
        residuals = linalg.blas.sger(-1, bits - bits.mean(), steps[j], a=residuals, overwrite_a=True)
    return ResidualQuantizer(directions @ axes.T, thresholds, np.tril(directions @ steps.T, -1))


def _fit_two_means(residuals: Vectors) -> tuple[Vectors, float] | None:
    """Return the direction and threshold that split the centered `residuals`, or None if they are nearly zero."""
    projected: NDArray[np.floating] = residuals[:, np.einsum("ij,ij->j", residuals, residuals).argmax()]
    for _ in range(SPLIT_ITERATIONS):  # power iteration toward the principal axis
        projected = residuals @ (projected @ residuals / (np.linalg.norm(projected) + 1e-9) / len(projected))
    threshold = 0.0
    for _ in range(SPLIT_ITERATIONS):
        low, high = _compute_centroids(residuals, (projected > threshold).astype(np.float32))
        if (separation := np.linalg.norm(high - low)) < MIN_SEPARATION:
            return None
        direction = (high - low) / separation
        projected, threshold = residuals @ direction, float((high + low) @ direction / 2)
    return direction, threshold


def _compute_centroids(residuals: Vectors, bits: Vectors) -> tuple[Vectors, Vectors]:
    """Return the means of the centered `residuals` where `bits` is 0, and where it is 1."""
    total, count = bits @ residuals, float(bits.sum())
    return -total / max(len(bits) - count, 1), total / max(count, 1)
