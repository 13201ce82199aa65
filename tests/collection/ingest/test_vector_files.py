from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.datasets import load_digits

from hashlens.collection.ingest.vector_files import is_vector_source, open_vector_source
from tests.albums import make_image_bytes, write_file

X = np.random.default_rng(0).integers(0, 100, (10, 3)).astype(np.float32)
IDS, ROW_NUMBERS = list("abcdefghij"), list("0123456789")
DIMENSION_COLUMNS = {f"x{index}": X[:, index] for index in range(3)}
IMAGE_COLUMN = [{"bytes": make_image_bytes(0, 0), "path": None}] * 10


def read_chunks(path):
    source = open_vector_source(path)
    chunks = list(source.iterate_chunks(4))
    assert max(len(chunk.ids) for chunk in chunks) <= 4
    assert source.row_count == sum(len(chunk.vectors) for chunk in chunks)
    return chunks


def read_rows(path):
    chunks = read_chunks(path)
    return [id_ for chunk in chunks for id_ in chunk.ids], np.vstack([chunk.vectors for chunk in chunks]).tolist()


@pytest.fixture
def parquet_path(tmp_path):
    return tmp_path / "v.parquet"


@pytest.mark.parametrize(
    "array",
    [np.asfortranarray(X), X.astype(">f8"), X.astype(np.float16), X.astype(np.uint8), X[:, None], X[..., None, None]],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "v.npy", array)
    assert read_rows(tmp_path / "v.npy") == (ROW_NUMBERS, X.tolist())


@pytest.mark.parametrize(
    ("columns", "expected_ids"),
    [
        ({"id": IDS, "embedding": list(X), "box": [[1, 2]] * 10, "caption": ROW_NUMBERS}, IDS),
        ({"v": pa.FixedSizeListArray.from_arrays(X.astype(np.float16).ravel(), 3), "sku": IDS}, IDS),
        ({"v": pa.array(list(X), pa.large_list(pa.float32())), "item_id": range(10)[::-1]}, ROW_NUMBERS[::-1]),
        ({"v": list(X), "color": ["red", "blue"] * 5, "class_id": [1, 2] * 5}, ROW_NUMBERS),
        ({"ID": range(10), **DIMENSION_COLUMNS, "price": X[:, 0]}, ROW_NUMBERS),
        ({"path": pa.array(IDS).dictionary_encode(), "year": range(10), **DIMENSION_COLUMNS}, IDS),
        ({"id": IDS, "v": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}, IDS),
        ({"id": IDS, "v": X[:, None].tolist()}, IDS),
        ({"id": IDS, "v": [{"model": "m", "values": row} for row in X]}, IDS),
        ({"id": IDS, "v": [dict(zip("xyz", row, strict=True)) for row in X.tolist()]}, IDS),
        ({"id": IDS, "features": [{"type": 1, "indices": None, "values": row} for row in X]}, IDS),
        ({"image": IMAGE_COLUMN, "clip_emb": list(X), "bbox": [[0.5] * 4] * 10}, ROW_NUMBERS),
    ],
)
def test_parquet(parquet_path, columns, expected_ids):
    parquet.write_table(pa.table(columns), parquet_path, row_group_size=7)
    assert read_rows(parquet_path) == (expected_ids, X.tolist())


@pytest.mark.parametrize(
    ("index", "expected_format_1_ids"),
    [
        (pd.RangeIndex(100, 110), ROW_NUMBERS),
        (pd.RangeIndex(30, 0, -3, name="sku"), ROW_NUMBERS),
        (pd.Index([5, 3, 8, 1, 9, 2, 7, 0, 4, 6], name="sku"), ROW_NUMBERS),
        (pd.Index(np.arange(10) ** 2 / 2, name="time"), ROW_NUMBERS),
        (pd.CategoricalIndex(IDS, name="sku"), ROW_NUMBERS),
        (pd.CategoricalIndex(IDS), None),
        (pd.Index(np.arange(10) ** 2), None),
        (pd.Index(IDS, name="sku"), None),
    ],
)
@pytest.mark.parametrize("columns", [{"v": list(X)}, DIMENSION_COLUMNS])
def test_pandas_index_gives_the_ids(parquet_path, columns, index, expected_format_1_ids):
    pd.DataFrame(columns, index=index).to_parquet(parquet_path)
    assert read_rows(parquet_path) == (list(map(str, index)), X.tolist())
    format_1_ids = [id_ for chunk in read_chunks(parquet_path) for id_ in chunk.format_1_ids or ()]
    assert (format_1_ids or None) == expected_format_1_ids


def test_stale_range_index_metadata_is_ignored(parquet_path):
    table = pa.Table.from_pandas(pd.DataFrame({"v": list(X)}, index=range(100, 110)))
    parquet.write_table(table.slice(4), parquet_path)
    assert read_rows(parquet_path)[0] == list(map(str, pd.read_parquet(parquet_path).index)) == ROW_NUMBERS[:6]


def test_multi_index_levels_are_joined(parquet_path):
    pd.DataFrame({"v": list(X)}, index=pd.MultiIndex.from_product([["a", "b"], range(5)])).to_parquet(parquet_path)
    assert read_rows(parquet_path)[0][4:6] == ["a/4", "b/0"]


def test_id_column_outranks_the_index(parquet_path):
    pd.DataFrame({"v": list(X), "image_id": IDS}, index=range(100, 110)).to_parquet(parquet_path)
    assert read_rows(parquet_path)[0] == IDS


