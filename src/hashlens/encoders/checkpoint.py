"""The files of a pretrained model: on the Hugging Face hub at a pinned commit, or in a local directory."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.encoders.cache import get_file_digest
from hashlens.encoders.hub import download_file

CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE = "config.json", "tokenizer.json", "model.safetensors"


@dataclass(frozen=True)
class Release:
    """A published model. With these constants, an encoder's signature and `dim` need no download."""

    repository: str
    commit: str
    dim: int
    file_digests: dict[str, str] = field(hash=False)  # SHA-256 by file name


@dataclass(frozen=True)
class Checkpoint:
    """The files of `release`, or those in `directory` if it is given."""

    release: Release
    directory: Path | None = None

    def fetch_file(self, file_name: str) -> Path:
        """Return the path of one of the model's files. A downloaded file must match its pinned SHA-256."""
        release = self.release
        if self.directory is not None:
            if not (self.directory / file_name).is_file():
                raise ValueError(f"{self.directory} has no {file_name}. {self.copy_advice}")
            return self.directory / file_name
        path = download_file(release.repository, release.commit, file_name, self.copy_advice)
        if (digest := get_file_digest(path)) != release.file_digests[file_name]:
            raise ValueError(
                f"The downloaded {file_name} of {release.repository} has SHA-256 {digest}, but "
                f"{release.file_digests[file_name]} is expected. Delete {path.resolve()} to download it again."
            )
        return path

    def read_config(self) -> dict[str, Any]:
        path = self.fetch_file(CONFIG_FILE)
        try:
            return dict(json.loads(path.read_bytes()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is corrupt ({error}). {self.copy_advice}") from None

    def read_tensor(self, name: str, rows: list[int] | None = None) -> NDArray[np.float32]:
        """Return a tensor of the weights file, or only the given rows of it."""
        from safetensors import SafetensorError, safe_open

        path = self.fetch_file(WEIGHTS_FILE)
        try:
            # The file is mapped anew for each tensor, so that its pages do not accumulate in the resident set.
            with safe_open(path, "numpy") as file:
                tensor = file.get_tensor(name) if rows is None else [file.get_slice(name)[row] for row in rows]
                return np.asarray(tensor, np.float32)
        except SafetensorError as error:
            raise ValueError(f"Cannot read tensor {name} from {path} ({error}). {self.copy_advice}") from None

    def get_weights_digest(self) -> str:
        """Return the SHA-256 of the weights, which a local copy of the release shares with the hub's."""
        if self.directory is None:
            return self.release.file_digests[WEIGHTS_FILE]
        return get_file_digest(self.fetch_file(WEIGHTS_FILE))

    @property
    def copy_advice(self) -> str:
        file_names = ", ".join(self.release.file_digests)
        return f"Pass --model-dir a directory with {file_names} from huggingface.co/{self.release.repository}."
