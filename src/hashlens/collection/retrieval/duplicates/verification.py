"""Whether two rows of an image collection are copies, decided by their fingerprints and then by their files."""

import logging
from functools import lru_cache
from pathlib import Path

from hashlens.images import (
    Fingerprints,
    Match,
    UnreadableImageError,
    are_copies,
    find_edited_pairs,
    match_fingerprints,
    may_be_copies,
    open_comparable_image,
)

logger = logging.getLogger("hashlens")

_CACHED_IMAGE_COUNT = 32


class CopyVerifier:
    """Verifies pairs of the rows in `paths`, which are relative to `directory`. It may be called from many threads."""

    def __init__(self, directory: Path, paths: dict[int, str], fingerprints: Fingerprints) -> None:
        self._directory, self._paths, self._fingerprints = directory, paths, fingerprints
        self._open_image = lru_cache(_CACHED_IMAGE_COUNT)(open_comparable_image)
        self._errors: dict[str, str] = {}

    def find_named_edits(self) -> list[tuple[int, int]]:
        """Return the pairs that are named as an original and its edit, whatever filter or crop the edit applied."""
        rows = list(self._paths)
        pairs = [(rows[original], rows[edit]) for original, edit in find_edited_pairs(list(self._paths.values()))]
        return [pair for pair in pairs if self._may_be_same_photo(*pair)]

    def verify_pair(self, first: int, second: int) -> bool:
        """Return whether the rows are copies. Only the pairs that the fingerprints do not rule out are decoded."""
        if first not in self._paths or second not in self._paths:
            return False
        if not may_be_copies(self._fingerprints[first], self._fingerprints[second]):
            return False
        images = []
        for path in self._paths[first], self._paths[second]:
            try:
                images.append(self._open_image(self._directory / path))
            except UnreadableImageError as error:
                self._errors[path] = str(error)
        return len(images) == 2 and are_copies(*images)

    def report_unreadable_files(self) -> None:
        """Log a warning if a candidate could not be verified."""
        if self._errors:
            path, reason = min(self._errors.items())
            message = "%d possible duplicates could not be read, and are left out: %s (%s). Run `hashlens index`."
            logger.warning(message, len(self._errors), path, reason)

    def _may_be_same_photo(self, first: int, second: int) -> bool:
        return match_fingerprints(self._fingerprints[first], self._fingerprints[second]) is not Match.DIFFERENT
