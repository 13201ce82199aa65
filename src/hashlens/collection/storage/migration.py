"""The migration of a catalog from format 1. It changes no row file."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from hashlens.collection.storage import log_writer
from hashlens.collection.storage.catalog import Catalog, read_schema
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.label_state import LabelRowCache
from hashlens.collection.storage.log_entries import (
    DIRECTORY,
    FORMAT_1_DIRECTORY,
    FORMAT_1_IMPORT,
    MANUAL,
    METADATA,
    UNKNOWN_ROW_DIGEST,
    Entry,
    Kind,
)

type Values = dict[tuple[bytes, str], int | None]  # by content and label

_CONVERT_IN_PLACE = """
DROP TRIGGER retire;
ALTER TABLE state RENAME TO old_state;
ALTER TABLE vocabularies RENAME TO old_vocabularies;
ALTER TABLE retired RENAME TO unused_rows;
ALTER TABLE embedded RENAME TO embedded_contents;
ALTER TABLE embedded_contents RENAME space TO table_id;
ALTER TABLE embedded_contents ADD fingerprint_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE items RENAME since TO first_scan;
ALTER TABLE items RENAME skipped TO skip_reason;
"""

_COPY_SMALL_TABLES = """
INSERT INTO state (settings, active_table, scan_number, source_stamp, generation)
SELECT settings, space, run, iif(stamp IS NULL, NULL, x''), generation FROM old_state;
INSERT INTO embedding_tables
SELECT id, signature, encoder, dim, iif(encoder IS NULL, 0, 32), 0, 'fingerprints-' || id || '.bin', count,
    vectors_crc, fingerprints_crc, 0
FROM spaces;
INSERT INTO hasher
SELECT generation, method, bits, lesson, fitted_on, 'codes-' || generation || '.index', labelled, hasher FROM model;
INSERT INTO pending_tasks VALUES ('correct ids'), ('restrict permissions'), ('announce encoder');
"""

_OLD_TABLES = "old_state spaces model judgements exclusive old_vocabularies weak changes replaced"


def migrate_format_1(catalog: Catalog) -> None:
    """Convert the catalog, inside the caller's transaction."""
    for script in (_CONVERT_IN_PLACE, read_schema(), _COPY_SMALL_TABLES):
        catalog.execute_script(script)
    _write_log(catalog)
    settings = json.loads(catalog.fetch_value("SELECT settings FROM state"))
    method, bits = settings["method"], settings["bits"]
    catalog.execute(
        "UPDATE hasher SET training_digest = ? WHERE training_digest = ?",
        *(LabelRowCache(catalog).compute_training_digest(method, bits), _compute_old_digest(catalog, method, bits)),
    )
    catalog.execute("ALTER TABLE items DROP harvested")
    for table in _OLD_TABLES.split():
        catalog.execute(f"DROP TABLE {table}")


def _write_log(catalog: Catalog) -> None:
    """Write the state before the undo history as one automatic batch, and then each change as a batch of its own."""
    records = catalog.execute("SELECT content, label, yes FROM judgements ORDER BY id")
    values: Values = {(content, label): value for content, label, value in records}
    changes, changed_keys = [], set()
    for change_id, summary in catalog.execute("SELECT id, summary FROM changes ORDER BY id DESC"):
        entries = []
        query = "SELECT content, label, yes FROM replaced WHERE change = ?"
        for content, label, previous_value in catalog.execute(query, change_id):
            entries.append(Entry(Kind.ANNOTATE, content, label, values.get((content, label)), MANUAL))
            values[content, label] = previous_value
            changed_keys.add((content, label))
        changes.append((entries, summary, change_id))
    labels = {label for _, label in values}
    base = [Entry(Kind.NAME, label=label, detail=label) for label in sorted(labels)]
    base += [Entry(Kind.EXCLUSIVE, label=label) for label in catalog.fetch_column("SELECT label FROM exclusive")]
    base += _iterate_weak_entries(catalog, labels)
    automatic_sources = dict(_iterate_automatic_labels(catalog))
    for key, source in automatic_sources.items():
        is_unchanged_class = source == DIRECTORY and values.get(key) and key not in changed_keys
        base.append(Entry(Kind.ANNOTATE, *key, 1, FORMAT_1_DIRECTORY if is_unchanged_class else source))
        if is_unchanged_class:
            del values[key]
        else:
            values.setdefault(key, None)  # the user removed it
    base += [
        Entry(Kind.ANNOTATE, *key, value, MANUAL)
        for key, value in values.items()
        if value is not None or key in automatic_sources
    ]
    for batch in [(base, None, 0), *reversed(changes)]:
        log_writer.insert_batch(catalog, *batch)
    contents = set(catalog.fetch_column("SELECT DISTINCT content FROM log WHERE content IS NOT NULL"))
    log_writer.update_derived_state(catalog, contents, has_label_entries=True)


