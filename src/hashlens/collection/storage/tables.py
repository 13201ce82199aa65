"""Creating, activating, rewriting and deleting embedding tables. The caller holds the "index" lock."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.embeddings import EmbeddingTable, read_active_table, read_tables, read_unused_rows
from hashlens.collection.storage.row_file import RowFile
from hashlens.collection.storage.store import Store
from hashlens.images import FINGERPRINT_BYTES, FINGERPRINT_VERSION
from hashlens.progress import Progress

COPY_CHUNK_BYTES = 1 << 25
MAX_PARTIAL_FILE_SECONDS = 3600

_TABLE_FILE = re.compile(r"(?:vectors|fingerprints|regions|derived)-(\d+)[-.].+")


@contextmanager
def modify_items(catalog: Catalog) -> Iterator[None]:
    """Open a write transaction that invalidates what readers have cached about items and rows."""
    with catalog.write_transaction():
        catalog.execute("UPDATE state SET items_version = items_version + 1")
        yield


def open_table(store: Store, signature: str, encoder: str | None, dim: int, region_bytes: int = 0) -> EmbeddingTable:
    """Return the table with `signature`, creating it if necessary. `encoder` is None for external vectors."""
    with store.catalog.write_transaction():
        table_id = store.catalog.fetch_value(
            "INSERT INTO embedding_tables (id, signature, encoder, dim, fingerprint_bytes, region_bytes,"
            " fingerprints_file) VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'fingerprints-' || ?1 || '.bin')"
            " ON CONFLICT (signature) DO UPDATE SET encoder = excluded.encoder RETURNING id",
            *(_get_next_table_id(store), signature, encoder, dim, FINGERPRINT_BYTES if encoder else 0, region_bytes),
        )
        return read_tables(store)[table_id]


def activate_table(catalog: Catalog, table: EmbeddingTable) -> None:
    """Make searches use `table`. The hasher is deleted, and an item whose content it lacks becomes missing."""
    with modify_items(catalog):
        catalog.execute(
            "UPDATE items SET row = (SELECT row FROM embedded_contents WHERE table_id = ? AND content = items.content)"
            " WHERE row IS NOT NULL",
            table.id,
        )
        catalog.execute("DELETE FROM unused_rows")
        catalog.execute(
            "INSERT INTO unused_rows SELECT row FROM embedded_contents AS embedded"
            " WHERE table_id = ? AND NOT EXISTS (SELECT 1 FROM items WHERE row = embedded.row)",
            table.id,
        )
        catalog.execute("DELETE FROM hasher")
        catalog.execute("UPDATE state SET active_table = ?", table.id)


@contextmanager
def append_rows(catalog: Catalog, table: EmbeddingTable, *arrays: NDArray[np.generic]) -> Iterator[EmbeddingTable]:
    """Sync new rows of `table.row_files`, then yield the extended table inside the transaction that commits them."""
    vectors, fingerprints, regions = (
        row_file.append_rows(rows) for row_file, rows in zip(table.row_files, arrays, strict=True)
    )
    extended = replace(table, vectors=vectors, fingerprints=fingerprints, regions=regions)
    with modify_items(catalog):
        _write_table(catalog, table.id, extended)
        yield extended


def replace_fingerprints(store: Store, table: EmbeddingTable, new: Mapping[bytes, NDArray[np.uint8]]) -> EmbeddingTable:
    """Write a new fingerprint file with the `new` ones, by content. Shorter ones are padded with zeros."""
    query = f"SELECT content, row FROM embedded_contents WHERE table_id = {table.id} AND content IN"
    row_by_content = dict(store.catalog.fetch_matching(query, new))
    version = store.catalog.fetch_value("SELECT items_version FROM state")
    target = replace(table.fingerprints.start_copy(f"fingerprints-{table.id}-{version}.bin"), width=FINGERPRINT_BYTES)
    chunk_size = COPY_CHUNK_BYTES // FINGERPRINT_BYTES
    table.fingerprints.check_content()
    for start in range(0, table.row_count, chunk_size):
        chunk = table.fingerprints.map_rows()[start : start + chunk_size]
        chunk = np.pad(chunk, ((0, 0), (0, FINGERPRINT_BYTES - chunk.shape[1])))
        for content, row in row_by_content.items():
            if 0 <= row - start < chunk_size:
                chunk[row - start] = new[content]
        target = target.append_rows(chunk)
    with modify_items(store.catalog):
        _write_table(store.catalog, table.id, updated_table := replace(table, fingerprints=target))
        store.catalog.execute_many(
            "UPDATE embedded_contents SET fingerprint_version = ? WHERE table_id = ? AND content = ?",
            ((FINGERPRINT_VERSION, table.id, content) for content in row_by_content),
        )
    delete_obsolete_files(store)
    return updated_table


def compact_tables(store: Store, progress: Progress) -> None:
    """Copy the used rows of the active table into a new one, and delete all other tables."""
    catalog, table = store.catalog, read_active_table(store)
    if table is None:
        return
    rows = np.delete(np.arange(table.row_count), read_unused_rows(catalog))
    new_id, row_files = _get_next_table_id(store), []
    for row_file in table.row_files:
        row_file.check_content()  # the copy gets a new checksum, which would hide damage
        name = f"{row_file.path.name.partition('-')[0]}-{new_id}{row_file.path.suffix}"
        row_files.append(_copy_rows(row_file, rows, name, progress))
    compacted = replace(table, id=new_id, vectors=row_files[0], fingerprints=row_files[1], regions=row_files[2])
    with modify_items(catalog):
        catalog.execute("DELETE FROM embedding_tables WHERE id != ?", table.id)
        _write_table(catalog, table.id, compacted)
        catalog.execute("UPDATE state SET active_table = ?", new_id)
        _renumber_rows(catalog, table.id, new_id, rows)
        catalog.execute_script(_DELETE_UNREFERENCED)
    delete_obsolete_files(store)


def delete_obsolete_files(store: Store) -> None:
    """Delete the files of deleted tables and hashers, and those that an interrupted write left."""
    tables = read_tables(store)
    current_paths = {row_file.path for table in tables.values() for row_file in table.row_files}
    codes_file = store.catalog.fetch_value("SELECT codes_file FROM hasher")
    for path in store.path.iterdir():
        with suppress(OSError):  # Windows cannot delete a file that is mapped; a later call does
            if match := _TABLE_FILE.fullmatch(path.name):
                is_derived = path.name.startswith("derived")
                is_obsolete = int(match[1]) not in tables if is_derived else path not in current_paths
            elif path.match(".*.partial"):
                is_obsolete = time.time() - path.stat().st_mtime > MAX_PARTIAL_FILE_SECONDS
            else:
                is_obsolete = path.match("codes-*.index") and path.name != codes_file
            if is_obsolete:
                path.unlink()


# A missing item stays as long as the log mentions its content.
_DELETE_UNREFERENCED = """
DELETE FROM items WHERE row IS NULL AND skip_reason IS NULL
    AND NOT EXISTS (SELECT 1 FROM log WHERE content = items.content);
