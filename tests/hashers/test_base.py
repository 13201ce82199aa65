"""The base class: the forms of X and y, validation, scikit-learn compatibility and serialization."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from hashlens.hashers import BBSH, BBSHR, BSH, BSPLH, CH, DCH, ITQ, LSH, METHODS, SPLH, load, make_hasher
from hashlens.hashers.labels import parse_labels

X, CLASSES = (part[:200] for part in load_digits(return_X_y=True))


@pytest.mark.parametrize(
    ("y", "matrix", "exclusive"),
    [
        (["b", None, "a"], [[0, 1], [1, 0]], True),
        (np.array([7, -1, 3]), [[0, 1], [1, 0]], True),
        (pd.Series(["b", pd.NA, "a"], dtype="string"), [[0, 1], [1, 0]], True),
        (np.array([7, np.nan, 3]), [[0, 1], [1, 0]], True),
        ([["a", "b"], None, []], [[1, 1], [0, 0]], False),
        (pd.DataFrame({"a": [1, -1, 0], "b": [-1, -1, 1]}), [[1, -1], [0, 1]], False),
    ],
)
def test_each_form_of_y_parses_to_a_label_matrix(y, matrix, exclusive):
    labels = parse_labels(y, 3)
    assert (labels.rows.tolist(), labels.matrix.tolist(), labels.exclusive) == ([0, 2], matrix, exclusive)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1], "3 rows but y has 2"),
        ([0.5, 1, 2], "integers or strings"),
        ([["a"], "b", None], "Row 1"),
        (np.array([[0], [1], [2]]), "row 2 has 2"),
    ],
)
def test_invalid_y_raises_specific_error(y, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(y, 3)


@pytest.mark.parametrize(
    ("hasher", "message"),
    [
        (LSH(0), r"n_bits.* \[1, 4096\]. Got 0"),
        (ITQ(8, n_iterations=-1), "n_iterations"),
        (BBSH(n_tables=0), "n_tables"),
        (BBSH(bag_share=2), r"bag_share.* \[0.0, 1.0\]. Got 2"),
        (BBSHR(voters=0), "voters"),
        (BBSHR(voters=10.0), "voters"),
        (BSPLH(regularization=-1), "regularization"),
        (BSPLH(alpha=np.nan), "alpha"),
        (SPLH(step=-1), "step"),
        (DCH(drop_share="most"), "drop_share"),
        (BSH(sharing="some"), "sharing.*greedy"),
        (CH(65), "n_bits=65 rows and features"),
    ],
)
def test_invalid_parameter_raises_error_with_its_name(hasher, message):
    with pytest.raises(ValueError, match=message):
        hasher.fit(X, CLASSES)


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"ch", "lens"}))
@pytest.mark.parametrize("rows", [X[:12, 20:25], np.ones((12, 5))], ids=["few", "equal"])
def test_fit_accepts_equal_rows_and_more_bits_than_rows_or_columns(name, rows):
    hasher = make_hasher(name, 70, 0).fit(rows, CLASSES[:12] % 2)
    query = hasher.query(rows)
    assert query.codes.shape == (12, 9)
    assert query.weights is None or np.isfinite(query.weights).all()


@pytest.mark.parametrize("name", ["bbshr", "bsh", "itq", "sh"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_score_is_invariant_to_scale_and_offset(name, scale, offset):
    original, transformed = (
        make_hasher(name, 20, 0).fit(rows, CLASSES).score(rows, CLASSES) for rows in (X, X * scale + offset)
    )
    assert transformed == pytest.approx(original, abs=0.05)


def test_data_frame_gives_same_codes_and_column_order_is_checked():
    frame = pd.DataFrame(X).add_prefix("pixel")
    hasher = BBSHR(4, 2, random_state=0).fit(frame, pd.Series(CLASSES))
    assert (hasher.transform(frame) == BBSHR(4, 2, random_state=0).fit(X, CLASSES).transform(X)).all()
    with pytest.raises(ValueError, match="same order"):
        hasher.transform(frame.iloc[:, ::-1])


def test_concurrent_queries_match_serial_query():
    hasher = BBSHR(8, 2, random_state=0).fit(X, CLASSES)
    with ThreadPoolExecutor(4) as pool:
        weights = [query.weights for query in pool.map(hasher.query, np.split(X, 20))]
    assert np.vstack(weights) == pytest.approx(hasher.query(X).weights, abs=1e-5)


def test_grid_search_prefers_more_bits():
    assert GridSearchCV(LSH(random_state=0), {"n_bits": [2, 64]}, cv=2).fit(X, CLASSES).best_params_ == {"n_bits": 64}


def test_unfitted_hasher_and_one_dimensional_input_are_rejected():
    with pytest.raises(NotFittedError):
        LSH().transform(X)
    with pytest.raises(ValueError, match="a row for each vector"):
        LSH().fit(X).query(X[0])


@pytest.mark.parametrize(("bits", "tables"), [(160, 5), (256, 4), (13, 1)])
def test_make_hasher_divides_code_bits_among_tables(bits, tables):
    hasher = make_hasher("BBSHR", bits)
    assert (hasher.n_tables, hasher.n_bits) == (tables, bits // tables)


@pytest.mark.parametrize(
    ("name", "message"),
    [("itk", "Choose from"), ("no_such_package:Class", "Cannot import"), ("os:PathLike", "subclass")],
)
def test_invalid_method_name_raises_specific_error(name, message):
    with pytest.raises(ValueError, match=message):
        make_hasher(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "format 99"),
        ({"method": "other_package:Class"}, "not imported"),
        ({"arrays": ["missing_"]}, "damaged"),
    ],
)
def test_load_rejects_newer_unknown_or_corrupt_file(tmp_path, change, message):
    LSH(8).fit(X).save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.dumps(json.loads(arrays["header"].tobytes()) | change)
    np.savez(path, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    with pytest.raises(ValueError, match=rf"model\.npz.*{message}"):
        load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keywords": [[1]], "exclude": [[1]]}, "same label in keywords and in exclude"),
        ({"keywords": [[1], []]}, "each query needs a label"),
        ({"keywords": ["dog"]}, "list of keywords"),
        ({"X": X[:2], "keywords": [[1]]}, r"lengths \[1, 2\]"),
    ],
)
def test_invalid_query_raises_specific_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        BSH(2).fit(X, CLASSES % 2).query(**arguments)


def test_non_finite_row_is_named_beyond_the_first_chunk():
    rows = np.zeros((3000, 64))
    rows[2500, 1] = np.nan
    with pytest.raises(ValueError, match="Row 2500"):
        LSH(8).fit(X).transform(rows)


def test_feature_names_survive_saving(tmp_path):
    hasher = LSH(8).fit(pd.DataFrame(X).add_prefix("pixel"))
    hasher.save(tmp_path / "saved")
    np.testing.assert_array_equal(load(tmp_path / "saved").feature_names_in_, hasher.feature_names_in_, strict=True)
