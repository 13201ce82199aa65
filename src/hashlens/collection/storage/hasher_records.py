"""The catalog's record of the fitted hasher."""

from dataclasses import dataclass

import numpy as np

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.embeddings import Rows


@dataclass(frozen=True)
class HasherRecord:
    generation: int
    method: str
    bits: int
    training_digest: str  # of the method, the bits and the annotations of the fit
    fitted_row_count: int  # rows in use at the fit
    codes_file_name: str


def read_hasher_record(catalog: Catalog) -> HasherRecord | None:
    records = catalog.execute(
        "SELECT generation, method, bits, training_digest, fitted_row_count, codes_file FROM hasher"
    )
    return HasherRecord(*records[0]) if records else None


def read_serialized_hasher(catalog: Catalog, table_id: int) -> tuple[HasherRecord, bytes] | None:
    """Return the current hasher, unless there is none or `table_id` is no longer the active table."""
    with catalog.read_transaction():
        serialized = catalog.fetch_value("SELECT serialized FROM hasher, state WHERE active_table = ?", table_id)
        return (record, serialized) if serialized and (record := read_hasher_record(catalog)) else None


def read_fitted_rows(catalog: Catalog, generation: int) -> Rows:
    """Return the annotated rows of the fit, parallel to the hasher's `held_out_proba_`; -1 for a reclaimed row."""
    return np.frombuffer(
        catalog.fetch_value("SELECT fitted_rows FROM hasher WHERE generation = ?", generation) or b"", "<i8"
    )


def get_next_generation(catalog: Catalog) -> int:
    return int(catalog.fetch_value("SELECT generation + 1 FROM state"))


def write_training_digest(catalog: Catalog, digest: str) -> None:
    catalog.execute("UPDATE hasher SET training_digest = ?", digest)


def write_hasher(catalog: Catalog, table_id: int, record: HasherRecord, fitted_rows: Rows, serialized: bytes) -> None:
    with catalog.write_transaction():
        if catalog.fetch_value("SELECT active_table FROM state") != table_id:
            raise ValueError("The encoder was changed during training. Train again.")
        catalog.execute("DELETE FROM hasher")
        catalog.execute(
            "INSERT INTO hasher VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(*vars(record).values(), fitted_rows.astype("<i8").tobytes(), serialized),
        )
        catalog.execute("UPDATE state SET generation = ?", record.generation)
