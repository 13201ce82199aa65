"""Finding the predictor of a label or word: from memory, from the store, or by fitting the parts that are stale."""

import io
import threading
import time
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache

from hashlens.collection.learning import model_file
from hashlens.collection.learning.calibration import compute_held_out_logits, fit_stacking
from hashlens.collection.learning.features import Features, Floats
from hashlens.collection.learning.fitting import fit_linear_model
from hashlens.collection.learning.label_model import LinearModel, Logits, Stacking, convert_to_logits
from hashlens.collection.learning.model_file import FittedModel
from hashlens.collection.learning.predictor import Predictor
from hashlens.collection.learning.row_sets import is_member
from hashlens.collection.learning.sample import get_sample
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.learning.text_prior import NEUTRAL_PHRASES, build_text_prior
from hashlens.collection.learning.training_set import TrainingSet, build_training_set
from hashlens.collection.retrieval.candidates import SearchScope, make_linear_sources, retrieve_rows, select_top
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows
from hashlens.collection.storage.hasher_records import read_fitted_rows
from hashlens.encoders import InvalidTextError, TextEncoder
from hashlens.files import write_atomically

if TYPE_CHECKING:
    from hashlens.collection.learning.generation import Generation

MAX_CACHED_MODELS = 4096
MIN_SAVED_FIT_SECONDS = 0.03  # a faster fit is not saved

_cache_lock = threading.Lock()


def get_text_encoder(table: EmbeddingTable) -> TextEncoder | None:
    return table.encoder if table.has_images and isinstance(table.encoder, TextEncoder) else None