def _iterate_weak_entries(catalog: Catalog, labels: set[str]) -> Iterator[Entry]:
    # Later vocabulary ids are log positions, which exceed these: each vocabulary takes an entry.
    ids: dict[int, int] = {}
    for old_id, vocabulary in _read_old_vocabularies(catalog).items():
        ids[old_id] = len(ids) + 1
        yield Entry(Kind.VOCABULARY, None, None, ids[old_id], FORMAT_1_IMPORT, json.dumps(sorted(vocabulary & labels)))
    for content, old_id in catalog.execute("SELECT content, vocabulary FROM weak"):
        if old_id in ids:
            yield Entry(
                Kind.IMPORT_ROW, content, None, ids[old_id], FORMAT_1_IMPORT, UNKNOWN_ROW_DIGEST + b"%d" % old_id
            )


def _iterate_automatic_labels(catalog: Catalog) -> Iterator[tuple[tuple[bytes, str], int]]:
    """Yield ((content, label), source) for the labels that were taken from a directory name or from metadata."""
    has_only_keywords = catalog.fetch_value(
        "SELECT settings ->> 'labels_from_metadata' AND NOT settings ->> 'labels_from_folders' FROM state"
    )
    for path, content, labels in catalog.execute("SELECT path, content, harvested FROM items WHERE harvested != '[]'"):
        directory_label = None
        with suppress(ValueError):
            directory_label = make_label_key(os.fsdecode(os.path.basename(os.path.dirname(path))))
        for label in json.loads(labels):
            yield (content, label), DIRECTORY if label == directory_label and not has_only_keywords else METADATA


def _read_old_vocabularies(catalog: Catalog) -> defaultdict[int, set[str]]:
    vocabularies = defaultdict(set)
    for vocabulary_id, label in catalog.execute("SELECT id, label FROM old_vocabularies"):
        vocabularies[vocabulary_id].add(label)
    return vocabularies


def _compute_old_digest(catalog: Catalog, method: str, bits: int | None) -> str:
    """Return format 1's training digest of the current annotations."""
    searchable = "CROSS JOIN items USING (content) WHERE row IS NOT NULL"
    annotations = sorted(set(catalog.execute(f"SELECT row, label, yes FROM judgements {searchable}")))
    weak_rows = sorted(set(catalog.execute(f"SELECT row, vocabulary FROM weak {searchable}")))
    labels, vocabularies = {label for _, label, _ in annotations}, _read_old_vocabularies(catalog)
    exclusive = sorted(labels.intersection(catalog.fetch_column("SELECT label FROM exclusive")))
    used = {key: sorted(vocabularies[key] & labels) for key in sorted({key for _, key in weak_rows})}
    text = f"Lesson(method={method!r}, bits={bits}, cells={annotations}, exclusive={exclusive},"
    text += f" weak={weak_rows}, words={used})"
    return hashlib.sha256(text.encode()).hexdigest()
