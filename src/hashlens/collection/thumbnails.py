"""JPEG thumbnails, cached in the store by content."""

import io
from contextlib import suppress
from pathlib import Path

from hashlens.collection.storage.item_updates import find_searchable_contents
from hashlens.collection.storage.permissions import list_path_access, restrict_store
from hashlens.collection.storage.records import Item
from hashlens.collection.storage.store import Store
from hashlens.files import write_atomically
from hashlens.images import open_picture
from hashlens.pipeline import compute_digest

THUMBNAIL_SIDE = 320
MAX_SIDE = 4096
DIRECTORY_NAME = ".thumbnails"  # hidden, so that no scan indexes it wherever the store is


def get_thumbnail(store: Store, item: Item, image_path: Path, side: int) -> bytes:
    """Return the image scaled to fit a square of `side` pixels. Only `THUMBNAIL_SIDE` is cached."""
    if not 1 <= side <= MAX_SIDE:
        raise ValueError(f"side must be from 1 to {MAX_SIDE} pixels, got {side}.")
    cache_path = store.path / DIRECTORY_NAME / item.content[:1].hex() / f"{item.content.hex()}.jpg"
    if side == THUMBNAIL_SIDE and cache_path.is_file():
        return cache_path.read_bytes()
    image = open_picture(image_path, side)
    image.thumbnail((side, side))
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85, comment=b"")
    if side == THUMBNAIL_SIDE and compute_digest(image_path) == item.content:
        with suppress(OSError):  # a read-only store still serves thumbnails
            restrict_store(store.path, list_path_access(image_path.resolve()))
            mode = store.path.stat().st_mode & 0o777
            for directory in reversed(cache_path.parents[:2]):
                directory.mkdir(mode, exist_ok=True)
            with write_atomically(cache_path, mode & 0o666) as file:
                file.write(jpeg.getvalue())
    return jpeg.getvalue()


def delete_orphaned_thumbnails(store: Store) -> None:
    """Delete the thumbnails of images that are no longer searchable."""
    for directory in (store.path / DIRECTORY_NAME).glob("??"):
        paths = {bytes.fromhex(path.stem): path for path in directory.glob("[0-9a-f]" * 32 + ".jpg")}
        for content in paths.keys() - find_searchable_contents(store.catalog, paths):
            paths[content].unlink(missing_ok=True)
