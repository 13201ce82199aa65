"""Decoding image files, reading their metadata, and recognising the same photo in two files."""

from hashlens.images.attributes import ImageAttributes
from hashlens.images.color import convert_to_rgb
from hashlens.images.copies import are_copies, open_comparable_image
from hashlens.images.crop_index import CropIndex
from hashlens.images.decoding import decode_image, open_picture
from hashlens.images.file_names import (
    FileSelection,
    choose_sidecar_names,
    find_edited_pairs,
    is_derivative_directory,
    select_images,
)
from hashlens.images.fingerprint import (
    FINGERPRINT_BYTES,
    FINGERPRINT_MIN_SIDE,
    FINGERPRINT_VERSION,
    HASH_BYTES,
    MAX_COPY_DISTANCE,
    Fingerprints,
    compute_fingerprint,
    get_fingerprint_versions,
)
from hashlens.images.formats import (
    IMAGE_SUFFIXES,
    MAX_FILE_BYTES,
    MAX_PIXELS,
    RAW_SUFFIXES,
    Source,
    UnavailableImageError,
    UnreadableImageError,
)
from hashlens.images.keywords import read_keyword_paths
from hashlens.images.matching import Match, match_fingerprints, may_be_copies
from hashlens.images.memory import trim_heap
from hashlens.images.sidecars import KeywordPath, is_own_sidecar, write_sidecar

__all__ = [
    "FINGERPRINT_BYTES",
    "FINGERPRINT_MIN_SIDE",
    "FINGERPRINT_VERSION",
    "HASH_BYTES",
    "IMAGE_SUFFIXES",
    "MAX_COPY_DISTANCE",
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "RAW_SUFFIXES",
    "CropIndex",
    "FileSelection",
    "Fingerprints",
    "ImageAttributes",
    "KeywordPath",
    "Match",
    "Source",
    "UnavailableImageError",
    "UnreadableImageError",
    "are_copies",
    "choose_sidecar_names",
    "compute_fingerprint",
    "convert_to_rgb",
    "decode_image",
    "find_edited_pairs",
    "get_fingerprint_versions",
    "is_derivative_directory",
    "is_own_sidecar",
    "match_fingerprints",
    "may_be_copies",
    "open_comparable_image",
    "open_picture",
    "read_keyword_paths",
    "select_images",
    "trim_heap",
    "write_sidecar",
]
