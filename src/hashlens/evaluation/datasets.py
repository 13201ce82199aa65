"""The data sets of the studies: `NAME.npz` in a directory, or the papers' data sets from OpenML."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from hashlens.hashers.arrays import Mask, Vectors
from hashlens.hashers.base import to_finite_vectors
from hashlens.hashers.labels import POSITIVE, parse_labels

SHORT_NAMES = {"cifar10": "cifar10-gist", "corel5k": "corel5k-dinov2"}
OPENML_IDS = {"mnist": 554, "usps": 41082, "cifar10-gist": 40927}
MAX_TAGS = 25
MIN_ROWS = 100


@dataclass(frozen=True, eq=False)
class Dataset:
    """Vectors with complete labels."""

    name: str
    X: Vectors
    ground_truth: Mask  # (rows, classes)
    classes: NDArray[Any]
    exclusive: bool

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the vectors and labels."""
        return hashlib.sha256(hashlib.sha256(self.X.data).digest() + self.ground_truth.tobytes()).hexdigest()


def load_dataset(name: str, directory: Path | None) -> Dataset:
    """Return a data set. A file has `X`, and `y` (classes) or `tags` (joined by ";"; the 25 most frequent are kept)."""
    name = SHORT_NAMES.get(name.lower(), name.lower() if name.lower() in OPENML_IDS else name)
    X, y = _fetch_from_openml(name) if directory is None else _read_archive(directory / f"{name}.npz")
    if X.ndim != 2 or len(X) < MIN_ROWS:
        raise ValueError(f"X of {name} must be two-dimensional with at least {MIN_ROWS} rows, got shape {X.shape}.")
    X, labels = to_finite_vectors(X), parse_labels(y, len(X))
    if len(labels.classes) < 2:
        raise ValueError(f"{name} needs at least two classes or tags, got {len(labels.classes)}.")
    if len(labels.rows) < len(X):
        raise ValueError(f"{len(X) - len(labels.rows)} rows of {name} have no class. A study needs complete labels.")
    ground_truth = labels.matrix == POSITIVE
    columns = slice(None) if labels.exclusive else np.argsort(-ground_truth.sum(axis=0), kind="stable")[:MAX_TAGS]
    return Dataset(name, X, ground_truth[:, columns], labels.classes[columns], labels.exclusive)


def _read_archive(path: Path) -> tuple[NDArray[Any], Any]:
    if not path.exists():
        names = ", ".join(sorted(file.stem for file in path.parent.glob("*.npz"))) or "none"
        raise ValueError(f"No {path.name} in {path.parent}. Name another with --dataset; the directory has: {names}.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if "y" in arrays:
                return arrays["X"], arrays["y"]
            cells = arrays["tags"].astype(str).tolist()
            return arrays["X"], [[tag.strip() for tag in cell.split(";") if tag.strip()] for cell in cells]
    except (BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path} must be a NumPy archive with the plain arrays X, and y or tags: {error}") from error


def _fetch_from_openml(name: str) -> tuple[NDArray[Any], Any]:
    from sklearn.datasets import fetch_openml

    advice = f"Give --data, a directory with {name}.npz."
    if name not in OPENML_IDS:
        raise ValueError(f"Only {', '.join(OPENML_IDS)} can be fetched. {advice}")
    try:
        X, y = fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=False, parser="liac-arff")
    except OSError as error:
        raise ValueError(f"Cannot fetch {name} from OpenML ({error}). {advice}") from error
    return (_compute_gist(X) if name == "cifar10-gist" else X), y


def _compute_gist(pixel_rows: NDArray[Any]) -> Vectors:
    """Return the GIST descriptors of CIFAR-10 images, each given as a row of 3 × 32 × 32 values."""
    from PIL import Image

    from hashlens.encoders import get_encoder

    pixels = pixel_rows.astype(np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return get_encoder("gist", 32).encode(map(Image.fromarray, pixels))
