"""The entries of the annotation log. The numbers here are part of the store format."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Final, NamedTuple


class Kind(IntEnum):
    """The comments name the fields that each kind uses."""

    ANNOTATE = 1  # content, label, value (1, 0, or None for a removal), source, detail: boxes as JSON
    CONFIRM = 2  # the same, by a user who reviewed the annotation
    HOLD = 3  # the same, held for review
    IMPORT_ROW = 4  # content, source, value: vocabulary id, None or DELETED_ROW, detail: row digest + path
    EDIT = 5  # content: the new one, detail: the old one, value: whether the match is certain
    NAME = 6  # label, detail: display name, value: whether to reset the label's other properties
    RENAME = 7  # label, detail: the new display name
    MERGE = 8  # label, detail: the target's display name
    DELETE = 9  # label
    EXCLUSIVE = 10  # label
    KEYWORD_PATH = 11  # label, detail: JSON list of levels
    VOCABULARY = 12  # value: vocabulary id, source, detail: JSON list of label keys
    AUDIT = 13  # label, detail: JSON
    UNDO = 14  # value: batch id
    ALIAS = 15  # source, label, value, detail: the key that the source now means by that label and value, or None
    RETAIN_ROWS = 16  # source, value: the position before which its rows stay even if the file omits them


LABEL_TRANSITIONS = Kind.RENAME, Kind.MERGE, Kind.DELETE
LABEL_KINDS = Kind.NAME, *LABEL_TRANSITIONS, Kind.EXCLUSIVE, Kind.KEYWORD_PATH, Kind.VOCABULARY

# Source ids. Each imported file gets a higher one.
MANUAL: Final = 1
AUDIT: Final = 2
FORMAT_1_DIRECTORY: Final = 3  # ranks as manual like all of format 1, but follows a move to another directory
DIRECTORY: Final = 4
METADATA: Final = 5
FORMAT_1_IMPORT: Final = 6

DELETED_ROW: Final = -1
ROW_DIGEST_BYTES: Final = 8
UNKNOWN_ROW_DIGEST: Final = bytes(ROW_DIGEST_BYTES)


class Entry(NamedTuple):
    kind: int
    content: bytes | None = None
    label: str | None = None
    value: int | None = None
    source: int | None = None
    detail: Any = None


type StoredEntry = tuple[int, int, Any, Any, Any, Any, Any]
"""The position, followed by the fields of `Entry`."""


@dataclass(frozen=True)
class Change:
    """One batch of the annotation log, which `Collection.undo` can revert."""

    id: int
    summary: str


def has_manual_rank(source: int) -> bool:
    return source <= FORMAT_1_DIRECTORY


def get_source_kind(source: int) -> str:
    kinds = {MANUAL: "manual", AUDIT: "audit", FORMAT_1_DIRECTORY: "manual", DIRECTORY: "directory"}
    return kinds.get(source, "metadata" if source == METADATA else "import")
