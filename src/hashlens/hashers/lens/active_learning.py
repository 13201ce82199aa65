"""Selection of the rows to annotate next: representative, uncertain, and dissimilar to the labelled rows."""

import numpy as np

from hashlens.hashers.arrays import Indices, Vectors, sample_rows
from hashlens.hashers.lens.kernel import compute_gaussian_kernel
from hashlens.linalg import normalize_rows

MAX_CANDIDATES = 1500
MAX_SAMPLE_ROWS = 3000
MAX_LABELLED_ROWS = 5000
DIMENSION_COUNT = 64
GAMMA = 3.0


def select_informative_rows(
    pool: Vectors, uncertainty: Vectors, labelled: Vectors, count: int, rng: np.random.Generator
) -> Indices:
    """Return `count` indices of `pool` by greedy facility location. `pool` and `labelled` are PCA features.

    Each selection maximizes the uncertainty-weighted similarity of all rows to their nearest labelled or selected row.
    After `MAX_CANDIDATES` selections, the rest are sampled in proportion to `uncertainty`.
    """
    priorities = uncertainty / (1 - rng.random(len(pool)))
    order = np.argsort(-priorities)
    sample = normalize_rows(pool[order[:MAX_SAMPLE_ROWS], :DIMENSION_COUNT])
    # Priority sampling (Duffield, Lund and Thorup, 2007) gives unbiased weights for the sampled rows.
    priority_threshold = priorities[order[MAX_SAMPLE_ROWS:]].max(initial=0)
    weights = np.maximum(uncertainty[order[:MAX_SAMPLE_ROWS]], priority_threshold).astype(np.float32)
    similarities = compute_gaussian_kernel(sample, sample[:MAX_CANDIDATES], GAMMA)
    labelled = normalize_rows(sample_rows(labelled, MAX_LABELLED_ROWS, rng)[:, :DIMENSION_COUNT])
    coverage = compute_gaussian_kernel(sample, labelled, GAMMA).max(axis=1, initial=0, keepdims=True)
    gains = weights @ np.maximum(similarities - coverage, 0)
    selected = np.empty(min(count, len(gains)), np.intp)
    for index in range(len(selected)):
        selected[index] = best = gains.argmax()
        improved = np.flatnonzero(similarities[:, best] > coverage[:, 0])
        before, after = coverage[improved], similarities[improved, best, None]
        gains -= weights[improved] @ (np.clip(similarities[improved], before, after) - before)
        coverage[improved], gains[best] = after, -np.inf
    return np.concatenate([order[selected], order[MAX_CANDIDATES:count]])
