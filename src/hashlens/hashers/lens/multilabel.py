"""Overlapping labels: a regression and a Platt sigmoid per label, fitted on that label's known cells.

Annotated search results can be nearly all positives, and then say nothing about the rest of the collection. A random
background sample is then added as low-weight negatives, except for those of its rows that score like positives.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hashlens.hashers.arrays import Indices, Vectors, sample_rows
from hashlens.hashers.labels import NEGATIVE, POSITIVE, UNKNOWN, LabelMatrix, Labels
from hashlens.hashers.lens.anchor_graph import AnchorEdges
from hashlens.hashers.lens.kernel import (
    MAX_LANDMARKS,
    Hyperparameters,
    KernelInputs,
    KernelRegressor,
    NystromBasis,
    sample_balanced_rows,
)
from hashlens.hashers.lens.label_groups import LabelGroup, build_label_groups
from hashlens.hashers.lens.platt_scaling import fit_sigmoids
from hashlens.hashers.lens.query_weights import estimate_unseen_label_probability
from hashlens.hashers.lens.ridge import RidgeSolver
from hashlens.hashers.lens.selection_bias import UnlabelledSample, fit_calibrated_regression
from hashlens.hashers.lens.tuning import MAX_TUNING_ROWS, tune_hyperparameters
from hashlens.hashers.lens.weak_negatives import estimate_omitted_positives
from hashlens.linalg import normalize_rows

BACKGROUND_ROWS = 300
MAX_TUNING_LABELS = 32
LABEL_BLOCK_SIZE = 128  # bounds the memory of a solve
MAX_UNLABELLED_SAMPLE_ROWS = 5000
BIASED_UNSEEN_PROBABILITY = 0.3  # added to the unseen label probability at a selection bias of 1
# With no nearby negatives, a larger graph weight propagates a label into neighboring classes.
BIASED_HYPERPARAMETERS = Hyperparameters(graph_weight=0.125)


class MultilabelClassifier(NamedTuple):
    regressor: KernelRegressor
    slopes: Vectors
    intercepts: Vectors
    exclusive: bool
    unseen_label_probability: float  # that the labels do not describe a query

    def predict_proba(self, features: Vectors, edges: AnchorEdges) -> Vectors:
        return self.calibrate_scores(self.regressor.predict_scores(features, edges))

    def calibrate_scores(self, scores: Vectors) -> Vectors:
        """Convert `scores` to probabilities in place, and return them."""
        scores *= self.slopes
        scores += self.intercepts
        expit(scores, out=scores)
        if self.exclusive:
            scores /= np.maximum(scores.sum(axis=1, keepdims=True), 1)
        return scores


def fit_multilabel(
    inputs: KernelInputs, labels: Labels, rng: np.random.Generator
) -> tuple[MultilabelClassifier, Vectors]:
    """Return the classifier, and the labelled rows' leave-one-out probabilities."""
    background = sample_rows(np.arange(len(inputs.features)), BACKGROUND_ROWS, rng)
    rows = np.union1d(labels.rows, background)
    labelled = np.searchsorted(rows, labels.rows)
    matrix = np.full((len(rows), len(labels.classes)), UNKNOWN, np.int8)
    is_weak = np.zeros(matrix.shape, bool)
    matrix[labelled], is_weak[labelled] = labels.matrix, labels.get_weak_mask()
    if labels.exclusive:
        matrix[(matrix == UNKNOWN) & (matrix == POSITIVE).any(axis=1, keepdims=True)] = NEGATIVE
    directions = normalize_rows(inputs.features[rows]) - normalize_rows(inputs.features).mean(axis=0)
    groups = build_label_groups(matrix, directions, np.searchsorted(rows, background))

    hyperparameters = _tune_on_largest_group(inputs, rows, matrix, groups, rng)
    used = np.unique(np.concatenate([group.rows for group in groups]))
    landmarks = used[sample_balanced_rows(matrix[used], MAX_LANDMARKS, rng)]
    basis = NystromBasis(inputs, rows[landmarks], hyperparameters)
    design = basis.compute_design_matrix(rows)
    unlabelled = np.delete(np.arange(len(inputs.features)), labels.rows)
    is_biased = any(group.selection_bias for group in groups)
    sampled = sample_rows(unlabelled, MAX_UNLABELLED_SAMPLE_ROWS if is_biased else 0, rng)
    sample = UnlabelledSample(basis.compute_design_matrix(sampled), len(unlabelled) / max(len(sampled), 1))
    coefficients = np.zeros((design.shape[1], matrix.shape[1]), np.float32)
    sigmoids = np.zeros((2, matrix.shape[1]), np.float32)
    held_out, is_unused = np.zeros(matrix.shape, np.float32), np.ones(matrix.shape, bool)
    residual_variance = basis.compute_residual_variance(rows, design)
    for group in groups:
        noise = hyperparameters.noise / group.row_weights + residual_variance[group.rows]
        solver = RidgeSolver(design if len(group.rows) == len(rows) else design[group.rows], noise)
        for block in np.split(group.columns, range(LABEL_BLOCK_SIZE, len(group.columns), LABEL_BLOCK_SIZE)):
            cells = np.ix_(group.rows, block)
            result = fit_calibrated_regression(solver, group, matrix[cells], sample)
            coefficients[:, block], held_out[cells], sigmoids[:, block], is_unused[cells] = *result, False
            if is_weak[cells].any():  # the regression is linear in its targets, so their change is fitted alone
                omitted = estimate_omitted_positives(held_out[cells], sigmoids[:, block], is_weak[cells])
                coefficients[:, block] += solver.fit(omitted)[0]
    if is_unused[labelled].any():
        np.copyto(held_out, design @ coefficients, where=is_unused)
    counts = (matrix == POSITIVE).sum(axis=0)
    mean_bias = sum(group.selection_bias * counts[group.columns].sum() for group in groups) / max(counts.sum(), 1)
    unseen = estimate_unseen_label_probability(counts) + BIASED_UNSEEN_PROBABILITY * float(mean_bias)
    regressor = basis.build_regressor(coefficients, np.where(is_weak[landmarks], UNKNOWN, matrix[landmarks]))
    classifier = MultilabelClassifier(regressor, sigmoids[0], sigmoids[1], labels.exclusive, unseen)
    return classifier, classifier.calibrate_scores(held_out[labelled])


