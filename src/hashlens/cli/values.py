"""Parsers for the values of options."""

import re
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hashlens.collection import Region


def parse_region(image: str, box: str) -> Region:
    """Return the region of `image` that `--box L,T,R,B` denotes."""
    from hashlens.collection import Region

    try:
        left, top, right, bottom = map(float, re.split(r"\s*[,\s]\s*", box.strip("()[] ")))
    except ValueError:
        raise ValueError(f"--box must be four fractions L,T,R,B, such as 0.1,0.2,0.4,0.6; got {box!r}.") from None
    return Region(image, (left, top, right, bottom))


def parse_time(option: str, text: str | None) -> datetime | None:
    """Return the start of an ISO 8601 year, month, day or time. Other orders are ambiguous, and are rejected.

    >>> str(parse_time("--after", "2019")), str(parse_time("--after", "2019/6/1 14:30"))
    ('2019-01-01 00:00:00', '2019-06-01 14:30:00')
    """
    if text is None:
        return None
    iso_text = text.strip()
    if match := re.fullmatch(r"(\d{4})(?:[-/.:](\d\d?)(?:[-/.:](\d\d?)([ T].*)?)?)?", iso_text):
        iso_text = f"{match[1]}-{match[2] or 1:0>2}-{match[3] or 1:0>2}{match[4] or ''}"
    try:
        time = datetime.fromisoformat(iso_text)
    except ValueError:
        raise ValueError(f"{option} must be a date such as 2019-06-01, 2019-06 or 2019; got {text!r}.") from None
    if time.tzinfo:
        raise ValueError(f"{option} is compared with the camera's local time, so it takes no time zone; got {text!r}.")
    return time


def parse_conditions(conditions: list[str] | None) -> dict[str, list[str]] | None:
    """Return the accepted values of each attribute in `--where NAME=VALUE`.

    >>> parse_conditions(["camera=X100V", "camera = Pixel 8", "formula=a=b"])
    {'camera': ['X100V', 'Pixel 8'], 'formula': ['a=b']}
    """
    values: dict[str, list[str]] = {}
    for condition in conditions or ():
        if not (match := re.fullmatch(r"([^=]*[^=<>!\s])\s*==?(.*)", condition, re.DOTALL)):
            raise ValueError(f"--where must be NAME=VALUE, such as camera=X100V; got {condition!r}.")
        values.setdefault(match[1].strip(), []).append(match[2].strip())
    return values or None
