import pytest

from hashlens import Collection
from tests.albums import FAST_SETTINGS, annotate_album, write_album


@pytest.fixture
def collection(tmp_path):
    """The first five images of each class are positives of its label, and negatives of the two others."""
    with Collection.create(write_album(tmp_path / "album"), **FAST_SETTINGS) as collection:
        collection.update()
        annotate_album(collection)
        collection.train()
        yield collection
