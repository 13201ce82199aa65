"""A store of format 1 opens whole: explicit and weak negatives, exclusive labels, a missing file and undo history."""

import json
import sqlite3
from contextlib import closing

import pytest

from hashlens import Collection
from hashlens.collection import StoreError
from hashlens.collection.storage import catalog, migration
from hashlens.images import get_fingerprint_versions, write_sidecar
from tests.albums import FAST_SETTINGS, export_text, get_training_values, import_text


@pytest.fixture
def directory(extract_fixture):
    return extract_fixture("store-format-1")


@pytest.fixture
def expected(directory):
    return json.loads((directory / "expected.json").read_text("utf-8"))


@pytest.fixture
def collection(directory):
    with Collection.open(directory / "photos") as opened:
        yield opened


def get_annotations(collection):
    return {item.path: [item.labels, item.without] for item in collection.browse(100) if item.labels or item.without}


def test_items_embeddings_and_hasher_are_intact(collection, expected):
    assert collection.verify() == []
    assert {item.path: item.number for item in collection.browse(100)} == expected["numbers"]
    assert {path: collection.embed(path).vector.tolist() for path in expected["vectors"]} == expected["vectors"]
    assert [skipped.path for skipped in collection.info().skipped] == ["broken.png"]
    assert [hit.path for hit in collection.search(like=["dog/5.png"], k=5)] == expected["neighbors"]
    assert (collection.generation, collection.update().embedded) == (1, 0)


def test_explicit_annotations_are_intact(collection, expected):
    assert get_annotations(collection) == expected["annotations"]
    assert collection.info().labels == expected["label_counts"]


def test_exclusive_labels_stay_exclusive(collection):
    collection.label(["cat/2.png"], "dog")
    assert collection.item("cat/2.png").labels == ["dog"]


def test_annotation_of_missing_file_applies_when_it_returns(collection, directory):
    assert collection.info().away == 1
    (directory / "missing.png").rename(directory / "photos/fox/7.png")
    assert collection.update().embedded == 0
    assert collection.item("fox/7.png").labels == ["wild"]


def test_undo_history_is_intact(collection, expected):
    for expected_annotations in expected["undo_states"]:
        collection.undo()
        assert get_annotations(collection) == expected_annotations


def test_weak_negatives_are_intact(collection, expected):
    values = get_training_values(collection)
    weak = {(path.replace("copy", "cat/0"), label) for (path, label), value in values.items() if value == "weak"}
    # fox/0.png was listed without a tag, so it has no annotation in the store.
    paths = expected["weak_negatives"].keys() - {"fox/0.png"}
    assert weak == {(path, label) for path in paths for label in expected["weak_negatives"][path]}


def test_annotations_rank_as_manual(collection, directory):
    result = import_text(collection, directory / "new.csv", "path,tags\nfox/1.png,dog\nfox/5.png,dog\n")
    assert (result.conflicts, collection.item("fox/1.png").without) == ([("fox/1.png", "dog")], ["dog"])


def test_index_upgrades_fingerprints_and_announces_the_default_encoder_once(collection, caplog):
    for _ in range(2):
        assert collection.update().embedded == 0
    items = collection.browse(100)
    fingerprints = collection._get_snapshot().table.fingerprints.array[[item.row for item in items]]
    assert (set(get_fingerprint_versions(fingerprints)), {item.width for item in items}) == ({2}, {32})
    assert (caplog.text.count("--encoder siglip2"), collection.info().encoder, collection.verify()) == (1, "pixels", [])


def test_current_hasher_stays_current(extract_fixture):
    with Collection.open(extract_fixture("store-format-1-trained")) as collection:
        assert (collection.verify(), collection.is_behind, len(collection)) == ([], False, 24)
        assert collection.undo().summary == 'no to "dog" for 1'
        assert collection.is_behind


@pytest.mark.parametrize("cause", ["read-only", "full disk"])
def test_store_that_cannot_be_migrated_opens_for_reading(directory, expected, monkeypatch, cause):
    def migrate_on_full_disk(opened):
        if not opened.is_copy:
            opened.execute("PRAGMA max_page_count = 55")
        migrate_format_1(opened)

    path, make_uri, migrate_format_1 = (
        directory / "photos/.hashlens/catalog.sqlite",
        catalog.make_uri,
        migration.migrate_format_1,
    )
    before = path.read_bytes()
    if cause == "read-only":
        monkeypatch.setattr(catalog, "make_uri", lambda path: make_uri(path).replace("mode=rw", "mode=ro"))
    else:
        monkeypatch.setattr(migration, "migrate_format_1", migrate_on_full_disk)
    with Collection.open(directory / "photos") as collection:
        assert get_annotations(collection) == expected["annotations"]
        assert [hit.path for hit in collection.search(like=["dog/5.png"], k=1)] == ["dog/5.png"]
        for write in (collection.update, lambda: collection.label(["cat/0.png"], "x")):
            with pytest.raises(StoreError):
                write()
    assert path.read_bytes() == before


