import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection.retrieval import candidates
from hashlens.encoders import ENCODERS
from tests.albums import FAST_SETTINGS, annotate_album, write_album
from tests.patch_encoder import PatchEncoder, write_scenes


@pytest.fixture(params=["exhaustive", "indexed"])
def retrieval_mode(request, monkeypatch):
    """In "indexed" mode even a small collection is searched through its codes."""
    if request.param == "indexed":
        monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_ROWS", 0)
        monkeypatch.setattr(candidates, "MIN_DEPTH", 4)


@pytest.fixture
def animals(tmp_path):
    """Three classes of 20 images, with five positives and ten negatives for each. No hasher is trained."""
    with Collection.create(write_album(tmp_path / "animals"), **FAST_SETTINGS) as collection:
        collection.update()
        annotate_album(collection)
        yield collection


@pytest.fixture
def truth(tmp_path):
    return write_scenes(tmp_path / "scenes")


@pytest.fixture
def scenes(tmp_path, truth, monkeypatch):
    monkeypatch.setitem(ENCODERS, PatchEncoder.name, PatchEncoder)
    with Collection.create(tmp_path / "scenes", encoder=PatchEncoder.name) as collection:
        collection.update()
        yield collection


@pytest.fixture
def clustered(tmp_path):
    """Return 3,000 vectors of varied length whose id is their index, and their tags "a" and "b"."""
    random = np.random.default_rng(0)
    tags = random.random((3000, 2)) < 0.1
    vectors = random.standard_normal((3000, 32)) + 5 * np.pad(tags, ((0, 0), (0, 30)))
    vectors = (vectors * random.uniform(20, 40, (3000, 1))).astype(np.float32)
    with Collection.create(tmp_path) as collection:
        collection.add([str(row) for row in range(3000)], vectors)
        yield collection, vectors, dict(zip("ab", tags.T, strict=True))
