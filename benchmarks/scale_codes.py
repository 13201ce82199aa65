"""Millions of learned codes: shifted and rotated copies of MNIST, with queries from held-out digits."""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from hashlens import Query
from hashlens.hashers import make_hasher

N_QUERIES = 1000
N_LABELS = 1000
POSES = [*itertools.product((0, 6, -6, 12, -12, 18, -18), range(-2, 3), range(-2, 3))]  # degrees, down, right


def iterate_poses(digits: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the digits in each of POSES, as rows of pixels."""
    for angle, shifts in itertools.groupby(POSES, key=lambda pose: pose[0]):
        rotated = np.pad(ndimage.rotate(digits, angle, axes=(1, 2), reshape=False, order=1), ((0, 0), (2, 2), (2, 2)))
        for _, down, right in shifts:
            yield rotated[:, 2 - down : 30 - down, 2 - right : 30 - right].reshape(len(digits), -1)


def apply_random_poses(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each digit in one random pose."""
    row_poses = rng.integers(len(POSES), size=len(digits))
    rows = np.empty((len(digits), 784), digits.dtype)
    for pose, pixels in enumerate(iterate_poses(digits)):
        rows[row_poses == pose] = pixels[row_poses == pose]
    return rows


def load_codes(data: Path, method: str, n: int, cache: Path) -> tuple[np.ndarray, Query]:
    """Return `n` codes of 256 bits, and the queries. They take minutes to compute, so they are saved in `cache`.

    `method` is a hasher's name, for digits; or "photos", for LensHash on all the DINOv2 vectors of CIFAR-10.
    """
    path = cache / f"{method}-{n}.npz"
    if not path.exists():
        start = time.process_time()
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, **(_encode_images(data) if method == "photos" else _encode_digits(data, method, n)))
        print(f"Made {path} in {time.process_time() - start:.0f} CPU-seconds.", file=sys.stderr)
    with np.load(path) as saved:
        return saved["codes"], Query(saved["queries"], saved["weights"])


def _encode_images(data: Path) -> dict[str, np.ndarray]:
    with np.load(data / "cifar10-dinov2.npz") as embeddings:
        X, y = embeddings["X"], embeddings["y"][N_QUERIES:].astype(int)
    y[N_LABELS:] = -1
    hasher = make_hasher("lens", code_bits=256, random_state=0).fit(X[N_QUERIES:], y)
    query = hasher.query(X[:N_QUERIES])
    return {"codes": hasher.transform(X[N_QUERIES:]), "queries": query.codes, "weights": query.weights}


def _encode_digits(data: Path, method: str, n: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    with np.load(data / "mnist.npz") as mnist:
        order = rng.permutation(len(mnist["y"]))
        digits, y = mnist["X"][order].reshape(-1, 28, 28), mnist["y"][order].astype(int)
    held_out, digits, y = digits[:N_QUERIES], digits[N_QUERIES:], y[N_QUERIES:20_000]
    y[N_LABELS:] = -1
    hasher = make_hasher(method, code_bits=256, random_state=0).fit(apply_random_poses(digits[: len(y)], rng), y)
    originals = digits[: -(-n // len(POSES))]
    codes = np.concatenate([hasher.transform(pixels) for pixels in iterate_poses(originals)])
    query = hasher.query(apply_random_poses(held_out, rng))
    return {"codes": codes[rng.permutation(len(codes))[:n]], "queries": query.codes, "weights": query.weights}
