"""Tokenizers that start fast enough for a command-line query."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.encoders.cache import get_file_digest, load_cached

_UNKNOWN_TOKEN = "<unk>"
# tokenizers 1.0 requires a token for every byte, and in SigLIP 2 that of byte 9 is "\t".
_FALLBACK_TOKENS = (_UNKNOWN_TOKEN, "\t", *(f"<0x{byte:02X}>" for byte in range(256)))


@cache
def load_tokenizer(path: Path) -> Any:
    """Return the tokenizer defined by a tokenizer.json."""
    return _create_tokenizer(path.read_text("utf-8"))


def tokenize_bpe(path: Path, text: str) -> list[int]:
    """Return the ids of `text`, without special tokens, under the SentencePiece-style BPE model in a tokenizer.json.

    Loading all 256,000 tokens of SigLIP 2 takes seconds and hundreds of megabytes. A merge can apply only if its
    result is a substring of the text, so a tokenizer with just those tokens and merges gives the same ids.
    """
    tables, text = load_bpe_tables(path), text.replace(" ", "▁")
    lengths = range(1, int(tables["max_token_length"][0]) + 1)
    candidates = list({text[start : start + length] for start in range(len(text)) for length in lengths})
    candidates += _FALLBACK_TOKENS
    hashes = _hash_tokens(candidates)
    indices = np.searchsorted(tables["hashes"], hashes).clip(max=len(tables["hashes"]) - 1)
    found = np.flatnonzero(tables["hashes"][indices] == hashes)
    tokens = {int(tables["ids"][indices[index]]): candidates[index] for index in found}
    merges = tables["merges"][np.isin(tables["merges"][:, 2], list(tokens), kind="table"), :2].tolist()
    model = {
        "type": "BPE",
        "vocab": {token: token_id for token_id, token in tokens.items()},
        "merges": [[tokens[left], tokens[right]] for left, right in merges],
        "unk_token": _UNKNOWN_TOKEN,
        "byte_fallback": True,
    }
    return list(_create_tokenizer(json.dumps({"version": "1.0", "added_tokens": [], "model": model})).encode(text).ids)


@cache
def load_bpe_tables(path: Path) -> dict[str, NDArray[Any]]:
    """Return the sorted token hashes with their ids, and the merges in rank order as (left, right, result) ids."""
    from safetensors import numpy as safetensors

    def build_tables() -> bytes:
        try:
            model = json.loads(path.read_bytes())["model"]
            vocabulary = model["vocab"]
            merges = [
                (vocabulary[left], vocabulary[right], vocabulary[left + right]) for left, right in model["merges"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not define a BPE tokenizer ({error!r}).") from None
        hashes = _hash_tokens(vocabulary)
        order = np.argsort(hashes)
        return safetensors.save(
            {
                "hashes": hashes[order],
                "ids": np.fromiter(vocabulary.values(), np.int32)[order],
                "merges": np.array(merges, np.int32).reshape(-1, 3),
                "max_token_length": np.array([max(map(len, vocabulary))]),
            }
        )

    def load_tables(source: Path | bytes) -> dict[str, NDArray[Any]]:
        return safetensors.load(source) if isinstance(source, bytes) else safetensors.load_file(source)

    return load_cached(f"tokenizers/{get_file_digest(path)[:16]}.safetensors", build_tables, load_tables)


def _hash_tokens(tokens: Iterable[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.blake2b(token.encode(), digest_size=8).digest() for token in tokens), "<u8")


def _create_tokenizer(definition: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # 1.0 encodes only when compiled
