"""The rows that one label's model is fitted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.boxes import compute_region_shares
from hashlens.collection.learning.features import Features, Floats, count_instances, has_regions, make_instance_priors
from hashlens.collection.learning.label_model import LinearModel, compute_sigmoid
from hashlens.collection.learning.row_sets import is_member, merge_rows, subsample_rows
from hashlens.collection.learning.sample import CollectionSample
from hashlens.collection.storage.embeddings import EmbeddingTable
from hashlens.collection.storage.label_state import AnnotatedRows

# Annotations follow searches, so they say nothing about most of the collection. Random items stand in for it.
BACKGROUND_SIZE = 200
BACKGROUND_WEIGHT = 0.1
WEAK_NEGATIVE_WEIGHT = 0.5
# The probability that a true positive is among such negatives anyway. It bounds the loss of a confident positive.
BACKGROUND_NOISE, WEAK_NEGATIVE_NOISE = 0.2, 0.05
# Rows of each kind beyond these counts are subsampled and reweighted, which bounds the time of a fit.
MAX_ROWS = 4096
MAX_ROWS_WITH_REGIONS = 512
# If a name matches more than this share of the background, rows with lower logits may be positives too.
COMMON_SHARE, LOGITS_PER_EXCESS_SHARE = 0.3, 8.0
BOX_SHARE = 0.8  # of a boxed positive's pooling weight; the rest allows for other instances in the image


@dataclass(frozen=True, eq=False)
class TrainingSet:
    features: Features
    is_positive: NDArray[np.bool_]
    sample_weights: Floats
    instance_priors: Floats  # (rows, instances)
    log_noise_rates: Floats
    annotated_count: int  # the rows after these are the background
    targets: Floats  # 1 or 0; for a background row that the text prior finds plausible, its probability

    def compute_losses(self, logits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each row's weighted negative log-likelihood, and its derivative by the logit."""
        # A negative has the likelihood 1 - p + noise * p, which is sigmoid(-logit) / sigmoid(-logit - log(noise)).
        shifted = logits + self.log_noise_rates
        plain_term, noise_term = np.logaddexp(0, logits), np.logaddexp(0, shifted)
        losses = plain_term - self.targets * logits - (1 - self.targets) * noise_term
        errors = np.exp(logits - plain_term) - self.targets - (1 - self.targets) * np.exp(shifted - noise_term)
        return self.sample_weights * losses, self.sample_weights * errors

    def remove_text_targets(self) -> TrainingSet:
        return replace(self, targets=self.is_positive.astype(np.float32))


def build_training_set(
    table: EmbeddingTable, sample: CollectionSample, annotated: AnnotatedRows, text_prior: LinearModel | None
) -> TrainingSet:
    kinds = annotated.positives, annotated.negatives, annotated.implied_negatives, annotated.weak_negatives
    row_sets, weights = [], []
    for kind, weight in zip(kinds, (1, 1, 1, WEAK_NEGATIVE_WEIGHT), strict=True):
        rows = kind[kind < table.row_count]
        row_sets.append(subsample_rows(rows, MAX_ROWS_WITH_REGIONS if has_regions(table) else MAX_ROWS))
        weights.append(weight * len(rows) / max(len(row_sets[-1]), 1))
    background = sample.rows[~is_member(sample.rows, merge_rows(*kinds))][:BACKGROUND_SIZE]
    rows = np.concatenate([*row_sets, background])
    counts = [*map(len, row_sets), len(background)]
    sample_weights = np.repeat(np.array([*weights, BACKGROUND_WEIGHT], np.float32), counts)
    log_noise_rates = np.repeat(
        np.array([-np.inf] * 3 + [*np.log([WEAK_NEGATIVE_NOISE, BACKGROUND_NOISE])], np.float32), counts
    )
    priors = np.tile(make_instance_priors(count_instances(table)), (len(rows), 1))
    for index, row in enumerate(row_sets[0].tolist() if has_regions(table) else ()):
        if boxes := annotated.boxes.get(row):
            priors[index] *= 1 - BOX_SHARE
            priors[index, 1:] += BOX_SHARE * compute_region_shares(table.encoder.region_boxes, boxes)
    features, annotated_count = Features(table, rows), sum(counts[:-1])
    is_positive = np.arange(len(rows)) < counts[0]
    targets = is_positive.astype(np.float32)
    if text_prior:  # were the background all negative, one annotation of a common thing would make the rest improbable
        logits = text_prior.compute_logits(features)[annotated_count:]
        excess_share = max((logits > 0).sum() / max(len(logits), 1) - COMMON_SHARE, 0)
        targets[annotated_count:] = compute_sigmoid(logits) * (logits > -LOGITS_PER_EXCESS_SHARE * excess_share)
    return TrainingSet(features, is_positive, sample_weights, priors, log_noise_rates, annotated_count, targets)
