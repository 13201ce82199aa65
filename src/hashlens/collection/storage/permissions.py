"""Keeping a store no more readable than the files that it was derived from.

The store directory's mode is the limit: it is only ever narrowed, and the files inside follow it.
"""

import logging
import os
import stat
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger("hashlens")

type Access = tuple[int, int]  # st_mode and st_gid


def list_path_access(path: Path) -> list[Access]:
    """Return the access of `path`, if it exists, and of each directory that leads to it."""
    statuses = (parent.stat() for parent in (path, *path.parents) if parent.exists())
    return [(status.st_mode, status.st_gid) for status in statuses]


def restrict_store(store_path: Path, sources: Iterable[Access] = ()) -> None:
    """Remove the store's permissions for the group, or for others, if they cannot read one of the `sources`."""
    if os.name != "posix":  # Windows has access control lists, which new files inherit from their directory
        return
    status = store_path.stat()
    denied_bits = 0
    for mode, group in (*sources, (status.st_mode, status.st_gid)):
        group_bit, other_bit = (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(mode) else (stat.S_IRGRP, stat.S_IROTH)
        denied_bits |= 0 if mode & other_bit else stat.S_IRWXO
        denied_bits |= 0 if mode & (group_bit if group == status.st_gid else other_bit) else stat.S_IRWXG
    # Subdirectories, which may hold a million thumbnails, are visited only when the store's own mode changes.
    entries = store_path.rglob("*") if status.st_mode & denied_bits else store_path.iterdir()
    for path in (*entries, store_path) if denied_bits else ():
        try:
            if (mode := path.lstat().st_mode) & denied_bits and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~denied_bits)
        except OSError as error:  # the file was deleted meanwhile, has another owner, or is on FAT
            if path == store_path:
                logger.warning("Cannot make %s as private as its images: %s.", store_path, error.strerror)
