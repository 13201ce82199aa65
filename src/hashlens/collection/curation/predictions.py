"""The probability of every label for given items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hashlens.collection.learning.features import Features
from hashlens.collection.learning.predictor import NO_ANNOTATIONS, Predictor, convert_to_probabilities
from hashlens.collection.learning.row_sets import is_member
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval import candidates
from hashlens.collection.retrieval.conditions import Conditions
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.retrieval.search import find_probable_rows
from hashlens.collection.storage import items
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, read_active_table
from hashlens.collection.storage.records import Item

MIN_INDEXED_PROBABILITY = 0.05  # most rows pass a lower threshold, so the codes rule nothing out


def get_item_per_row(snapshot: Snapshot, rows: Rows) -> dict[int, Item]:
    """Return one item for each used row, in the order of `rows`. Identical files share their annotations."""
    return {item.row: item for item in items.get_items_at_rows(snapshot.catalog, rows)}


def list_predictors(factory: PredictorFactory) -> list[Predictor]:
    """Return the predictors of the labels that have an annotation on a searchable item."""
    counts = factory.snapshot.label_counts
    return [factory.get_label_predictor(label) for label, count in counts.items() if count.yes or count.no]


def transfer_predictors(source: PredictorFactory, target: PredictorFactory) -> list[Predictor]:
    """Return the predictors of `source`, with the annotations that `target` has under the same labels."""
    if (source.table.signature, source.table.dim) != (target.table.signature, target.table.dim):
        raise ValueError(
            f"The two collections must have the same encoder, but the model's has {source.table.signature}"
            f" ({source.table.dim} dimensions) and this one has {target.table.signature} ({target.table.dim})."
        )
    if not (source_predictors := list_predictors(source)):
        raise ValueError("The collection given as the model has no annotations, so it has no labels to apply.")
    predictors = []
    for predictor in source_predictors:
        label = target.snapshot.find_label(predictor.word)
        annotated = target.snapshot.get_annotated_rows(label) if label else NO_ANNOTATIONS
        predictors.append(replace(predictor, word=label or predictor.word, annotated=annotated))
    return predictors


def predict_labels(
    table: EmbeddingTable,
    predictors: Sequence[Predictor],
    members: Sequence[Item],
    min_probability: float,
    probable_rows: Sequence[Rows] | None = None,
) -> Iterator[dict[str, float]]:
    """Yield each item's labels that have at least `min_probability`, most probable first. A negative is never listed.

    `probable_rows` has, for each predictor, the only rows that need a score.
    """
    rows = np.array([item.row for item in members], np.int64)
    for chunk in candidates.iterate_features(table, rows):
        predictions: list[dict[str, float]] = [{} for _ in chunk.rows]
        for index, predictor in enumerate(predictors):
            features, indices = chunk, np.arange(len(chunk.rows))
            if probable_rows:
                indices = np.flatnonzero(is_member(chunk.rows, probable_rows[index]))
                features = Features(table, chunk.rows[indices])
            if len(indices):
                probabilities = convert_to_probabilities(predictor.compute_logits(features))
                is_listed = (probabilities >= min_probability) & (probabilities > 0)
                for member, probability in zip(indices[is_listed], probabilities[is_listed].tolist(), strict=True):
                    predictions[member][predictor.word] = probability
        yield from (dict(sorted(labels.items(), key=lambda pair: -pair[1])) for labels in predictions)


def tag_items(
    factory: PredictorFactory, predictors: Sequence[Predictor], min_probability: float, is_transferred: bool
) -> Iterator[tuple[Item, dict[str, float]]]:
    """Yield every item with its probable labels."""
    snapshot, table, probable_rows = factory.snapshot, factory.table, None
    is_large = snapshot.used_row_count > candidates.MAX_EXHAUSTIVE_ROWS
    # Another collection's hasher has no codes for these rows.
    has_codes = not is_transferred or not any(predictor.generation for predictor in predictors)
    if is_large and has_codes and min_probability >= MIN_INDEXED_PROBABILITY:
        scope = candidates.SearchScope(snapshot, table)
        probable_rows = [
            np.sort(find_probable_rows(factory, Conditions([predictor], [], []), scope, min_probability)[0])
            for predictor in predictors
        ]
    for page in items.iterate_item_pages(snapshot.catalog):
        if (active_table := read_active_table(snapshot.store)) is None or active_table.id != table.id:
            raise ValueError("The collection was compacted or given another encoder while tagging. Run it again.")
        members = [item for item in page if item.row < table.row_count]
        yield from zip(members, predict_labels(table, predictors, members, min_probability, probable_rows), strict=True)
