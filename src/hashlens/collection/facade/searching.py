"""The methods of `Collection` that search."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict, Unpack

from hashlens.collection.arguments import check_result_count, convert_to_list
from hashlens.collection.export.notebook import HitList
from hashlens.collection.facade.base import CollectionBase, retry_on_table_change
from hashlens.collection.learning import model_file
from hashlens.collection.learning.features import has_regions
from hashlens.collection.learning.predictor import check_probability
from hashlens.collection.retrieval import candidates
from hashlens.collection.retrieval.examples import Example, embed_example
from hashlens.collection.retrieval.predictors import PredictorFactory, get_text_encoder
from hashlens.collection.retrieval.request import SearchRequest, find_similar_labels, list_examples, resolve_request
from hashlens.collection.retrieval.search import search_hits
from hashlens.collection.storage.embeddings import Embedding
from hashlens.collection.storage.filters import ItemFilter
from hashlens.collection.storage.records import Hit
from hashlens.progress import Progress


class SearchOptions(TypedDict, total=False):
    """The keyword-only parameters of `search` and `search_all`."""

    text: str | None  # a phrase that is searched as text even if it is a label
    any_keywords: Sequence[str]  # at least one must hold
    unlike: Sequence[Example] | None
    within: str | Sequence[str] | None  # any of these subdirectories
    after: date | None  # capture time, inclusive
    before: date | None  # exclusive
    where: Mapping[str, Any] | None  # an attribute's value, or a list of its allowed values
    min_pixels: int | None
    unjudged: bool | str  # omit what is annotated for this label; if True, for a keyword, or else for any label
    ignore_labels: bool


class SearchMethods(CollectionBase):
    @property
    def supports_text(self) -> bool:
        """Whether words that are not labels can be searched."""
        table = self._get_snapshot().table
        return bool(table and get_text_encoder(table))

    @property
    def has_regions(self) -> bool:
        """Whether hits have boxes."""
        table = self._get_snapshot().table
        return bool(table and has_regions(table))

    def search(
        self,
        like: Sequence[Example] | None = None,
        keywords: Sequence[str] = (),
        exclude: Sequence[str] = (),
        k: int = 20,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """Return the `k` items that best resemble the examples, have all the keywords and none of the excluded ones.

        An example is a path, an id, an `Item`, a vector, a Pillow image, an image file's bytes, or a `Region` of an
        image. A keyword is a label or, if the encoder has a text model, any word or phrase.
        """
        return self._run_search(_build_request(like, keywords, exclude, options), check_result_count(k), None)

    def search_all(
        self,
        like: Sequence[Example] | None = None,
        keywords: Sequence[str] = (),
        exclude: Sequence[str] = (),
        k: int | None = None,
        *,
        min_probability: float = 0.5,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """Return every item, or the first `k`, for which all keyword conditions hold with `min_probability` or more."""
        request = _build_request(like, keywords, exclude, options)
        if not (request.keywords or request.any_keywords or request.exclude or request.text):
            raise ValueError("Searching for all needs a keyword: examples alone have no probability.")
        limit = None if k is None else check_result_count(k)
        return self._run_search(request, limit, check_probability(min_probability, "min_probability"))

    @retry_on_table_change
    def embed(self, example: Example) -> Embedding:
        """Return the embedding of anything that `like` takes, to read its `vector` or to search by it many times."""
        snapshot = self._get_snapshot()
        if snapshot.table is None:
            raise ValueError("The collection is empty. Index it first.")
        return embed_example(snapshot, snapshot.table, example)

    def find_similar_labels(self, word: str) -> list[str]:
        """Return the labels that `word` may be a misspelling of; none if it is a label."""
        return find_similar_labels(self._get_snapshot(), word)

    @retry_on_table_change
    def _run_search(self, request: SearchRequest, k: int | None, min_probability: float | None) -> list[Hit]:
        if (factory := self._make_predictor_factory()) is None:
            return []
        hits = search_hits(factory, resolve_request(factory, request), k, min_probability)
        return HitList(hits, self._store, self._store.source if factory.table.has_images else None)

    def _make_predictor_factory(self) -> PredictorFactory | None:
        """Return None if no item is searchable."""
        snapshot = self._get_snapshot()
        return PredictorFactory(snapshot, snapshot.table) if snapshot.table and snapshot.used_row_count else None

    def _update_derived_files(self, progress: Progress) -> None:
        super()._update_derived_files(progress)
        snapshot = self._get_snapshot()
        if (table := snapshot.table) is None or not table.has_images or not snapshot.used_row_count:
            return
        model_file.delete_other_models(table, list(snapshot.label_counts))
        if encoder := get_text_encoder(table):
            PredictorFactory(snapshot, table).get_neutral_embedding(encoder)
        if has_regions(table) and snapshot.used_row_count > candidates.MAX_EXHAUSTIVE_ROWS:
            candidates.get_region_index(snapshot, table, progress)


def _build_request(like: Any, keywords: Any, exclude: Any, options: SearchOptions) -> SearchRequest:
    if unknown := options.keys() - SearchOptions.__optional_keys__:
        raise TypeError(f"A search got the unexpected keyword argument {unknown.pop()!r}.")
    filter_names = "within", "after", "before", "where", "min_pixels"
    filter_values: dict[str, Any] = {name: value for name, value in options.items() if name in filter_names}
    return SearchRequest(
        like=list_examples(like),
        unlike=list_examples(options.get("unlike")),
        keywords=convert_to_list(keywords),
        any_keywords=convert_to_list(options.get("any_keywords")),
        exclude=convert_to_list(exclude),
        text=options.get("text"),
        item_filter=ItemFilter(**filter_values),
        unjudged=options.get("unjudged", False),
        ignore_labels=options.get("ignore_labels", False),
    )