def test_migrated_schema_equals_a_new_one(collection, directory):
    def read_schema(opened):
        tables = "sqlite_schema AS entry LEFT JOIN pragma_table_info(entry.name) AS field"
        return sorted(
            opened._catalog.execute(f"SELECT entry.name, field.name, field.cid, field.pk FROM {tables}"), key=repr
        )

    assert read_schema(collection) == read_schema(Collection.create(directory / "new"))


def test_automatic_labels_stay_removed_and_follow_a_move(directory):
    with closing(sqlite3.connect(directory / "photos/.hashlens/catalog.sqlite", autocommit=True)) as database:
        database.executescript("""
            UPDATE state SET settings = json_set(settings, '$.labels_from_folders', json('true'));
            UPDATE items SET harvested = '["dog"]' WHERE CAST(path AS TEXT) IN ('dog/4.png', 'dog/5.png');
            INSERT INTO judgements SELECT NULL, content, 'dog', 1 FROM items WHERE CAST(path AS TEXT) = 'dog/5.png';
        """)
    (directory / "photos/dog/5.png").rename(directory / "photos/cat/moved.png")
    with Collection.open(directory / "photos") as collection:
        collection.update()
        assert [collection.item(path).labels for path in ("dog/4.png", "cat/moved.png")] == [[], ["cat"]]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_directory_labels_keep_their_source_in_a_backup(directory, is_deleted):
    root = directory / "photos"
    with closing(sqlite3.connect(root / ".hashlens/catalog.sqlite", autocommit=True)) as database:
        database.executescript("""
            UPDATE state SET settings = json_set(settings, '$.labels_from_folders', json('true'));
            UPDATE items SET harvested = '["dog"]' WHERE CAST(path AS TEXT) = 'dog/5.png';
            INSERT INTO judgements SELECT NULL, content, 'dog', 1 FROM items WHERE CAST(path AS TEXT) = 'dog/5.png';
        """)
    with Collection.open(root) as collection:
        if is_deleted:
            collection.delete_label("dog")
        backup = export_text(collection)
    with Collection.create(root, directory / "store", labels_from_folders=True, **FAST_SETTINGS) as restored:
        restored.update()
        import_text(restored, directory / "backup.csv", backup)
        (root / "dog/5.png").rename(root / ("dog" if is_deleted else "cat") / "moved.png")
        restored.update()
        assert [item.labels for item in restored.browse(100) if "moved" in item.path] == [[] if is_deleted else ["cat"]]


def test_renamed_keyword_that_equals_its_directory_does_not_return(directory):
    with closing(sqlite3.connect(directory / "photos/.hashlens/catalog.sqlite", autocommit=True)) as database:
        database.executescript("""
            UPDATE state SET settings = json_set(settings, '$.labels_from_metadata', json('true'));
            UPDATE items SET harvested = '["dog"]' WHERE CAST(path AS TEXT) = 'dog/5.png';
            INSERT INTO judgements SELECT NULL, content, 'dog', 1 FROM items WHERE CAST(path AS TEXT) = 'dog/5.png';
        """)
    write_sidecar(directory / "photos/dog/5.png.xmp", ["dog"], {})
    with Collection.open(directory / "photos") as collection:
        collection.rename_label("dog", "hound")
        collection.update()
        assert collection.item("dog/5.png").labels == ["hound"]


def test_annotations_stay_on_their_vectors_when_ids_are_corrected(extract_fixture):
    """The Parquet file has RangeIndex(3, 11), which format 1 read as the ids 0 to 7."""
    directory = extract_fixture("stores-format-1-other")
    with closing(sqlite3.connect(directory / "vectors-store/catalog.sqlite", autocommit=True)) as database:
        source = str(directory / "vectors.parquet")
        database.execute("UPDATE state SET settings = json_set(settings, '$.source', ?)", [source])
    with Collection.open(directory / "vectors-store") as collection:
        vector = collection.embed("4").vector
        assert collection.search_vectors(vector, k=1).ids.tolist() == [["4"]]
        assert (collection.update().embedded, len(collection), collection.verify()) == (0, 8, [])
        assert collection.search_vectors(vector, k=1).ids.tolist() == [["7"]]
        assert get_annotations(collection) == {"3": [["x"], []], "7": [["x"], []], "10": [[], ["x"]]}
        collection.undo()
        assert list(get_annotations(collection)) == ["3", "7"]


def test_store_with_nothing_embedded_keeps_its_encoder(extract_fixture):
    with Collection.open(extract_fixture("stores-format-1-other") / "photos") as collection:
        assert (collection.info().encoder, len(collection), collection.labels()) == ("dinov2", 0, {})
        assert collection._store.select_encoder(None).name == "dinov2"
        assert collection._store.select_encoder('["dinov2", 168, null]').options == {"center_crop": True}


def test_migration_makes_the_store_as_private_as_its_images(directory):
    (directory / "photos/cat/0.png").chmod(0o600)
    Collection.open(directory / "photos").close()
    assert not any(path.stat().st_mode & 0o077 for path in (directory / "photos/.hashlens").iterdir())
