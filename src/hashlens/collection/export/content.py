"""What every export format is written from."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.storage import items
from hashlens.collection.storage.records import Item


@dataclass(frozen=True)
class ExportContent:
    snapshot: Snapshot
    predictions: Mapping[int, dict[str, float]] | None  # by item number; None if they were not requested

    def iterate_pages(self) -> Iterator[list[Item]]:
        """Yield all items in pages. Every format lists them in this order."""
        return items.iterate_item_pages(self.snapshot.catalog)

    def iterate_items(self) -> Iterator[Item]:
        return (item for page in self.iterate_pages() for item in page)

    def get_predictions(self, item: Item) -> dict[str, float]:
        """Return the probability of each predicted label that the item has no annotation for, highest first."""
        return self.predictions.get(item.number, {}) if self.predictions else {}


def check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and an export overwrites nothing. Remove it, or choose another path.")


def encode_as_utf8(path: str) -> str:
    """Return `path` with backslash escapes for the bytes of a file name that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
