"""Appending to the annotation log, and updating the tables that are derived from it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from hashlens.collection.storage import log
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import LABEL_KINDS, LABEL_TRANSITIONS, Change, Entry, Kind
from hashlens.collection.storage.replay import resolve_claims


def append_batch(catalog: Catalog, entries: Sequence[Entry], summary: str | None = None) -> Change:
    """Append `entries` as one batch, which can be undone if it has a `summary`."""
    with catalog.write_transaction():
        batch_id = insert_batch(catalog, entries, summary)
        contents = {entry.content for entry in entries if entry.content is not None}
        moved_labels = {entry.label for entry in entries if entry.kind in LABEL_TRANSITIONS}
        contents.update(_find_contents(catalog, "annotations", moved_labels))
        update_derived_state(catalog, contents, has_label_entries=any(entry.content is None for entry in entries))
    return Change(batch_id, summary or "")


def undo_batch(catalog: Catalog, batch_id: int | None) -> Change:
    """Revert the batch with `batch_id`, or the latest. Later batches stay in effect."""
    with catalog.write_transaction():
        if (change := log.find_undoable_change(catalog, batch_id)) is None:
            raise ValueError(
                "There is nothing to undo." if batch_id is None else f"Change {batch_id} cannot be undone any more."
            )
        insert_batch(catalog, [Entry(Kind.UNDO, value=change.id)], None)
        query = "UPDATE batches SET is_undone = 1 WHERE id = ? RETURNING first_position, last_position"
        entries = catalog.execute(
            "SELECT DISTINCT content, iif(content IS NULL, kind, 0) FROM log WHERE position BETWEEN ? AND ?",
            *catalog.execute(query, change.id)[0],
        )
        contents = {content for content, _ in entries if content is not None}
        if any(kind in LABEL_TRANSITIONS for _, kind in entries):
            # A deleted annotation is only in the log, under a key that some transition has as its label.
            query = "SELECT label FROM log WHERE content IS NULL AND kind IN"
            labels = {label for (label,) in catalog.fetch_matching(query, LABEL_TRANSITIONS)}
            contents.update(_find_contents(catalog, "log", labels))
        update_derived_state(catalog, contents, has_label_entries=any(kind for _, kind in entries))
    return change


def insert_batch(catalog: Catalog, entries: Sequence[Entry], summary: str | None, batch_id: int | None = None) -> int:
    """Write `entries` without updating the derived tables, and return the batch id."""
    first_position = log.get_next_position(catalog)
    inserted_id: int = catalog.fetch_value(
        "INSERT INTO batches (id, summary, first_position, last_position) VALUES (?, ?, ?, ?) RETURNING id",
        *(batch_id, summary, first_position, first_position + len(entries) - 1),
    )
    catalog.execute_many(f"INSERT INTO log VALUES (NULL, {inserted_id}, ?, ?, ?, ?, ?, ?)", entries)
    return inserted_id


def update_derived_state(catalog: Catalog, contents: set[bytes], *, has_label_entries: bool) -> None:
    """Replay the log for `contents`, after replaying it for the labels if `has_label_entries`."""
    exclusive_labels = _read_exclusive_keys(catalog)
    has_changed_labels = False
    if has_label_entries:
        labels, vocabularies = _replay_labels(catalog)
        for table, rows in (("labels", labels), ("vocabularies", vocabularies)):
            has_changed_labels |= bool(_replace_rows(catalog, table, catalog.execute(f"SELECT * FROM {table}"), rows))
        previous_exclusive_labels, exclusive_labels = exclusive_labels, _read_exclusive_keys(catalog)
        contents.update(_find_contents(catalog, "annotations", exclusive_labels ^ previous_exclusive_labels))
    changed_labels: set[str] = set()
    for states in log.iterate_states(catalog, contents):
        rows = [row for content, state in states.items() for row in resolve_claims(content, state, exclusive_labels)]
        stored_rows = catalog.fetch_matching("SELECT * FROM annotations WHERE content IN", states)
        changed_labels.update(row[1] for row in _replace_rows(catalog, "annotations", stored_rows, rows))
        rows = [
            (content, vocabulary, source)
            for content, state in states.items()
            for (source, _), vocabulary in state.vocabularies.items()
            if vocabulary
        ]
        stored_rows = catalog.fetch_matching("SELECT * FROM weak_negatives WHERE content IN", states)
        has_changed_labels |= bool(_replace_rows(catalog, "weak_negatives", stored_rows, rows))
    catalog.execute_many(
        "INSERT INTO label_versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1", zip(changed_labels)
    )
    if has_changed_labels:
        catalog.execute("UPDATE state SET labels_version = labels_version + 1")


def _replay_labels(catalog: Catalog) -> tuple[list[Any], list[Any]]:
    """Return the rows of the `labels` and `vocabularies` tables."""
    properties: dict[str, dict[int, Any]] = {}  # by label key and kind of entry
    vocabularies = []
    transitions = log.LabelTransitions(catalog)
    for position, kind, _, label, value, _, detail in log.read_label_entries(catalog, LABEL_KINDS):
        if kind == Kind.VOCABULARY:
            keys = (transitions.follow_label(key, position) for key in json.loads(detail))
            vocabularies += [(key, value) for key in keys if key]
        elif kind == Kind.RENAME:
            properties[make_label_key(detail)] = properties.pop(label, {}) | {Kind.NAME: detail}
        elif kind in LABEL_TRANSITIONS:
            properties.pop(label, None)
        elif kind == Kind.NAME and value:
            properties[label] = {kind: detail}
        else:
            properties.setdefault(label, {})[kind] = detail
    # A label outlives the undone batch that named it if later batches use it.
    query = f"SELECT detail FROM log WHERE content IS NULL AND kind IN ({Kind.NAME}, {Kind.RENAME}) ORDER BY position"
    for name in catalog.fetch_column(query):
        properties.setdefault(make_label_key(name), {}).setdefault(Kind.NAME, name)
    labels = [
        (label, values.get(Kind.NAME, label), Kind.EXCLUSIVE in values, values.get(Kind.KEYWORD_PATH))
        for label, values in properties.items()
    ]
    return labels, vocabularies


_PRIMARY_KEYS = {
    "labels": ["label"],
    "vocabularies": ["label", "id"],
    "annotations": ["content", "label"],
    "weak_negatives": ["content", "vocabulary", "source"],
}


def _replace_rows(catalog: Catalog, table: str, old_rows: Iterable[Any], new_rows: Iterable[Any]) -> list[Any]:
    """Write the difference between `old_rows` and `new_rows`, and return the rows that differ."""
    old, new, key = dict.fromkeys(old_rows), dict.fromkeys(new_rows), _PRIMARY_KEYS[table]
    deleted, inserted = [row for row in old if row not in new], [row for row in new if row not in old]
    condition = " AND ".join(f"{column} = ?" for column in key)
    catalog.execute_many(f"DELETE FROM {table} WHERE {condition}", (row[: len(key)] for row in deleted))
    if inserted:
        catalog.execute_many(f"INSERT INTO {table} VALUES ({','.join('?' * len(inserted[0]))})", inserted)
    return deleted + inserted


def _read_exclusive_keys(catalog: Catalog) -> set[str]:
    return set(catalog.fetch_column("SELECT label FROM labels WHERE is_exclusive"))


def _find_contents(catalog: Catalog, table: str, labels: Iterable[str | None]) -> list[bytes]:
    query = f"SELECT DISTINCT content FROM {table} WHERE +content IS NOT NULL AND label IN"
    return [content for (content,) in catalog.fetch_matching(query, labels)]
