import pytest

from hashlens import Collection
from tests.albums import FAST_SETTINGS, make_photo_bytes, write_album, write_file


@pytest.fixture
def album(tmp_path):
    return write_album(tmp_path / "album")


@pytest.fixture
def photos(album):
    """Indexed, with no annotations and no hasher."""
    with Collection.create(album, **FAST_SETTINGS) as collection:
        collection.update()
        yield collection


@pytest.fixture
def root(tmp_path):
    """A directory of five photos, a.png to e.png, that the same-photo matcher can tell apart."""
    for seed, name in enumerate("abcde"):
        write_file(tmp_path / "root" / f"{name}.png", make_photo_bytes(seed))
    return tmp_path / "root"


@pytest.fixture
def collection(root):
    with Collection.create(root, **FAST_SETTINGS) as created:
        created.update()
        yield created
