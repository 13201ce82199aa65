"""The store directory: its location, settings and locks."""

import errno
import json
import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hashlens.collection.storage.catalog import Catalog, StoreError
from hashlens.collection.storage.permissions import list_path_access, restrict_store
from hashlens.collection.storage.settings import Settings
from hashlens.encoders import Encoder, select_encoder

STORE_NAME = ".hashlens"
CATALOG_NAME = "catalog.sqlite"

type PathLike = str | os.PathLike[str]

logger = logging.getLogger("hashlens")


def resolve_path(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def find_store(directory: Path) -> Path | None:
    """Return the store inside `directory`, or `directory` if it is a store."""
    return next((path for path in (directory / STORE_NAME, directory) if (path / CATALOG_NAME).is_file()), None)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.catalog = Catalog(path / CATALOG_NAME, _migrate_catalog)
        #: An encoder object that the user passed to `Collection`, which need not be registered by name.
        self.given_encoder: Encoder | None = None

    @classmethod
    def create(cls, path: Path, settings: Settings) -> Store:
        """Create a store at `path`, unless a concurrent process has."""
        try:
            path.mkdir(parents=True, exist_ok=True)
            with _acquire_lock(path, "index", blocking=True):
                if any(path.glob("vectors-*.f16")) and not find_store(path):
                    raise StoreError(f"{path} has no {CATALOG_NAME}. Restore that file, or delete the store.")
                if not find_store(path):
                    Catalog.create(path / CATALOG_NAME, settings.to_json())
                    restrict_store(path, list_path_access(Path(settings.source or path.parent)))
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise StoreError(f"Cannot write to {path}. Keep the store elsewhere with --store DIR.") from error
            raise
        return cls(path)

    @property
    def settings(self) -> Settings:
        return Settings(**json.loads(self.catalog.fetch_value("SELECT settings FROM state")))

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.catalog.execute("UPDATE state SET settings = ?", settings.to_json())

    @property
    def source(self) -> Path:
        """The image directory, or the vector file."""
        return Path(self.settings.source or self.path.parent)

    def set_source(self, source: str | None) -> None:
        """Record that the image directory or vector file is now at `source`."""
        settings = self.settings
        if source == settings.source:
            return
        # An image is identified by its content, but the ids of another vector file may denote other items.
        if settings.source and os.path.isfile(settings.source):
            raise ValueError(f"{self.path} is the store of {settings.source}. Give {source} a --store of its own.")
        self.settings = replace(settings, source=source)

    def select_encoder(self, saved_encoder: str | None) -> Encoder:
        """Return the encoder of the settings. `saved_encoder` is that of the active table."""
        settings = self.settings
        if self.given_encoder and self.given_encoder.name == settings.encoder:
            return self.given_encoder
        return select_encoder(settings.encoder, settings.resolution, settings.model_dir, saved_encoder)

    def complete_task(self, name: str) -> bool:
        """Return whether a migration left the task `name` to do, and record that it is done."""
        if self.catalog.is_copy or not self.catalog.fetch_value("SELECT 1 FROM pending_tasks WHERE name = ?", name):
            return False
        return bool(self.catalog.execute("DELETE FROM pending_tasks WHERE name = ? RETURNING name", name))

    def read_versions(self) -> tuple[int, int]:
        """Return counters that change with the items, and with the labels' properties and weak negatives."""
        return tuple(self.catalog.execute("SELECT items_version, labels_version FROM state")[0])

    def measure_size(self) -> int:
        """Return the total size of the store's files in bytes, thumbnails aside."""
        return sum(path.stat().st_size for path in self.path.glob("[!.]*") if path.is_file())

    @contextmanager
    def lock_job(self, job: str) -> Iterator[None]:
        """Hold the inter-process lock of `job`: "index" or "train". Searching and annotating need neither."""
        if self.catalog.is_copy or not os.access(self.path, os.W_OK):
            raise StoreError(f"Cannot write to {self.path}. Copy it elsewhere, and name the copy with --store DIR.")
        with _acquire_lock(self.path, job, blocking=True):
            try:
                yield
            finally:
                restrict_store(self.path)

    def try_lock_job(self, job: str) -> AbstractContextManager[bool]:
        """Hold the lock of `job` if it is free, and yield whether it was."""
        return _acquire_lock(self.path, job, blocking=False)


def _migrate_catalog(catalog: Catalog) -> None:
    from hashlens.collection.storage.migration import migrate_format_1

    migrate_format_1(catalog)


@contextmanager
def _acquire_lock(store_path: Path, job: str, *, blocking: bool) -> Iterator[bool]:
    from filelock import FileLock, Timeout

    lock = FileLock(store_path / f"{job}.lock")
    with suppress(Timeout):
        lock.acquire(blocking=False)
    if blocking and not lock.is_locked:
        logger.warning("Waiting for another `%s` run on %s to finish.", job, store_path)
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()
