"""The NumPy reference of the search kernels, and seeded cases that compare the two."""

import numpy as np

from hashlens.codes import CodeIndex, Query, pack_bits, unpack_bits

CODE_LENGTHS = [1, 7, 8, 13, 24, 33, 64, 100, 160, 255, 256, 320, 511, 512, 1030]


def compute_reference_distances(query, codes, n_bits):
    bits = unpack_bits(query.codes, n_bits)
    weights = np.ones(bits.shape) if query.weights is None else query.weights.astype(float)
    scale = 2.0 ** (31 - n_bits.bit_length() - np.frexp(weights.max(axis=1, keepdims=True))[1])
    weights = np.rint(weights * scale) / scale
    return (weights * bits).sum(axis=1, keepdims=True) + np.where(bits, -weights, weights) @ unpack_bits(
        codes, n_bits
    ).T


def rank_by_brute_force(query, codes, ids, n_bits):
    table = compute_reference_distances(query, codes, n_bits)
    order = np.lexsort((np.broadcast_to(ids, table.shape), table))
    return ids[order], np.take_along_axis(table, order, axis=1)


def make_codes(rng, n, n_bits, noise, n_clusters=12):
    """Return clustered codes. `noise` is the bit flip probability: 0 gives many ties, and 0.5 uniform bits."""
    centroids = np.random.default_rng(n_bits).random((n_clusters, n_bits)) < 0.5
    return pack_bits(centroids[rng.integers(n_clusters, size=n)] ^ (rng.random((n, n_bits), np.float32) < noise))


def make_weights(rng, shape):
    kinds = [
        lambda: None,
        lambda: None,
        lambda: rng.random(shape),
        lambda: rng.random(shape) < 0.2,
        lambda: rng.lognormal(0, 4, shape),
        lambda: rng.integers(3, size=shape) * 10.0 ** rng.integers(-40, 37),
        lambda: np.where(np.arange(shape[1]) < 9, 100, 1) * rng.random(shape) * rng.integers(2, size=(shape[0], 1)),
    ]
    weights = kinds[rng.integers(len(kinds))]()
    return None if weights is None else weights.astype(np.float32)


def check_random_case(seed):
    rng = np.random.default_rng(seed)
    n_bits, noise = CODE_LENGTHS[seed % len(CODE_LENGTHS)], rng.choice([0, 0.02, 0.15, 0.5])
    n = rng.choice([1, 63, 64, 65, 700, 4100, 9000 if n_bits > 256 else 20_000])
    codes, ids = make_codes(rng, n, n_bits, noise), rng.permutation(3 * n)[:n] * rng.choice([1, -7, 2**40])
    index = CodeIndex(n_bits, n_tables=[None, min(n_bits, 3)][seed % 2])
    for run in np.split(np.arange(n), np.sort(rng.integers(n, size=rng.integers(3)))):
        index.add(codes[run], ids[run])
        index.search(codes[:1], 1)
    is_live = rng.random(n) >= rng.choice([0, 0.1, 0.9])
    index.remove(ids[~is_live])
    for n_queries in (1, rng.integers(2, 14)):
        query = Query(make_codes(rng, n_queries, n_bits, noise), make_weights(rng, (n_queries, n_bits)))
        allowed, excluded = (rng.random(n) < rng.choice(fractions) for fractions in ([1, 1, 0.5, 0.002], [0, 0.3]))
        filters = {"allowed": None if allowed.all() else ids[allowed], "excluded": ids[excluded]}
        rows = is_live & allowed & ~excluded
        expected_ids, expected_distances = rank_by_brute_force(query, codes[rows], ids[rows], n_bits)
        for k in (rng.choice([1, 10]), rng.choice([100, 3000, n + 5])):
            matches = index.search(query, k, **filters)
            np.testing.assert_array_equal(matches.distances, expected_distances[:, :k])
            np.testing.assert_array_equal(matches.ids, expected_ids[:, :k])
        radius = expected_distances[0, : rng.choice([2, 200])].max(initial=0)
        for row, matches in enumerate(index.range_search(query, radius, **filters)):
            np.testing.assert_array_equal(matches.ids, expected_ids[row][expected_distances[row] <= radius])
            np.testing.assert_array_equal(matches.distances, expected_distances[row][expected_distances[row] <= radius])


def check_batch_case(n_bits, weighted):
    """Check an odd-sized batch with even weights on uniform codes, which takes the tiled or bit-sliced scan."""
    rng = np.random.default_rng(n_bits)
    codes, index = make_codes(rng, 4000, n_bits, 0.5), CodeIndex(n_bits)
    query = Query(make_codes(rng, 15, n_bits, 0.5), rng.random((15, n_bits), np.float32) if weighted else None)
    expected_ids = rank_by_brute_force(query, codes, index.add(codes), n_bits)[0]
    np.testing.assert_array_equal(index.search(query, 30).ids, expected_ids[:, :30])
