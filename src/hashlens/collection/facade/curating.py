"""The methods of `Collection` that predict labels, choose what to annotate, and estimate how much is left."""

from collections.abc import Iterator

from hashlens.collection.arguments import check_result_count
from hashlens.collection.curation import audits, predictions
from hashlens.collection.curation.doubts import Doubt, find_doubts
from hashlens.collection.curation.suggestions import suggest_items
from hashlens.collection.facade.base import retry_on_table_change
from hashlens.collection.facade.searching import SearchMethods
from hashlens.collection.learning.predictor import check_probability
from hashlens.collection.learning.recall_estimation import AuditPopulation, RecallEstimate
from hashlens.collection.retrieval.predictors import PredictorFactory, get_text_encoder
from hashlens.collection.retrieval.vector_search import get_embedding_index
from hashlens.collection.storage import items
from hashlens.collection.storage.audits import SampledContent, record_audit
from hashlens.collection.storage.records import Item


class CurationMethods(SearchMethods):
    @retry_on_table_change
    def predict(self, item: Item, least: float = 0.5) -> dict[str, float]:
        """Return the labels that `item` has with a probability of at least `least`, most probable first."""
        factory, min_probability = self._require_predictor_factory(), check_probability(least, "least")
        if (current := items.find_item(self._catalog, item.number)) is None or current.row >= factory.table.row_count:
            raise ValueError(f'"{item.path}" is not in the collection now.')
        predictors = predictions.list_predictors(factory)
        return next(predictions.predict_labels(factory.table, predictors, [current], min_probability))

    def tag(
        self, least: float = 0.5, *, model: CurationMethods | None = None
    ) -> Iterator[tuple[Item, dict[str, float]]]:
        """Yield every item with what `predict` returns for it. With `model`, the labels are that collection's."""
        factory, min_probability = self._require_predictor_factory(), check_probability(least, "least")
        if model is None:
            return predictions.tag_items(factory, predictions.list_predictors(factory), min_probability, False)
        if not isinstance(model, CurationMethods):
            raise TypeError(f"model must be a Collection, as from Collection.open, got {model!r:.80}.")
        predictors = predictions.transfer_predictors(model._require_predictor_factory(), factory)
        return predictions.tag_items(factory, predictors, min_probability, is_transferred=True)

    @retry_on_table_change
    def suggest(self, n: int = 20, label: str | None = None) -> list[Item]:
        """Return the items whose annotations would most improve the model of the keyword `label`, or of all labels."""
        count, factory = check_result_count(n), self._make_predictor_factory()
        return suggest_items(factory, count, label or None) if factory else []

    @retry_on_table_change
    def doubts(self, n: int = 20, label: str | None = None) -> list[Doubt]:
        """Return the annotations that are held for review, then the least probable ones."""
        count, factory = check_result_count(n), self._make_predictor_factory()
        return find_doubts(factory, count, factory.snapshot.require_label(label) if label else None) if factory else []

    def sample_audit(self, label: str, n: int = 100) -> list[Item]:
        """Record and return a random sample of the items not annotated for `label`. Annotate them in this order."""
        sample, population, entries = self._draw_audit(label, n)
        record_audit(self._catalog, label, population._asdict(), entries)
        return sample

    @retry_on_table_change
    def pending_audit(self, label: str) -> list[Item]:
        """Return the items of the label's latest audit that are not annotated yet, in order."""
        snapshot = self._get_snapshot()
        return audits.list_pending_items(snapshot, snapshot.require_label(label))

    @retry_on_table_change
    def estimate_recall(self, label: str) -> RecallEstimate | None:
        """Return how many positives are still missing and how good `search_all` is; None before an audit's answers."""
        snapshot = self._get_snapshot()
        return audits.estimate_label_recall(snapshot, snapshot.require_label(label))

    def warm_up(self) -> None:
        """Load and fit now what the first searches would have to. It is for a process that will make many."""
        if (factory := self._make_predictor_factory()) is None:
            return
        get_embedding_index(factory.snapshot)
        self.search(items.get_items_at_rows(self._catalog, factory.sample.rows[:1])[:1], k=1)
        if encoder := get_text_encoder(factory.table):
            encoder.prepare_text()
            self.search(text="warm up", k=1)
        predictions.list_predictors(factory)
        if generation := factory.get_supervised_generation():
            generation.fill_probability_cache()

    @retry_on_table_change
    def _draw_audit(self, label: str, sample_size: int) -> tuple[list[Item], AuditPopulation, list[SampledContent]]:
        factory = self._require_predictor_factory()
        return audits.draw_audit(factory, factory.snapshot.require_label(label), sample_size)

    def _require_predictor_factory(self) -> PredictorFactory:
        if (factory := self._make_predictor_factory()) is None:
            raise ValueError("The collection is empty. Index it first.")
        return factory
