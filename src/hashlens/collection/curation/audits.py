"""Audits of one label: sampling them, and reading their answers from the annotation log."""

from itertools import takewhile

import numpy as np

from hashlens.collection.curation.predictions import get_item_per_row
from hashlens.collection.learning import recall_estimation
from hashlens.collection.learning.predictor import Predictor, convert_to_probabilities, list_annotated_rows
from hashlens.collection.learning.recall_estimation import MAX_SAMPLE_SIZE, Array, AuditPopulation, RecallEstimate
from hashlens.collection.learning.row_sets import is_member
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.candidates import SearchScope, score_rows
from hashlens.collection.retrieval.conditions import Conditions
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.retrieval.search import find_probable_rows
from hashlens.collection.storage.audits import Audit, AuditEntry, SampledContent, read_audits
from hashlens.collection.storage.embeddings import Rows
from hashlens.collection.storage.records import Item

MAX_SCORED_ROWS = 300_000  # in a larger collection, rows below `MIN_SCORED_PROBABILITY` are sampled uniformly
MIN_SCORED_PROBABILITY = 0.1
RANDOM_SEED: int | None = None  # from the operating system, so that two audits are independent


def draw_audit(
    factory: PredictorFactory, label: str, sample_size: int
) -> tuple[list[Item], AuditPopulation, list[SampledContent]]:
    """Return a random sample of the items not annotated for `label`, and the data to record for it."""
    if not isinstance(sample_size, int | np.integer) or not 1 <= sample_size <= MAX_SAMPLE_SIZE:
        raise ValueError(f"An audit's size n must be from 1 to {MAX_SAMPLE_SIZE:,}, got {sample_size!r}.")
    snapshot, predictor = factory.snapshot, factory.get_label_predictor(label)
    scope = SearchScope(snapshot, factory.table, None, list_annotated_rows(annotated := predictor.annotated))
    if not len(rows := scope.list_rows()):
        raise ValueError(f'Every item is annotated for "{label}", so there is nothing to audit.')
    predicted = _predict_rows(factory, predictor, scope, rows)
    inclusion = recall_estimation.compute_inclusion_probabilities(predicted, sample_size)
    indices = recall_estimation.draw_sample(inclusion, np.random.default_rng(RANDOM_SEED))
    items = get_item_per_row(snapshot, rows[indices])
    population = AuditPopulation(
        snapshot.used_row_count, len(annotated.positives), len(rows), int((predicted >= 0.5).sum())
    )
    entries = [(items[rows[i]].content, inclusion[i], predicted[i]) for i in indices if rows[i] in items]
    return list(items.values()), population, entries


def list_pending_items(snapshot: Snapshot, label: str) -> list[Item]:
    entries = [
        entry
        for audit in read_audits(snapshot.catalog, label)[-1:]
        for entry in _resolve_answers(snapshot, label, audit)
    ]
    rows = np.array([entry.row for entry, answer in entries if answer is None], np.int64)
    return list(get_item_per_row(snapshot, rows).values())


def estimate_label_recall(snapshot: Snapshot, label: str) -> RecallEstimate | None:
    """Return the estimate of the latest audit; of an earlier one while only that has enough answers.

    Only the answers before the first unanswered item count. Later ones may have come from searches, which favour
    positives.
    """
    best, is_best_usable = None, False
    for audit in read_audits(snapshot.catalog, label):
        entries = _resolve_answers(snapshot, label, audit)
        answers = list(takewhile(lambda answer: answer is not None, (answer for _, answer in entries)))
        is_usable = len(answers) >= min(recall_estimation.MIN_ANSWER_COUNT, len(entries))
        if answers and (is_usable or not is_best_usable):
            best, is_best_usable = (audit, entries, answers), is_usable
    if best is None:
        return None
    audit, entries, answers = best
    inclusion, predicted = np.array([(each.inclusion_probability, each.predicted_probability) for each, _ in entries]).T
    annotated = snapshot.get_annotated_rows(label)
    return recall_estimation.estimate_recall(
        AuditPopulation(**audit.summary),
        inclusion,
        predicted,
        np.array(answers, bool),
        len(annotated.positives),
        snapshot.used_row_count,
        max(snapshot.used_row_count - len(list_annotated_rows(annotated)), 0),
    )


def _resolve_answers(snapshot: Snapshot, label: str, audit: Audit) -> list[tuple[AuditEntry, bool | None]]:
    """Return the entries whose items are present. A positive for another exclusive label is a negative answer."""
    entries = [entry for entry in audit.entries if entry.row is not None]
    rows = np.array([entry.row for entry in entries], np.int64)
    is_implied = is_member(rows, snapshot.get_annotated_rows(label).implied_negatives)
    return [(entry, False if implied else entry.answer) for entry, implied in zip(entries, is_implied, strict=True)]


def _predict_rows(factory: PredictorFactory, predictor: Predictor, scope: SearchScope, rows: Rows) -> Array:
    if len(rows) <= MAX_SCORED_ROWS:
        return convert_to_probabilities(score_rows(factory.table, rows, predictor.predict_logits))
    typical = convert_to_probabilities(predictor.predict_logits(factory.sample.features))
    predicted = np.full(len(rows), typical.clip(max=MIN_SCORED_PROBABILITY).mean())
    probable_rows, probabilities = find_probable_rows(
        factory, Conditions([predictor], [], []), scope, MIN_SCORED_PROBABILITY
    )
    predicted[rows.searchsorted(probable_rows)] = probabilities
    return predicted
