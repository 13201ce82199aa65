"""Validating and normalizing the phrases that a text model embeds."""

import textwrap
import unicodedata
from collections.abc import Iterable

MAX_TEXT_LENGTH = 2000  # characters; checked before tokenizing


class InvalidTextError(ValueError):
    """A phrase is empty or too long."""


def normalize_texts(texts: Iterable[str]) -> list[str]:
    """Return the phrases in NFC with single spaces, so that the way they were typed does not affect the embedding."""
    if isinstance(texts, str):
        raise ValueError(f"texts must be a list of strings such as [{texts!r}], got a string.")
    normalized_texts = []
    for text in texts:
        if len(text) > MAX_TEXT_LENGTH:
            raise InvalidTextError(
                f"The phrase is too long: it has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}."
            )
        # A command line can contain lone surrogates. A byte order mark or zero-width space comes with pasted text.
        text = text.encode(errors="replace").decode().replace("\ufeff", "").replace("\u200b", "")
        normalized_texts.append(" ".join(unicodedata.normalize("NFC", text).split()))
    return normalized_texts


def check_token_count(text: str, token_count: int, context_length: int, special_token_count: int) -> None:
    """Raise InvalidTextError if `text` has only special tokens, or more tokens than the model's context holds."""
    if token_count <= special_token_count:
        raise InvalidTextError(f"The phrase {text!r} is empty: it has no word to search for.")
    if token_count > context_length:
        raise InvalidTextError(
            f"The phrase {textwrap.shorten(text, 40, placeholder='...')!r} is too long: it has "
            f"{token_count - special_token_count} tokens, and the limit is {context_length - special_token_count}."
        )
