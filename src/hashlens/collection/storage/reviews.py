"""Annotations that are held for review, since their file may now be a different photo."""

from typing import NamedTuple

from hashlens.collection.storage import items
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.records import Item


class Review(NamedTuple):
    item: Item
    label: str
    present: bool  # the held value


def list_reviews(catalog: Catalog, limit: int, label: str | None = None) -> list[Review]:
    """Return the first `limit` held annotations of searchable items, for `label` or for all labels."""
    with catalog.read_transaction():
        records = catalog.execute(
            "SELECT number, coalesce(name, label), held_value FROM annotations INDEXED BY held_annotations"
            " CROSS JOIN items USING (content) LEFT JOIN labels USING (label)"
            " WHERE held_value IS NOT NULL AND +row IS NOT NULL AND coalesce(label = ?, 1)"
            " ORDER BY path, label LIMIT ?",
            *(label and make_label_key(label), limit),
        )
        return [
            Review(item, name, bool(value))
            for number, name, value in records
            if (item := items.find_item(catalog, number))
        ]