def _tune_on_largest_group(
    inputs: KernelInputs, rows: Indices, matrix: LabelMatrix, groups: list[LabelGroup], rng: np.random.Generator
) -> Hyperparameters:
    """Return the hyperparameters that best predict the group with the most positives."""
    counts = (matrix == POSITIVE).sum(axis=0)
    group = max(groups, key=lambda group: counts[group.columns].sum())
    if group.selection_bias > 0.5:  # the loss on a biased sample does not estimate the loss on the collection
        return BIASED_HYPERPARAMETERS
    sample = sample_rows(np.arange(len(group.rows)), MAX_TUNING_ROWS, rng)
    columns = group.columns[np.argsort(-counts[group.columns])[:MAX_TUNING_LABELS]]
    cells = matrix[np.ix_(group.rows[sample], columns)]
    is_positive, cell_weights = cells == POSITIVE, (cells != UNKNOWN).astype(np.float32)

    def compute_log_loss(scores: Vectors) -> Vectors:
        slopes, intercepts = fit_sigmoids(scores, is_positive, cell_weights)
        losses = np.logaddexp(0, (slopes * scores + intercepts) * (1 - 2 * is_positive))
        return np.asarray((cell_weights * losses).sum(axis=1))

    targets, row_weights = is_positive.astype(np.float32), group.row_weights[sample]
    return tune_hyperparameters(inputs, rows[group.rows[sample]], targets, row_weights, compute_log_loss)
