"""The keyword conditions of a search, and the probability that all of them hold. Labels count as independent."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hashlens.collection.learning.features import Features, Floats
from hashlens.collection.learning.label_model import Logits
from hashlens.collection.learning.predictor import ANNOTATION_LOGIT, MAX_PREDICTED_LOGIT, Predictor
from hashlens.collection.learning.row_sets import NO_ROWS, merge_rows
from hashlens.collection.storage.embeddings import Rows
from hashlens.linalg import normalize_rows


@dataclass(frozen=True)
class Conditions:
    required: list[Predictor]
    alternatives: list[Predictor]  # at least one must hold
    excluded: list[Predictor]

    def __bool__(self) -> bool:
        return bool(self.required or self.alternatives or self.excluded)

    @property
    def included(self) -> list[Predictor]:
        return self.required + self.alternatives

    def compute_logits(self, features: Features) -> Logits:
        """Return the logit of each condition, of shape (conditions, rows)."""
        logits = [each.compute_logits(features) for each in self.required]
        logits += [-each.compute_logits(features) for each in self.excluded]
        if self.alternatives:
            logits.append(disjoin_logits(np.array([each.compute_logits(features) for each in self.alternatives])))
        return np.array(logits).reshape(len(logits), len(features.rows))

    def find_annotated_matches(self) -> Rows:
        """Return the rows whose annotations, weak ones included, satisfy every condition."""
        row_sets = [each.annotated.positives for each in self.required]
        for annotated in (each.annotated for each in self.excluded):
            # Weak negatives only break ties among positives: alone they would put every imported item first.
            weak_negatives = annotated.weak_negatives if self.included else NO_ROWS
            row_sets.append(merge_rows(annotated.negatives, annotated.implied_negatives, weak_negatives))
        if self.alternatives:
            row_sets.append(merge_rows(*(each.annotated.positives for each in self.alternatives)))
        return reduce(np.intersect1d, row_sets) if row_sets else NO_ROWS

    def find_positives(self) -> Rows:
        """Return the rows that are annotated as positive for any required or alternative keyword."""
        return merge_rows(*(each.annotated.positives for each in self.included))

    def list_directions(self) -> list[Floats]:
        """Return unit vectors, along one of which a row that satisfies the conditions scores high."""
        required = [normalize_rows(each.linear.weights) for each in self.required]
        excluded = [-normalize_rows(each.linear.weights) for each in self.excluded]
        branches = [[*required, normalize_rows(each.linear.weights)] for each in self.alternatives] or [required]
        directions = [sum(terms + excluded) for terms in branches if terms + excluded]
        if len(self.alternatives) > 1:  # a row that has several alternatives is the most probable
            directions.append(sum(directions))
        # A conjunction is limited by its rarest term, and a negation holds for most rows anyway.
        if len(required + excluded) + bool(self.alternatives) > 1:
            directions += [sum(terms) for terms in branches if excluded and len(terms) > 1]
            directions += [each.linear.weights for each in self.included]
        return [normalize_rows(np.asarray(direction, np.float32)) for direction in directions]


def disjoin_logits(logits: Logits) -> Logits:
    """Return the logit that any of several independent events occurs. Predictions never add up to an annotation.

    >>> disjoin_logits(np.array([[0.0, 30.0, 100.0], [0.0, 30.0, -100.0]])).round(3)
    array([  1.099,  40.   , 100.   ])
    """
    combined = -conjoin_logits(-logits)
    return np.where(logits.max(axis=0) > ANNOTATION_LOGIT / 2, combined, combined.clip(max=MAX_PREDICTED_LOGIT))


def conjoin_logits(logits: Logits) -> Logits:
    """Return the logit that all of several independent events occur, from their logits of shape (events, rows).

    >>> conjoin_logits(np.array([[0.0, 100.0], [0.0, 200.0]])).round(3)
    array([ -1.099, 100.   ])
    """
    if len(logits) == 1:
        return np.asarray(logits[0])
    log_probabilities = -np.logaddexp(0, -logits.clip(max=600)).sum(axis=0)
    return np.asarray(log_probabilities - np.log(-np.expm1(log_probabilities)))
