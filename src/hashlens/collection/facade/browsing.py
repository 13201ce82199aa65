"""The methods of `Collection` that read the catalog."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hashlens.collection.arguments import check_result_count
from hashlens.collection.facade.base import CollectionBase
from hashlens.collection.info import Info, summarize_collection
from hashlens.collection.storage import directories, filters, items
from hashlens.collection.storage.filters import ItemFilter
from hashlens.collection.storage.records import Item
from hashlens.collection.thumbnails import THUMBNAIL_SIDE, get_thumbnail
from hashlens.collection.verify import find_problems


class BrowsingMethods(CollectionBase):
    def __len__(self) -> int:
        return self._get_snapshot().item_count

    def info(self) -> Info:
        return summarize_collection(self._get_snapshot(), self.image_directory)

    def verify(self) -> list[str]:
        """Return a message for each problem of the store."""
        return find_problems(self._store)

    def item(self, key: int | str) -> Item | None:
        """Return the searchable item with this number, or this exact path or id."""
        return items.find_item(self._catalog, key)

    @property
    def items_version(self) -> int:
        """A number that changes when items are added, changed or removed, but not with annotations or training."""
        return self._get_snapshot().items_version

    def browse(
        self, n: int = 100, *, after: str = "", within: str | None = None, item_filter: ItemFilter | None = None
    ) -> list[Item]:
        """Return the first `n` items whose paths sort after the path `after`."""
        if not isinstance(within, str | None):
            within, item_filter = None, replace(item_filter or ItemFilter(), within=within)
        return items.list_items(self._catalog, within, after, check_result_count(n), item_filter)

    def count_items(self, item_filter: ItemFilter) -> int:
        return filters.count_matching_items(self._catalog, item_filter)

    def attribute_values(self, limit: int = 20) -> dict[str, list[Any]]:
        """Return the `limit` most common values of each attribute that `where` can filter by."""
        return filters.read_attribute_values(self._catalog, check_result_count(limit))

    def subfolders(self, within: str | None = None) -> list[str]:
        parents = directories.resolve_directory(self._catalog, within or "")
        return [child for parent in parents for child in directories.list_subdirectories(self._catalog, parent)]

    def file(self, item: Item) -> Path:
        return self._require_image_directory() / item.path

    def thumbnail(self, item: Item, side: int = THUMBNAIL_SIDE) -> bytes:
        """Return a JPEG of the upright image, at most `side` pixels wide and high."""
        return get_thumbnail(self._store, item, self.file(item), side)
