"""The display name of a label, and the case-folded key that identifies it."""

import re
import unicodedata
from functools import lru_cache

MAX_LABEL_LENGTH = 200
MAX_LABEL_COUNT = 50_000

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ZERO_WIDTH_CHARACTER = re.compile("[\u200b\ufeff]")


@lru_cache(maxsize=2**16)
def normalize_label(text: str) -> str:
    """Return the display name for `text`: in NFC, trimmed, with single spaces. An invalid name is a ValueError.

    >>> normalize_label("  Golden   Retriever ")
    'Golden Retriever'
    """
    if _CONTROL_CHARACTER.search(text.strip()):
        raise ValueError(f"The label {text[:40]!r} contains a control character or undecodable bytes.")
    name = unicodedata.normalize("NFC", " ".join(_ZERO_WIDTH_CHARACTER.sub("", text).split()))
    if not name:
        raise ValueError("A label cannot be empty.")
    if len(name) > MAX_LABEL_LENGTH:
        raise ValueError(f"The label {name[:40]!r}... has {len(name):,} characters; the limit is {MAX_LABEL_LENGTH}.")
    if ";" in name:
        raise ValueError(f'The label {name!r} contains ";", which separates labels. Give each label separately.')
    return name


@lru_cache(maxsize=2**16)
def make_label_key(text: str) -> str:
    """Return the key under which all spellings of a label are stored.

    >>> make_label_key("Straße") == make_label_key(" STRASSE")
    True
    """
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", normalize_label(text)).casefold())


def check_label_count(label_count: int) -> None:
    if label_count > MAX_LABEL_COUNT:
        raise ValueError(
            f"There are more than {MAX_LABEL_COUNT:,} distinct labels, which is the limit."
            " Check that the label column holds no ids or captions."
        )
