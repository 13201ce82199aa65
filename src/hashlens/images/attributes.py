"""The attributes of an image that a search can filter by."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from PIL import ExifTags, Image

_TIME_TAGS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized, ExifTags.Base.DateTime)


@dataclass(frozen=True)
class ImageAttributes:
    """The pixel size of the upright original, the camera's local time (naive), and the camera model."""

    width: int
    height: int
    capture_time: datetime | None = None
    camera: str | None = None


def read_attributes(read_exif: Callable[[], Image.Exif], size: tuple[int, int]) -> ImageAttributes:
    """Return the attributes of an image of `size`. Those in missing or corrupt EXIF are None."""
    tags: dict[int, object] = {}
    with suppress(Exception):  # parsers raise nearly every exception type on corrupt data
        exif = read_exif()
        tags = {tag: exif.get(tag) for tag in (*_TIME_TAGS, ExifTags.Base.Model)}
        tags |= exif.get_ifd(ExifTags.IFD.Exif)
    times = (_parse_time(_clean_text(tags.get(tag))) for tag in _TIME_TAGS)
    return ImageAttributes(*size, next(filter(None, times), None), _clean_text(tags.get(ExifTags.Base.Model)) or None)


def _clean_text(value: object) -> str:
    """Return an EXIF string without the NULs and spaces that cameras pad it with."""
    return " ".join(value.partition("\0")[0].split()) if isinstance(value, str) else ""


def _parse_time(text: str) -> datetime | None:
    """Parse EXIF's `2019:06:01 12:30:00`, with any separators. An unset clock writes zeros or spaces: None."""
    try:
        return datetime.fromisoformat(re.sub(r"^(\d{4})\D(\d\d)\D", r"\1-\2-", text)).replace(tzinfo=None)
    except ValueError:
        return None
