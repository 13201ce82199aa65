"""The records that pass through the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.images import ImageAttributes, KeywordPath


@dataclass(slots=True)
class ImageRecord:
    """What a store keeps for an image. Without an embedding, `vector` and `region_record` are None."""

    fingerprint: NDArray[np.uint8]
    attributes: ImageAttributes
    vector: NDArray[np.float32] | None = None
    region_record: NDArray[np.uint8] | None = None


@dataclass(slots=True)
class FileTask:
    """One file. The caller sets the fields up to `needs_fingerprint`, and the pipeline sets the rest."""

    path: str | bytes  # absolute
    context: Any = None  # returned unchanged; must be picklable
    digest: bytes | None = None  # computed if None; if given, the file is read only to be decoded
    read_keywords: bool = False
    sidecar_names: Sequence[str] | None = None
    needs_fingerprint: bool = False  # asks for a record even if the content needs no embedding

    keyword_paths: Sequence[KeywordPath] = ()
    is_new: bool = False  # `needs_embedding` returned True for the digest
    record: ImageRecord | None = None
    error: str | None = None
    is_transient: bool = False  # the error is one of I/O or of the installation, so another run may succeed

    @property
    def needs_decoding(self) -> bool:
        return (self.is_new or self.needs_fingerprint) and self.record is None and self.error is None

    def set_error(self, error: Exception) -> None:
        self.record, self.is_transient = None, isinstance(error, OSError)
        self.error = getattr(error, "strerror", None) or str(error)

    def set_embedding(self, vector: NDArray[np.float32], region_record: NDArray[np.uint8], is_finite: bool) -> None:
        if is_finite and self.record is not None:
            self.record.vector, self.record.region_record = vector, region_record
        else:
            self.set_error(ValueError("its embedding is not finite in float16"))
