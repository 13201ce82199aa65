"""Embedding the examples of a search."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from hashlens.collection.learning.boxes import compute_region_shares
from hashlens.collection.learning.features import get_quantizer, has_regions
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.storage import items
from hashlens.collection.storage.embeddings import Embedding, EmbeddingTable, Vectors, find_content_row
from hashlens.collection.storage.records import Box, Item, Region
from hashlens.images import UnreadableImageError, open_picture
from hashlens.pipeline import compute_digest, embed_image

type Example = Any
"""A path or id, an `Item`, an image file's bytes, a Pillow image, a vector, an `Embedding`, or a `Region` of one."""

MAX_CROP_SOURCE_SIDE = 4096


@dataclass(frozen=True)
class RegionEmbedding(Embedding):
    """The embedding of a box, which is compared with regions and not with global embeddings."""


def embed_example(snapshot: Snapshot, table: EmbeddingTable, example: Example) -> Embedding:
    match example:
        case Region(image, box):
            return _embed_region(snapshot, table, image, box)
        case Embedding():
            return replace(example, vector=_check_vector(example.vector, table), row=None)  # of any collection
        case bytes() | Image.Image():
            return _embed_image(
                table, ImageOps.exif_transpose(example) if isinstance(example, Image.Image) else example
            )
        case int() | np.integer() if not table.has_images:
            return embed_example(snapshot, table, str(example))
        case str() | os.PathLike() | Item():
            path = _find_file(table, example)
            return (
                _embed_file(snapshot, table, path) if path else table.get_embedding(_find_row(snapshot, table, example))
            )
    if not (vector := _check_vector(example, table)).any():
        raise ValueError("An example vector must not be zero, since it has no cosine with any other.")
    return Embedding(vector)


def _check_vector(values: Any, table: EmbeddingTable) -> Vectors:
    try:
        vector = np.asarray(values, np.float32)
    except TypeError, ValueError:
        raise ValueError(f"An example must be a path, an id, an image or a vector, got {values!r:.80}.") from None
    if vector.shape not in {(table.dim,), (1, table.dim)}:
        hint = " Pass list(array) for several examples, or call search_vectors." if vector.ndim == 2 else ""
        raise ValueError(f"An example vector must have shape ({table.dim},), got shape {vector.shape}.{hint}")
    if not np.isfinite(vector).all():
        raise ValueError("An example vector contains NaN or infinity.")
    return vector.ravel()


def _find_file(table: EmbeddingTable, reference: str | os.PathLike[str] | Item) -> Path | None:
    if table.has_images and not isinstance(reference, Item) and os.path.isfile(path := os.path.expanduser(reference)):
        return Path(path)
    return None


def _find_row(snapshot: Snapshot, table: EmbeddingTable, reference: str | os.PathLike[str] | Item) -> int:
    root = snapshot.store.source if table.has_images else None
    ((_, row),) = items.resolve_references(snapshot.catalog, root, [reference])
    if row is None or row >= table.row_count:
        raise ValueError(
            f'"{reference.path if isinstance(reference, Item) else reference}" is not in the collection now.'
        )
    return row


def _find_indexed_file(snapshot: Snapshot, table: EmbeddingTable, reference: str | os.PathLike[str] | Item) -> Path:
    (path,) = items.get_paths_at_rows(snapshot.catalog, np.array([_find_row(snapshot, table, reference)]))
    return snapshot.store.source / str(path)


def _embed_file(snapshot: Snapshot, table: EmbeddingTable, path: Path) -> Embedding:
    """A file whose content is indexed, under any name, does not need the encoder."""
    try:
        row = find_content_row(snapshot.catalog, table, compute_digest(path))
        return _embed_image(table, path) if row is None else table.get_embedding(row)
    except UnreadableImageError as error:
        raise UnreadableImageError(f"Cannot search by {path}: {error}.") from error


def _embed_image(table: EmbeddingTable, source: Path | bytes | Image.Image) -> Embedding:
    record = embed_image(source, table.encoder)
    assert record.vector is not None
    return Embedding(record.vector, record.fingerprint, None, record.region_record if has_regions(table) else None)


def _embed_region(snapshot: Snapshot, table: EmbeddingTable, image: Example, box: Box) -> Embedding:
    """Average the regions under `box`. If the encoder has none, embed the cropped image."""
    if not table.has_images:
        raise ValueError("A box needs an image, but this collection holds your own vectors.")
    if has_regions(table) and (record := embed_example(snapshot, table, image).regions) is not None:
        shares = compute_region_shares(table.encoder.region_boxes, [box])
        return RegionEmbedding(shares @ get_quantizer(table).decode(record[None])[0])
    if isinstance(image, str | os.PathLike | Item):
        image = _find_file(table, image) or _find_indexed_file(snapshot, table, image)
    left, top, right, bottom = box
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
    elif isinstance(image, Path | bytes):
        min_side = table.encoder.min_side / min(right - left, bottom - top)
        image = open_picture(image, int(min(min_side, MAX_CROP_SOURCE_SIDE)))
    else:
        raise ValueError(f"A box needs an image or its path, got {type(image).__name__}.")
    corners = np.multiply(box, image.size * 2)
    crop = image.crop((int(corners[0]), int(corners[1]), int(np.ceil(corners[2])), int(np.ceil(corners[3]))))
    return Embedding(_embed_image(table, crop).vector)