DELETE FROM detached_contents WHERE NOT EXISTS (SELECT 1 FROM log WHERE content = detached_contents.content);
DELETE FROM item_attributes WHERE number NOT IN (SELECT number FROM items);
DELETE FROM image_attributes WHERE NOT EXISTS (SELECT 1 FROM items WHERE content = image_attributes.content);
DELETE FROM unused_rows;
"""


def _copy_rows(source: RowFile, rows: NDArray[np.int64], name: str, progress: Progress) -> RowFile:
    target, chunk_size = source.start_copy(name), COPY_CHUNK_BYTES // max(1, source.width * source.dtype.itemsize)
    for start in range(0, len(rows), chunk_size):
        target = target.append_rows(source.map_rows()[rows[start : start + chunk_size]])
        progress("Compacting", target.row_count, len(rows))
    return target


def _renumber_rows(catalog: Catalog, old_id: int, new_id: int, kept_rows: NDArray[np.int64]) -> None:
    catalog.execute("CREATE TEMP TABLE row_map (old INTEGER PRIMARY KEY, new INTEGER)")
    catalog.execute_many("INSERT INTO row_map VALUES (?, ?)", ((int(old), new) for new, old in enumerate(kept_rows)))
    catalog.execute("UPDATE items SET row = new FROM row_map WHERE row = old AND new != old")
    catalog.execute(
        "INSERT INTO embedded_contents SELECT ?, content, new, fingerprint_version"
        " FROM embedded_contents JOIN row_map ON row = old WHERE table_id = ?",
        *(new_id, old_id),
    )
    catalog.execute("DELETE FROM embedded_contents WHERE table_id != ?", new_id)
    catalog.execute("DROP TABLE row_map")
    fitted_rows = np.frombuffer(catalog.fetch_value("SELECT fitted_rows FROM hasher") or b"", "<i8")
    new_fitted_rows = np.where(np.isin(fitted_rows, kept_rows), kept_rows.searchsorted(fitted_rows), -1)
    catalog.execute(
        "UPDATE hasher SET fitted_rows = ?, codes_file = 'derived-' || ? || '-codes-' || generation || '.index'",
        *(new_fitted_rows.astype("<i8").tobytes(), new_id),
    )


def _write_table(catalog: Catalog, stored_id: int, table: EmbeddingTable) -> None:
    catalog.execute(
        "UPDATE embedding_tables SET id = ?, row_count = ?, fingerprint_bytes = ?, fingerprints_file = ?,"
        " vectors_crc = ?, fingerprints_crc = ?, regions_crc = ? WHERE id = ?",
        *(table.id, table.row_count, table.fingerprints.width, table.fingerprints.path.name),
        *(row_file.checksum for row_file in table.row_files),
        stored_id,
    )


def _get_next_table_id(store: Store) -> int:
    return int(store.catalog.fetch_value("SELECT coalesce(max(id), 0) + 1 FROM embedding_tables"))
