"""The nearest-neighbour method of `Collection`."""

from numpy.typing import ArrayLike

from hashlens.collection.arguments import check_result_count
from hashlens.collection.facade.base import CollectionBase, retry_on_table_change
from hashlens.collection.retrieval.vector_search import (
    VectorMatches,
    find_cached_neighbors,
    find_neighbors,
    update_embedding_index,
)
from hashlens.progress import Progress


class VectorSearchMethods(CollectionBase):
    def search_vectors(self, queries: ArrayLike, k: int = 10) -> VectorMatches:
        """Return the ids and cosines of the `k` nearest items to each row of `queries`, whatever the labels.

        Both arrays have shape (len(queries), k), or fewer columns if the collection has fewer than `k` embeddings.
        A single vector counts as one row. Identical image files are represented by the first of their paths.
        """
        k = check_result_count(k)
        matches = find_cached_neighbors(self._get_snapshot(), queries, k)
        while matches is None:
            matches = self._find_neighbors(queries, k)
        return matches

    @retry_on_table_change
    def _find_neighbors(self, queries: ArrayLike, k: int) -> VectorMatches | None:
        return find_neighbors(self._get_snapshot(), queries, k)

    def _update_derived_files(self, progress: Progress) -> None:
        super()._update_derived_files(progress)
        update_embedding_index(self._get_snapshot(), progress)
