"""Annotations that the other annotations contradict."""

from dataclasses import dataclass

import numpy as np

from hashlens.collection.curation.predictions import get_item_per_row
from hashlens.collection.learning.label_model import compute_sigmoid
from hashlens.collection.learning.row_sets import is_member
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.storage.records import Item
from hashlens.collection.storage.reviews import list_reviews

MIN_DISAGREEMENT = 0.8
MIN_POSITIVE_COUNT = 3
MIN_MEAN_POSITIVE_PROBABILITY = 0.5  # a positive is doubted only if the label's other positives are predicted this well


@dataclass(frozen=True)
class Doubt:
    """An annotation that is improbable, or that is held for review because its file may now be another photo."""

    item: Item
    label: str
    present: bool  # the annotation's value
    probability: float | None  # of the label, predicted without this annotation; None if it is held
    is_held: bool = False


def find_doubts(factory: PredictorFactory, count: int, label: str | None) -> list[Doubt]:
    """Return held annotations first, then the least probable ones that are not confirmed."""
    snapshot = factory.snapshot
    doubts = [Doubt(*review, None, is_held=True) for review in list_reviews(snapshot.catalog, count, label)]
    suspects = []
    for name in [label] if label else snapshot.label_counts:
        annotated = snapshot.get_annotated_rows(name)
        rows = np.concatenate([annotated.positives, annotated.negatives])
        is_positive = is_member(rows := rows[rows < factory.table.row_count], annotated.positives)
        if (positive_count := is_positive.sum()) < MIN_POSITIVE_COUNT:
            continue
        probabilities = compute_sigmoid(factory.compute_held_out_logits(factory.get_label_predictor(name), rows))
        others_mean = (probabilities[is_positive].sum() - probabilities) / (positive_count - 1)
        disagreements = np.abs(probabilities - is_positive)
        is_suspect = (disagreements >= MIN_DISAGREEMENT) & ~is_member(rows, annotated.confirmed)
        for index in np.flatnonzero(is_suspect & (~is_positive | (others_mean >= MIN_MEAN_POSITIVE_PROBABILITY))):
            suspects.append(
                (disagreements[index], int(rows[index]), name, bool(is_positive[index]), float(probabilities[index]))
            )
    suspects = sorted(suspects, reverse=True)[: count - len(doubts)]
    items = get_item_per_row(snapshot, np.array([suspect[1] for suspect in suspects], np.int64))
    return doubts + [Doubt(items[row], name, present, p) for _, row, name, present, p in suspects if row in items]