def test_other_columns_become_attributes(parquet_path):
    columns = {
        "color": pd.Categorical(["red", None] * 5),
        "price": [1.5, np.nan] * 5,
        "sold": [True, False] * 5,
        "day": [date(2020, 1, 2)] * 10,
        "time": pd.to_datetime(["2020-01-02 03:04:05.000000001"] * 10),
        "shop": [{"floor": 3}] * 10,
    }
    pd.DataFrame({"id": IDS, "v": list(X), "tags": [["a"]] * 10, **columns}).to_parquet(parquet_path)
    assert read_chunks(parquet_path)[-1].attributes == {
        "color": ["red", None],
        "price": [1.5, None],
        "sold": [True, False],
        "day": [date(2020, 1, 2)] * 2,
        "time": [datetime(2020, 1, 2, 3, 4, 5)] * 2,
        "shop.floor": [3, 3],
    }


def test_npy_shards_are_read_in_numeric_order(tmp_path):
    for number, shard in {2: X[:5], 3: X[:0], 10: X[5:]}.items():
        np.save(tmp_path / f"part-{number}.npy", shard)
    assert is_vector_source(tmp_path)
    assert read_rows(tmp_path) == (ROW_NUMBERS, X.tolist())
    np.save(tmp_path / "part-11.npy", X[:, :2])
    with pytest.raises(ValueError, match=r"part-11\.npy has 2 columns"):
        open_vector_source(tmp_path)
    write_file(tmp_path / "photos/a.png", make_image_bytes(0, 0))
    assert not is_vector_source(tmp_path)


@pytest.mark.parametrize("keeps_index", [False, True])
def test_parquet_shards(tmp_path, keeps_index):
    frame = pd.DataFrame({"v": list(X)})
    for year, shard in {2019: frame[:3], 2020: frame[3:]}.items():
        (tmp_path / f"year={year}").mkdir()
        (shard if keeps_index else shard.reset_index(drop=True)).to_parquet(tmp_path / f"year={year}/0.parquet")
    write_file(tmp_path / "_temporary/0.parquet", b"unfinished")
    assert read_rows(tmp_path) == (ROW_NUMBERS, X.tolist())
    assert read_chunks(tmp_path)[0].attributes == {"year": ["2019"] * 3}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": IDS}, "holds no vectors"),
        ({"path": IDS, "width": range(10), "height": range(10), "score": X[:, 0]}, "holds no vectors"),
        ({"a": list(X), "b": list(X)}, 'Call it "vector"'),
        ({"a": IDS, "b": IDS, "v": list(X)}, 'Call it "id"'),
        ({"id": [*IDS[:9], None], "v": list(X)}, "row 9: 'id' is missing"),
        ({"v": [*X[:5], None, *X[6:]]}, "row 5: 'v' is missing"),
        ({"v": [*X[:9], X[9, :2]]}, "row 9 has 2 numbers"),
        ({"image": IMAGE_COLUMN, "label": range(10)}, "image data set"),
        ({"image": IMAGE_COLUMN, "bbox": [[0.5] * 4] * 10}, "image data set"),
        ({"image": [b"\x89PNG"] * 10, "score": X[:, 0], "age": X[:, 1]}, "image data set"),
        ({"id": IDS, "code": [b"1234"] * 10}, "binary codes"),
        ({"features": [{"indices": [0, 4, 9], "values": row} for row in X]}, "sparse vectors"),
    ],
)
def test_invalid_parquet_names_the_cause(parquet_path, columns, message):
    parquet.write_table(pa.table(columns), parquet_path)
    with pytest.raises(ValueError, match=message):
        read_rows(parquet_path)


@pytest.mark.parametrize("array", [X[0], X[None], X[:, :0], X.astype(str), X.astype(object), X.astype(complex)])
def test_wrong_shape_or_dtype_is_rejected_on_opening(tmp_path, array):
    np.save(tmp_path / "v.npy", array)
    with pytest.raises(ValueError, match=r"v\.npy"):
        open_vector_source(tmp_path / "v.npy")


def test_truncated_files_are_rejected_on_opening(tmp_path):
    np.save(tmp_path / "v.npy", X)
    parquet.write_table(pa.table(DIMENSION_COLUMNS), tmp_path / "v.parquet")
    for path in tmp_path.iterdir():
        for length in (-9, 0):
            path.write_bytes(path.read_bytes()[:length])
            with pytest.raises(ValueError, match=path.name):
                open_vector_source(path)


@pytest.mark.parametrize("row_count", [50, 2000])
@pytest.mark.parametrize("mean_scale", [0, 1])
def test_packed_bits_are_rejected_and_quantized_values_are_not(tmp_path, row_count, mean_scale):
    rng, path = np.random.default_rng(0), tmp_path / "v.npy"
    embeddings = rng.normal(rng.normal(0, mean_scale, 384), 1, (row_count, 384))
    packed = np.packbits(embeddings > 0, axis=1)
    for array in packed, (packed - 128).astype(np.int8):
        np.save(path, array)
        with pytest.raises(ValueError, match="packed binary"):
            open_vector_source(path)
    min_max_scaled = (embeddings - embeddings.min(axis=0)) / np.ptp(embeddings, axis=0) * 255
    max_scaled = embeddings / np.abs(embeddings).max() * 127
    pixels = load_digits().data * 255 / 16
    for array in (min_max_scaled - 128).astype(np.int8), max_scaled.astype(np.int8), pixels.astype(np.uint8):
        np.save(path, array)
        assert open_vector_source(path).row_count == len(array)
