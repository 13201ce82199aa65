import errno
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from hashlens import Collection
from hashlens.collection import StoreError
from hashlens.collection.storage.catalog import make_uri
from tests.albums import FAST_SETTINGS, make_photo_bytes, write_file


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("damage_file", "message"),
    [
        (lambda path: execute_sql(path, "PRAGMA user_version = 3"), "has format 3"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"invalid" * 999), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed"),
    ],
)
def test_newer_or_damaged_catalog_is_refused_unchanged(collection, root, damage_file, message):
    damage_file(catalog_path := root / ".hashlens/catalog.sqlite")
    before = catalog_path.read_bytes()
    with pytest.raises(StoreError, match=rf"catalog\.sqlite.*{message}"):
        Collection.create(root, exist_ok=True).update()
    assert catalog_path.read_bytes() == before


@pytest.mark.parametrize("name", ["vectors-1.f16", "fingerprints-1.bin", "derived-1-codes-1.index"])
@pytest.mark.parametrize("damage_bytes", [lambda data: data[:-70], lambda data: data[:200] + data[200:][::-1]])
def test_verify_finds_a_damaged_file(photos, album, name, damage_bytes):
    photos.configure(method="lsh")
    photos.train()
    path = album / ".hashlens" / name
    damaged = damage_bytes(path.read_bytes())
    path.unlink()
    path.write_bytes(damaged)
    assert name in Collection.open(album).verify()[0]


def test_verify_replays_the_log(collection, root):
    collection.label(["a.png"], "x")
    execute_sql(root / ".hashlens/catalog.sqlite", "UPDATE annotations SET value = 0")
    assert "replay of the log" in collection.verify()[0]


def test_missing_codes_are_rebuilt(collection, root):
    collection.train()
    (path := root / ".hashlens/derived-1-codes-1.index").unlink()
    reopened = Collection.open(root)
    assert (reopened.verify(), reopened.refresh(), path.exists()) == ([], False, True)


def test_read_only_directory_error_names_the_store_option(root, monkeypatch):
    def refuse_write(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse_write)
    with pytest.raises(StoreError, match="--store"):
        Collection.create(root)


def test_create_open_and_configure_reject_invalid_arguments(collection, root, tmp_path):
    with pytest.raises(FileExistsError, match="already"):
        Collection.create(root)
    with pytest.raises(FileNotFoundError, match="No collection"):
        Collection.open(tmp_path)
    with pytest.raises(ValueError, match="No method"):
        collection.configure(method="os:system")


def test_share_may_refuse_directory_sync(root, monkeypatch):
    def sync_file_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync_file_only)
    assert Collection.create(root, **FAST_SETTINGS).update().added == 5


def test_mapped_files_need_not_be_deletable(collection, root, monkeypatch):
    def refuse_if_present(path, missing_ok=False):
        if path.exists():
            raise PermissionError(errno.EACCES, "The file is in use")

    collection.train()
    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", refuse_if_present)
        write_file(root / "new.png", make_photo_bytes(99))
        collection.update()
        collection.train()
        collection.compact()
    assert (len(collection.search(["a.png"])), collection.verify()) == (6, [])
    collection.compact()
    assert len(list(root.glob(".hashlens/vectors-*"))) == 1


def test_uri_of_a_unc_path_has_no_authority(collection, root):
    assert make_uri(PureWindowsPath(r"\\nas\my photos\c#.db")) == "file:////nas/my%20photos/c%23.db?mode=rw"
    assert make_uri(PureWindowsPath(r"C:\a\c.db")) == "file:///C:/a/c.db?mode=rw"
    unc_path = PureWindowsPath(f"/{root}/.hashlens/catalog.sqlite")  # Linux reads "//" as "/"
    with closing(sqlite3.connect(make_uri(unc_path), uri=True)) as database:
        assert database.execute("SELECT count(*) FROM items").fetchall() == [(5,)]
