"""Databases and queries for `neighbors.py`, made from a file of real embeddings."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hashlens.linalg import normalize_rows

NOISE = 0.3  # of the embeddings' own standard deviation, in every direction
CHUNK_ROWS = 20_000


class Dataset(NamedTuple):
    database: np.ndarray  # float32 unit rows
    queries: np.ndarray
    neighbors: np.ndarray  # each query's 10 nearest rows by float32 cosine, in no order


def load_dataset(source: str, row_count: int, query_count: int, cache: Path) -> Dataset:
    """Read `FILE.npz:KEY`, of shape (images, dim) or (images, regions, dim).

    Queries come from images that have nothing in the database, neither another region nor an augmented copy.
    """
    paths = [cache / f"{field}.npy" for field in Dataset._fields]
    if not paths[-1].exists():
        database, queries = split_images(source, row_count, query_count)
        cache.mkdir(parents=True, exist_ok=True)
        for path, array in zip(paths, (database, queries, find_true_neighbors(database, queries, 10)), strict=True):
            np.save(path, array)
    return Dataset(*(np.asarray(np.load(path, mmap_mode="r")) if path == paths[0] else np.load(path) for path in paths))


def split_images(source: str, row_count: int, query_count: int) -> tuple[np.ndarray, np.ndarray]:
    path, _, key = source.rpartition(":")
    images = np.load(Path(path))[key].astype(np.float32)
    images = normalize_rows(images.reshape(len(images), -1, images.shape[-1]))
    rng = np.random.default_rng(0)
    rng.shuffle(images)
    held_out = min(query_count, len(images) // 10)
    queries, originals = (part.reshape(-1, images.shape[-1]) for part in np.split(images, [held_out]))
    return augment_rows(originals, row_count, rng), rng.permutation(queries)[:query_count]


def augment_rows(originals: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `row_count` shuffled rows: the originals, then copies with noise of the originals' covariance."""
    database = np.empty((row_count, originals.shape[1]), np.float32)
    positions = rng.permutation(row_count)
    database[positions[: len(originals)]] = originals[:row_count]
    for start in range(len(originals), row_count, CHUNK_ROWS):
        sources = np.arange(start, min(start + CHUNK_ROWS, row_count)) % len(originals)
        a, b, c, d = rng.integers(len(originals), size=(4, len(sources)))
        noise = (originals[a] - originals[b] + originals[c] - originals[d]) * np.float32(NOISE / 2)
        database[positions[start : start + CHUNK_ROWS]] = normalize_rows(originals[sources] + noise)
    return database


def find_true_neighbors(database: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    blocks = np.array_split(queries, max(1, len(queries) // 100))
    return np.array([np.argpartition(scores, -k)[-k:].copy() for block in blocks for scores in block @ database.T])


def measure_recall(found_rows: np.ndarray, dataset: Dataset) -> float:
    return float((found_rows[:, :, None] == dataset.neighbors[:, None]).any(axis=1).mean())
