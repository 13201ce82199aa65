import faiss
import numpy as np
import pandas as pd
import pytest

from hashlens import CodeIndex, Collection
from tests.albums import get_paths


def test_array_formats_have_the_same_rows(collection, tmp_path):
    (tmp_path / "album/cat/7.png").unlink()
    collection.update()
    collection.export(npy=tmp_path / "npy", parquet=tmp_path / "t.parquet", faiss=tmp_path / "i.faiss")
    codes, vectors, paths = (np.load(tmp_path / f"npy/{name}.npy") for name in ("codes", "vectors", "paths"))
    frame = pd.read_parquet(tmp_path / "t.parquet")
    assert list(frame) == ["path", "labels", "without", "code", "vector"]
    assert frame.path.tolist() == paths.tolist() == get_paths(collection.browse())
    assert frame.code.tolist() == [code.tobytes() for code in codes]
    assert np.array_equal(np.stack(frame.vector), vectors)
    assert get_paths(collection.search([vectors[30]], k=1)) == [paths[30]]
    assert (list(frame.labels[0]), list(frame.without[0])) == (["cat"], ["dog", "fox"])

    index = CodeIndex(256)
    index.add(codes)
    distances, ids = faiss.read_index_binary(str(tmp_path / "i.faiss")).search(codes, 5)
    assert np.array_equal(distances, index.search(codes, 5).distances)
    assert np.array_equal(ids[:, 0], np.arange(59))
    with pytest.raises(FileExistsError, match="overwrites nothing"):
        collection.export(npy=tmp_path / "npy", coco=tmp_path / "coco.json")
    assert not (tmp_path / "coco.json").exists()


def test_parquet_needs_no_hasher(tmp_path):
    with Collection.create(tmp_path / "store") as collection:
        collection.add(["a", "b"], np.eye(2))
        collection.export(parquet=tmp_path / "t.parquet")
        with pytest.raises(ValueError, match="no codes"):
            collection.export(npy=tmp_path / "npy")
    assert np.stack(pd.read_parquet(tmp_path / "t.parquet").vector).tolist() == [[1, 0], [0, 1]]
