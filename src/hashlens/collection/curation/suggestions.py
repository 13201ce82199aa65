"""Active learning: the items whose annotations would improve the label models most."""

from functools import partial

import numpy as np

from hashlens import hashers
from hashlens.collection.curation.predictions import get_item_per_row, list_predictors
from hashlens.collection.learning.features import Features
from hashlens.collection.learning.label_model import Logits, compute_sigmoid
from hashlens.collection.learning.predictor import Predictor, list_annotated_rows
from hashlens.collection.learning.row_sets import merge_rows, subsample_rows
from hashlens.collection.retrieval import candidates
from hashlens.collection.retrieval.predictors import PredictorFactory
from hashlens.collection.storage.records import Item

POOL_SIZE = 8192
NEIGHBOR_COUNT = 1024  # a rare label's boundary is near its best matches, which a random pool would miss
MAX_ANNOTATED_ROWS = 5000
DIMENSION_COUNT = 64


def suggest_items(factory: PredictorFactory, count: int, label: str | None) -> list[Item]:
    """Return uncertain items that are unlike each other and unlike the annotated ones."""
    snapshot, table = factory.snapshot, factory.table
    if label is None:
        predictors, annotated_rows = list_predictors(factory), snapshot.all_annotated_rows
    else:
        predictors = [factory.get_keyword_predictor(label)]
        annotated_rows = list_annotated_rows(predictors[0].annotated)
    pool = snapshot.sample_rows(max(POOL_SIZE, count), annotated_rows)
    if label and len(pool) >= POOL_SIZE:
        scope = candidates.SearchScope(snapshot, table, None, annotated_rows)
        sources = candidates.make_linear_sources(table, predictors[0].linear.weights)
        pool = merge_rows(pool, *(source(scope, candidates.MIN_DEPTH * 4)[:NEIGHBOR_COUNT] for source in sources))
    if not len(pool := pool[pool < table.row_count]):
        return []

    uncertainties = candidates.score_rows(table, pool, partial(_compute_uncertainties, predictors, bool(label)))
    center = factory.sample.centers[0]
    axes, _ = hashers.compute_principal_axes(factory.sample.features.unit_vectors - center, DIMENSION_COUNT)
    annotated_rows = subsample_rows(annotated_rows[annotated_rows < table.row_count], MAX_ANNOTATED_ROWS)
    pool_features, annotated_features = (
        (Features(table, rows).unit_vectors - center) @ axes for rows in (pool, annotated_rows)
    )
    random = np.random.default_rng(len(annotated_rows))
    selected = hashers.select_informative_rows(
        pool_features, uncertainties.astype(np.float32), annotated_features, count, random
    )
    return list(get_item_per_row(snapshot, pool[selected]).values())


def _compute_uncertainties(predictors: list[Predictor], is_single_label: bool, features: Features) -> Logits:
    logits = np.array([predictor.predict_logits(features) for predictor in predictors])
    probabilities = compute_sigmoid(logits.reshape(len(predictors), len(features.rows)))
    variances = probabilities * (1 - probabilities) + 1e-4
    if is_single_label:  # squared, or the many rows with a probability near 0 would outweigh the rest
        return np.asarray(variances[0] ** 2)
    # A row that is improbable for every label may have a label that does not exist yet.
    return np.asarray(variances.sum(axis=0) + (1 - probabilities.sum(axis=0)).clip(min=0))
