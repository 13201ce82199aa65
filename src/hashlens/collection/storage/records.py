"""The value types that the catalog returns and accepts."""

import os
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any

type Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image."""


@dataclass(frozen=True)
class Item:
    """A searchable image or external vector."""

    number: int  # a stable id
    path: str  # relative to the image directory, with "/"; or the vector's id
    labels: list[str]  # the positive annotations
    without: list[str]  # the explicit negative annotations
    row: int  # in the embedding table; identical files share a row
    content: bytes  # the file's digest, or the vector's id
    _: KW_ONLY
    boxes: dict[str, list[Box]] = field(default_factory=dict)  # by positive label
    width: int | None = None  # of the upright image, in pixels
    height: int | None = None
    capture_time: datetime | None = None  # the camera's local time
    camera: str | None = None


@dataclass(frozen=True)
class Hit(Item):
    """A search result."""

    score: float  # higher is better
    probability: float | None = None  # that all the keyword conditions hold
    box: Box | None = None  # the best matching region


@dataclass(frozen=True)
class Region:
    """A box in an image. `image` is anything that denotes an image in the call that takes the region."""

    image: Any
    box: Box

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", check_box(self.box))


type ItemReference = str | int | os.PathLike[str] | Item


def check_box(box: Any) -> Box:
    """Return `box` as a tuple of floats, or raise ValueError."""
    try:
        left, top, right, bottom = map(float, () if isinstance(box, str) else box)
    except TypeError, ValueError:
        raise ValueError(f"box must be four numbers (left, top, right, bottom), got {box!r:.80}.") from None
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError(
            f"box must be fractions of the image, with 0 <= left < right <= 1 and 0 <= top < bottom <= 1, got {box}."
        )
    return left, top, right, bottom
