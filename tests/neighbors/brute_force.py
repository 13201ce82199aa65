"""Generated embeddings, and the float64 results that searches are compared with."""

import numpy as np


def generate_embeddings(row_count, dim=48, seed=0, mean_length=1.0):
    """Return float16 rows of varied lengths from overlapping clusters. Every seed shares the same clusters."""
    shared_rng, rng = np.random.default_rng(dim), np.random.default_rng(seed)
    spectrum = 1 / np.sqrt(np.arange(1, dim + 1))
    centers = shared_rng.normal(size=(40, dim)) + mean_length * shared_rng.normal(size=dim)
    rows = (centers[rng.integers(40, size=row_count)] + rng.normal(size=(row_count, dim))) * spectrum
    return (rows * 10 ** rng.uniform(-2, 2, (row_count, 1))).astype(np.float16)


def normalize_vectors(vectors):
    vectors = vectors.astype(np.float64)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def compute_cosines(queries, embeddings, eligible_rows=None):
    cosines = normalize_vectors(queries) @ normalize_vectors(embeddings).T
    if eligible_rows is not None:
        cosines[:, ~np.isin(np.arange(len(embeddings)), eligible_rows)] = -np.inf
    return cosines


def measure_recall(rows, scores, cosines, tolerance=2e-6):
    """Check that results are distinct, ordered and scored exactly. Return the share that belongs in the top k."""
    found_cosines = np.take_along_axis(cosines, rows, axis=1)
    np.testing.assert_allclose(scores, found_cosines, atol=tolerance)
    assert (np.diff(scores, axis=1) <= 0).all()
    assert np.diff(np.sort(rows, axis=1), axis=1).all()
    k = rows.shape[1]
    return np.mean(found_cosines >= np.partition(cosines, -k, axis=1)[:, -k, None] - 1e-6)
