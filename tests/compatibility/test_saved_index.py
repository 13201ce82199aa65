"""A `CodeIndex` file of format 1, with two segments and removed rows, loads whole."""

import numpy as np

from hashlens import CodeIndex, Query


def test_saved_index_has_released_codes_and_matches(extract_fixture):
    directory = extract_fixture("index-format-1")
    index, expected = CodeIndex.load(directory / "codes.index"), np.load(directory / "expected.npz")
    np.testing.assert_array_equal(index.ids, np.sort(expected["ids"]))
    np.testing.assert_array_equal(index.codes(expected["ids"]), expected["codes"])
    matches = index.search(Query(expected["query_codes"], expected["query_weights"]), 10)
    np.testing.assert_array_equal(matches.ids, expected["match_ids"])
    np.testing.assert_array_equal(matches.distances, expected["match_distances"])
    assert index.add(expected["codes"][:1]).tolist() == [expected["next_id"]]
