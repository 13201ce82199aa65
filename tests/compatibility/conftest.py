"""The fixtures are files that commit 1b6752b wrote, with the results that it gave. They are never regenerated."""

import zipfile
from pathlib import Path

import pytest


@pytest.fixture
def extract_fixture(tmp_path):
    def extract_archive(name):
        with zipfile.ZipFile(Path(__file__).with_name("fixtures") / f"{name}.zip") as archive:
            archive.extractall(tmp_path)
        return tmp_path

    return extract_archive