class PredictorFactory:
    """Makes the predictors of one snapshot, which must have a used row."""

    def __init__(self, snapshot: Snapshot, table: EmbeddingTable) -> None:
        self.snapshot, self.table = snapshot, table
        self.sample = get_sample(snapshot, table)
        self._cache = snapshot.table_cache.setdefault(PredictorFactory, LRUCache(MAX_CACHED_MODELS))

    def get_word_predictor(self, word: str) -> Predictor:
        """Return the predictor of `word` as text, ignoring annotations. Nothing about it is stored."""
        if get_text_encoder(self.table) is None:
            self.table.encoder.encode_text([word])  # raises the error that names the encoder
        return Predictor(word, self._get_text_prior(word))

    def get_label_predictor(self, label: str) -> Predictor:
        with _cache_lock:
            previous = self._cache.get(("label", label))
        path = model_file.get_model_path(self.table, label)
        previous, start_time = previous or model_file.load_model(path), time.perf_counter()
        model = self._refresh_model(label, previous)
        if model is not previous and time.perf_counter() - start_time > MIN_SAVED_FIT_SECONDS:
            model_file.save_model(path, model)
        with _cache_lock:
            self._cache["label", label] = model
        generation = self.snapshot.load_generation() if model.stacking.hasher_weight else None
        annotated = self.snapshot.get_annotated_rows(label)
        return Predictor(label, model.linear, model.stacking, annotated, generation, model.text_prior)

    def get_keyword_predictor(self, word: str) -> Predictor:
        """Return the predictor of the label `word` or, if there is none and the encoder has text, of the word."""
        if self.snapshot.find_label(word) is None and get_text_encoder(self.table):
            return self.get_word_predictor(word.strip())
        return self.get_label_predictor(self.snapshot.require_label(word))

    def get_supervised_generation(self) -> Generation | None:
        """Return the hasher and its codes, unless it was trained without annotations."""
        record = self.snapshot.hasher_record
        return self.snapshot.load_generation() if record and len(self._get_fitted_rows(record.generation)) else None

    def compute_held_out_logits(self, predictor: Predictor, rows: Rows) -> Logits:
        """Return the logits that annotated `rows` would have without their own annotations."""
        data = build_training_set(self.table, self.sample, predictor.annotated, predictor.text_prior)
        logits = predictor.predict_logits(Features(self.table, rows))  # right for the rows that the fit left out
        hasher_logits = self._hold_out_hasher(predictor.word, data) if predictor.generation else None
        linear_logits = compute_held_out_logits(predictor.linear, data, self.sample)
        held_out = predictor.stacking.combine(linear_logits, hasher_logits[0] if hasher_logits else 0.0)
        _, indices, training_indices = np.intersect1d(rows, data.features.rows, return_indices=True)
        logits[indices] = held_out[training_indices]
        return logits

    def get_neutral_embedding(self, encoder: TextEncoder) -> Floats:
        """Return the mean embedding of `NEUTRAL_PHRASES`, which is kept in a derived file."""
        path = self.table.get_derived_path("neutral-text.npy")
        if (embedding := self.snapshot.table_cache.get(path)) is None:
            try:
                embedding = np.load(io.BytesIO(path.read_bytes()))
            except OSError, ValueError, EOFError:
                embedding = encoder.encode_text(NEUTRAL_PHRASES).mean(axis=0)
                with suppress(OSError), write_atomically(path) as file:
                    np.save(file, embedding)
            self.snapshot.table_cache[path] = embedding
        return np.asarray(embedding)

    def _refresh_model(self, label: str, previous: FittedModel | None) -> FittedModel:
        annotated, record = self.snapshot.get_annotated_rows(label), self.snapshot.hasher_record
        generation_number = record.generation if record else 0
        if previous and previous.sample_digest != self.sample.digest:
            previous = None
        text_prior = previous.text_prior if previous else self._find_name_prior(label)
        get_data = cache(partial(build_training_set, self.table, self.sample, annotated, text_prior))
        if previous and previous.annotations_version == annotated.version:
            if previous.hasher_generation == generation_number:
                return previous
            linear = previous.linear
        elif text_prior and not get_data().annotated_count:
            linear = text_prior
        else:
            linear = fit_linear_model(get_data(), self.sample, text_prior)
        stacking = Stacking()
        if hasher_input := self._hold_out_hasher(label, get_data()):
            linear_logits = compute_held_out_logits(linear, get_data(), self.sample)
            stacking = fit_stacking(get_data(), linear_logits, *hasher_input)
        return FittedModel(self.sample.digest, text_prior, annotated.version, linear, generation_number, stacking)

    def _hold_out_hasher(self, label: str, data: TrainingSet) -> tuple[Floats, float] | None:
        """Return the hasher's held-out logits for `data`, and the share of the annotations that it was trained on."""
        generation = self.get_supervised_generation() if data.is_positive.any() else None
        if not generation or not generation.predictor or (column := generation.find_column(label)) is None:
            return None
        probabilities = generation.predict_probabilities(data.features)[:, column]
        # A hasher that fails even on its training data knew another label by this name, since deleted or renamed.
        if probabilities[data.is_positive].mean() < probabilities.mean() * (1 - 1e-3):
            return None
        fitted_rows = self._get_fitted_rows(generation.number)
        order = np.argsort(fitted_rows)
        is_fitted = is_member(data.features.rows, fitted_rows[order])
        indices = order[fitted_rows[order].searchsorted(data.features.rows[is_fitted])]
        probabilities[is_fitted] = generation.predictor.held_out_proba_[indices, column]
        return convert_to_logits(probabilities), float(is_fitted[: data.annotated_count].mean())

    def _get_fitted_rows(self, generation_number: int) -> Rows:
        cached = self.snapshot.table_cache.get(read_fitted_rows)
        if cached is None or cached[0] != generation_number:
            cached = generation_number, read_fitted_rows(self.snapshot.catalog, generation_number)
            self.snapshot.table_cache[read_fitted_rows] = cached
        return np.asarray(cached[1])

    def _find_name_prior(self, label: str) -> LinearModel | None:
        if get_text_encoder(self.table):
            with suppress(InvalidTextError):  # such a label is learned from its annotations alone
                return self._get_text_prior(label.replace("_", " "))
        return None

    def _get_text_prior(self, text: str) -> LinearModel:
        key = "text", text, self.sample.digest
        with _cache_lock:
            prior: LinearModel | None = self._cache.get(key)
        if prior is None:
            encoder = get_text_encoder(self.table)
            assert encoder
            direction = encoder.encode_text([text])[0] - self.get_neutral_embedding(encoder)
            prior = build_text_prior(direction, encoder.logit_scale, self.sample, self._find_best_matches)
            with _cache_lock:
                self._cache[key] = prior
        return prior

    def _find_best_matches(self, model: LinearModel, k: int) -> Features:
        scope, build_sources = (
            SearchScope(self.snapshot, self.table),
            partial(make_linear_sources, self.table, model.weights),
        )
        rows, _ = retrieve_rows(scope, build_sources, Predictor("", model).predict_logits, partial(select_top, k=k), k)
        return Features(self.table, rows)
