"""The summary of a collection."""

import json
from dataclasses import dataclass
from pathlib import Path

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.learning.training import is_hasher_stale
from hashlens.collection.storage import items


@dataclass(frozen=True)
class SkippedFile:
    path: str
    reason: str


@dataclass(frozen=True)
class Info:
    """The field names are the JSON keys of `hashlens info --json`."""

    items: int
    labelled: int  # searchable items with an explicit annotation
    away: int  # annotated files or ids that are missing
    held: int  # items with annotations that are held for review
    skipped: list[SkippedFile]
    labels: dict[str, int]  # positive counts
    method: str
    bits: int | None  # None until a hasher has chosen its default
    encoder: str | None  # None for external vectors
    resolution: int | None
    dim: int | None
    generation: int
    behind: bool
    folder: str | None
    store: str


def summarize_collection(snapshot: Snapshot, image_directory: Path | None) -> Info:
    settings, table, record = snapshot.store.settings, snapshot.table, snapshot.hasher_record
    encoder, resolution = settings.encoder, settings.resolution
    if table:
        encoder, resolution, *_ = json.loads(table.encoder_arguments or "[null, null, null]")
    annotated_count, missing_count, held_count = snapshot.annotated_item_counts
    return Info(
        items=snapshot.item_count,
        labelled=annotated_count,
        away=missing_count,
        held=held_count,
        skipped=[SkippedFile(*fields) for fields in items.list_skipped_files(snapshot.catalog)],
        labels={label: count.yes for label, count in snapshot.label_counts.items()},
        method=(record or settings).method,
        bits=(record or settings).bits,
        encoder=encoder,
        resolution=resolution,
        dim=table.dim if table else None,
        generation=record.generation if record else 0,
        behind=is_hasher_stale(snapshot),
        folder=str(image_directory) if image_directory else None,
        store=str(snapshot.store.path),
    )
