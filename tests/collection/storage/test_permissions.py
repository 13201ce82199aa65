import stat

import pytest

from hashlens import Collection
from hashlens.collection.storage import permissions
from tests.albums import FAST_SETTINGS


@pytest.fixture(autouse=True)
def ignore_private_temporary_directory(monkeypatch, tmp_path):
    """pytest's directories have mode 0700, which alone would make every store private."""
    read_status = permissions.Path.stat
    monkeypatch.setattr(
        permissions.Path,
        "stat",
        lambda path, **options: read_status(
            path.parents[-1] if path in (tmp_path, *tmp_path.parents[:-1]) else path, **options
        ),
    )


def get_shared_bits(store):
    return {stat.S_IMODE(path.lstat().st_mode) & 0o044 for path in (store, *store.rglob("*")) if path.suffix != ".lock"}


@pytest.mark.parametrize(
    ("target", "mode", "expected"), [("a.png", 0o600, 0), ("a.png", 0o640, 0o040), (".", 0o700, 0)]
)
def test_existing_store_becomes_as_private_as_its_images(root, tmp_path, target, mode, expected):
    collection = Collection.create(root, tmp_path / "store", **FAST_SETTINGS)
    collection.update()
    collection.thumbnail(collection.item("a.png"))
    assert get_shared_bits(tmp_path / "store") == {0o044}
    (root / target).chmod(mode)
    collection.update()
    collection.train()
    collection.thumbnail(collection.item("b.png"))
    assert get_shared_bits(tmp_path / "store") == {expected}


def test_thumbnail_is_private_before_the_next_scan(collection, root):
    (root / "a.png").chmod(0o600)
    collection.thumbnail(collection.item("a.png"))
    assert get_shared_bits(root / ".hashlens") == {0}


def test_thumbnail_is_deleted_with_its_source(collection, root):
    for name in "abc":
        collection.thumbnail(collection.item(f"{name}.png"))
    (root / "a.png").unlink()
    (root / "b.png").write_bytes((root / "d.png").read_bytes())
    collection.update()
    assert [path.stem for path in root.glob(".hashlens/.thumbnails/*/*")] == [collection.item("c.png").content.hex()]
