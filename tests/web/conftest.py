import shutil

import pytest

from hashlens import Collection
from hashlens.web.trainer import BackgroundTrainer
from tests.web.servers import index_album, run_server


@pytest.fixture(scope="session")
def indexed_album(tmp_path_factory):
    return index_album(tmp_path_factory.mktemp("web") / "album")


@pytest.fixture(autouse=True)
def configure_training(monkeypatch):
    """Disable background training, which takes seconds and changes scores at an unpredictable time."""
    monkeypatch.setattr(BackgroundTrainer, "_train_if_stale", lambda self: None)


@pytest.fixture
def album(indexed_album, tmp_path):
    return shutil.copytree(indexed_album, tmp_path / "album")


@pytest.fixture
def api(album):
    with run_server(Collection.open(album)) as client:
        yield client
