import numpy as np

from hashlens import Collection
from hashlens.collection.facade import indexing
from hashlens.collection.facade.base import retry_on_table_change
from hashlens.collection.storage.hasher_records import read_fitted_rows
from tests.albums import get_annotations, get_paths, make_photo_bytes, write_file


def test_compact_reclaims_missing_images_and_earlier_encoders(collection, root):
    collection.configure(encoder="gist")
    collection.update()
    collection.answer("x", yes=["a.png", "c.png"], no=["e.png"])
    for name in "ab":
        (root / f"{name}.png").unlink()
    collection.update()
    collection.train()
    reader, stale_item = Collection.open(root), collection.item("d.png")
    expected = [(hit.path, hit.score) for hit in reader.search([stale_item])]
    assert collection.compact() > 0
    table_files = sorted(path.name for path in (root / ".hashlens").glob("*-*"))
    assert table_files == ["derived-3-codes-1.index", "fingerprints-3.bin", "vectors-3.f16"]
    assert [(hit.path, hit.score) for hit in reader.search([stale_item])] == expected
    assert (reader.is_behind, reader.verify(), read_fitted_rows(reader._catalog, 1).tolist()) == (False, [], [0, 2])
    write_file(root / "a.png", make_photo_bytes(0))
    assert collection.update().embedded == 1
    assert list(get_annotations(collection)) == ["a.png", "c.png", "e.png"]


def test_churn_of_external_vectors_keeps_the_size_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "MIN_RECLAIMED_ROWS", 10)
    collection, vectors = Collection.create(tmp_path), np.random.default_rng(0).normal(size=(400, 8))
    collection.add(range(40), vectors[:40])
    collection.label(["0", "39"], "x")
    for start in range(40, 400, 10):
        collection.add(range(start, start + 10), vectors[start : start + 10])
        collection.remove(range(start - 40, start - 30))
        assert collection.search_vectors(vectors[start - 5], k=1).ids.tolist() == [[str(start - 5)]]
    (path,) = tmp_path.glob(".hashlens/vectors-*")
    assert path.stat().st_size <= 60 * 8 * 2
    assert collection._catalog.fetch_value("SELECT count(*) FROM items") <= 62
    collection.add(["0"], vectors[:1])
    assert (get_annotations(collection), collection.verify()) == ({"0": (["x"], [])}, [])


def test_read_is_repeated_if_rows_are_renumbered_meanwhile(collection, root):
    @retry_on_table_change
    def read_table_id(self):
        table_id = self._get_snapshot().table.id
        if table_id == 1:
            Collection.open(root).compact()
        return table_id

    assert read_table_id(collection) == 2
    assert get_paths(collection.search(["a.png"], k=1)) == ["a.png"]
