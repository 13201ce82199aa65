"""Downloads from the Hugging Face hub, with retries and errors that name the cause."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from hashlens.encoders.cache import is_writable

RETRY_DELAYS = (1.0, 3.0)  # seconds
_SAFETENSORS_PATTERNS, _PICKLE_PATTERN = ["*.json", "*.model", "*.txt", "model*.safetensors"], "pytorch_model*.bin"
MODEL_FILE_PATTERNS = (*_SAFETENSORS_PATTERNS, _PICKLE_PATTERN)
_TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)


def download_file(repository: str, commit: str, file_name: str, advice: str) -> Path:
    """Return the path of a file of a public model, downloading it unless it is in the hub's cache."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub import constants

    # The cache's documented layout. Asking the library would import its HTTP client, which takes longer than a query.
    cache_directory = Path(constants.HF_HUB_CACHE)
    relative_path = Path(f"models--{repository.replace('/', '--')}", "snapshots", commit, file_name)
    if not os.path.isfile(cache_directory / relative_path) and not is_writable(cache_directory):
        cache_directory = Path(_create_temporary_cache().name)
    if os.path.isfile(cache_directory / relative_path):
        return cache_directory / relative_path

    def request_file() -> str:
        # Without a network this request fails at once, whereas the download would log warnings for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, file_name, revision=commit), token=False)
        return hub.hf_hub_download(repository, file_name, revision=commit, cache_dir=cache_directory, token=False)

    return Path(call_with_retries(request_file, f"{file_name} of {repository}", advice))


def download_snapshot(repository: str, commit: str | None) -> Path:
    """Return the directory, named after its commit, with the configuration and weights of any model, but no code.

    `commit=None` selects the latest. The user's token is sent, since the model may be gated or private.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    def request_snapshot() -> Path:
        options: dict[str, Any] = {"repo_id": repository, "ignore_patterns": ["*/*"]}
        directory = Path(snapshot_download(revision=commit, allow_patterns=_SAFETENSORS_PATTERNS, **options))
        if not any(directory.glob("model*.safetensors")):  # transformers unpickles nothing but tensors
            snapshot_download(revision=directory.name, allow_patterns=_PICKLE_PATTERN, **options)
        return directory

    return call_with_retries(request_snapshot, repository, "Check the name, or pass --model-dir a local copy.")


def call_with_retries[T](download: Callable[[], T], subject: str, advice: str) -> T:
    """Return `download()`, retrying after transient errors. Any failure is a ValueError that names its cause."""
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            return download()
        except Exception as error:  # the exceptions of the hub, its HTTP client and the disk have no common base class
            cause, is_transient = _diagnose_error(error)
            if not is_transient or (delay := next(delays, None)) is None:
                raise ValueError(f"Cannot download {subject}: {cause}. {advice}") from error
            time.sleep(delay)


def _diagnose_error(error: BaseException) -> tuple[str, bool]:
    """Return a one-line description of the cause, and whether a retry may succeed."""
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        return _diagnose_error(error.__cause__)
    if isinstance(error, errors.HfHubHTTPError):
        status_code, reason = error.response.status_code, error.response.reason_phrase
        return f"the hub returned HTTP {status_code} {reason}", status_code in _TRANSIENT_STATUS_CODES
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set and the file is not cached", False
    if isinstance(error, OSError) and error.strerror:
        location = f" ({error.filename})" if error.filename else ""
        return error.strerror + location, isinstance(error, ConnectionError | TimeoutError)
    return f"{type(error).__name__} ({' '.join(str(error).split())})", not isinstance(error, ValueError)


@cache
def _create_temporary_cache() -> tempfile.TemporaryDirectory[str]:
    """Return a directory for downloads when the hub's cache is not writable. It is deleted at exit."""
    return tempfile.TemporaryDirectory(prefix="hashlens-")
