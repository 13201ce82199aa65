"""The log entries that introduce labels."""

from collections.abc import Iterable

from hashlens.collection.storage import annotation_queries
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import check_label_count, make_label_key, normalize_label
from hashlens.collection.storage.log_entries import Entry, Kind


def declare_labels(catalog: Catalog, names: Iterable[str], exclusive_keys: Iterable[str] = ()) -> list[Entry]:
    """Return entries that name the new labels among `names`, by their first spelling, and declare exclusive ones."""
    name_by_key: dict[str, str] = {}
    for name in names:
        name_by_key.setdefault(make_label_key(name), normalize_label(name))
    entries = [
        Entry(Kind.NAME, label=key, value=not annotation_queries.is_label_referenced(catalog, key), detail=name)
        for key, name in name_by_key.items()
        if not annotation_queries.find_label_name(catalog, key)
    ]
    if entries:
        check_label_count(
            annotation_queries.count_referenced_labels(catalog) + sum(bool(entry.value) for entry in entries)
        )
    return entries + [Entry(Kind.EXCLUSIVE, label=key) for key in sorted(exclusive_keys)]
