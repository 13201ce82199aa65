"""Creating, opening and configuring a collection, and the state that all its parts share."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Concatenate, Self, Unpack

from hashlens.collection.ingest.scan import DirectoryWalker
from hashlens.collection.ingest.vector_files import is_vector_source
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.storage.permissions import restrict_store
from hashlens.collection.storage.settings import SettingOptions, Settings, get_given_encoder
from hashlens.collection.storage.store import STORE_NAME, PathLike, Store, find_store, resolve_path
from hashlens.encoders import Encoder
from hashlens.progress import Progress


class CollectionBase:
    def __init__(self, store: Store) -> None:
        self._store, self._catalog = store, store.catalog
        self._snapshot: Snapshot | None = None
        with suppress(OSError):  # `update` does the same, if the store or the images are unavailable now
            if store.complete_task("restrict permissions"):
                deque(walker := DirectoryWalker(store.source, store.settings), maxlen=0)
                restrict_store(store.path, walker.access)

    @classmethod
    def create(
        cls,
        source: PathLike,
        store: PathLike | None = None,
        *,
        exist_ok: bool = False,
        **settings: Unpack[SettingOptions],
    ) -> Self:
        """Create a collection for the directory, .npy or Parquet file `source`. `update` or `add` fills it.

        Its store is `source`/.hashlens, or `store`. With `exist_ok`, an existing store is opened and configured.
        """
        source_path = resolve_path(source)
        if source_path.is_file() and (store is None or not is_vector_source(source_path)):
            raise ValueError(
                f"{source} is a file. Give a directory of images, or a .npy or .parquet file with --store DIR."
            )
        existing_path = find_store(source_path if store is None else resolve_path(store))
        if existing_path and not exist_ok:
            raise FileExistsError(f"{existing_path} holds a collection already. Use Collection.open.")
        path = existing_path or (source_path / STORE_NAME if store is None else resolve_path(store))
        defaults = Settings(None if path == source_path / STORE_NAME else str(source_path))
        collection = cls(Store(path) if existing_path else Store.create(path, defaults.apply_options(settings)))
        if existing_path and store is not None:
            collection._store.set_source(defaults.source)
        collection.configure(**settings)
        return collection

    @classmethod
    def open(cls, place: PathLike, *, encoder: Encoder | None = None) -> Self:
        """Open the collection of the image directory or store directory `place`.

        `encoder` is needed only if the collection was created with an encoder object that is not registered by name.
        """
        if (path := find_store(resolve_path(place))) is None:
            raise FileNotFoundError(f"No collection in {place}. Create one with `hashlens index`.")
        store = Store(path)
        if encoder and encoder.name != (name := store.settings.encoder):
            raise ValueError(f"The collection's encoder is {name}, got {encoder.name}. To change it, call configure().")
        store.given_encoder = encoder
        return cls(store)

    def configure(self, **settings: Unpack[SettingOptions]) -> None:
        """Change settings, keeping all annotations. `update` applies a new encoder, `train` a new method or bits."""
        if (new_settings := self._store.settings.apply_options(settings)) != self._store.settings:
            self._store.settings = new_settings
        if settings.keys() & {"encoder", "resolution", "model_dir"}:
            self._store.given_encoder, self._snapshot = get_given_encoder(settings), None

    def close(self) -> None:
        self._catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def image_directory(self) -> Path | None:
        """The directory of the images; None for external vectors."""
        table = self._get_snapshot().table
        return None if table and not table.has_images else self._store.source

    def _require_image_directory(self) -> Path:
        if (directory := self.image_directory) is None:
            raise ValueError("This collection holds your own vectors, so it has no image files.")
        return directory

    def _get_snapshot(self) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or snapshot.revision != self._catalog.get_revision():
            snapshot = self._snapshot = Snapshot(self._store, snapshot)
        return snapshot

    def _update_derived_files(self, progress: Progress) -> None:
        """Called after the embedding table changes. A part with derived files overrides it and calls `super()`."""


def retry_on_table_change[C: CollectionBase, **P, R](
    method: Callable[Concatenate[C, P], R],
) -> Callable[Concatenate[C, P], R]:
    """Repeat a read-only method if a compaction or a change of encoder renumbered the rows while it ran."""

    @wraps(method)
    def call_method(self: C, /, *arguments: P.args, **options: P.kwargs) -> R:
        while True:
            # Snapshots share their cache exactly as long as the table id stays the same.
            snapshot = self._snapshot or self._get_snapshot()
            try:
                result = method(self, *arguments, **options)
                if self._get_snapshot().table_cache is snapshot.table_cache:
                    return result
            except Exception:
                if self._get_snapshot().table == snapshot.table:  # else one of its files may have been deleted
                    raise

    return call_method
