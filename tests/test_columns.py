import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hashlens.columns import convert_to_list, convert_to_matrix

VALUES = ["a", None, "b"]
X = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(VALUES, index=[7, 8, 9]),
        pd.Series(VALUES, dtype="category"),
        pd.Series(VALUES, dtype="string"),
        pd.Index(VALUES),
        pa.array(VALUES).dictionary_encode(),
        pa.chunked_array([VALUES[:1], VALUES[1:]]),
        np.array(VALUES),
        iter(VALUES),
    ],
)
def test_columns_become_lists(column):
    assert convert_to_list(column) == VALUES


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(list(X), index=[9, 8, 7, 6]),
        pd.Series(X.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
        pd.DataFrame(X),
        pa.chunked_array([list(X[:1]), list(X[1:])]),
        pa.FixedSizeListArray.from_arrays(X.ravel(), 3),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
        X.tolist(),
    ],
)
def test_columns_of_vectors_become_matrices(column):
    assert convert_to_matrix(column).tolist() == X.tolist()


@pytest.mark.parametrize("last_row", [None, [1.0]])
def test_ragged_vectors_name_the_row(last_row):
    with pytest.raises(ValueError, match="Row 4"):
        convert_to_matrix(pa.array([*X.tolist(), last_row]))
