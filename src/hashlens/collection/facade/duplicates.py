"""The method of `Collection` that finds duplicates."""

from collections.abc import Sequence

from hashlens.collection.facade.base import CollectionBase, retry_on_table_change
from hashlens.collection.retrieval.duplicates import find_duplicate_groups
from hashlens.collection.storage.records import Item
from hashlens.progress import Progress, ignore_progress


class DuplicateMethods(CollectionBase):
    @retry_on_table_change
    def duplicates(
        self,
        cosine: float | None = None,
        *,
        between: Sequence[str] | None = None,
        progress: Progress = ignore_progress,
    ) -> list[list[Item]]:
        """Return the groups of copies of one image, the largest first.

        With `cosine`, group items by the cosine of their embeddings instead. With `between`, two subdirectories,
        compare only their items, and return only the groups that have items in both.
        """
        return find_duplicate_groups(self._get_snapshot(), cosine, between, progress)
