import shutil
import sys

import pytest

from hashlens import Collection
from hashlens.cli import main
from tests.albums import CLASSES, FAST_SETTINGS, write_album, write_file
from tests.encoders.tiny_models import write_siglip2


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in `tmp_path`, checks its exit status, and returns its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hashlens.codes.precompile_in_background", lambda *functions: None)  # it would outlive the test

    def run_command(command, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["hashlens", *command.split(), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, output.err
        return output

    return run_command


def write_inputs(directory):
    write_album(directory / "album")
    rows = "".join(f"{label}/{seed}.png,{label}\n" for label in CLASSES for seed in range(6))
    write_file(directory / "labels.csv", f"path,tags\n{rows}".encode())


@pytest.fixture
def input_files(tmp_path):
    """Write `album`, with 20 images per class, and `labels.csv`, which annotates 6 of each."""
    write_inputs(tmp_path)


@pytest.fixture(scope="session")
def indexed_template(tmp_path_factory):
    write_inputs(directory := tmp_path_factory.mktemp("indexed"))
    with Collection.create(directory / "album", **FAST_SETTINGS) as collection:
        collection.update()
        collection.import_labels(directory / "labels.csv")
        collection.train()
    return directory


@pytest.fixture
def indexed_album(indexed_template, tmp_path):
    """The same files as `input_files`, indexed and with the annotations imported."""
    shutil.copytree(indexed_template, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def text_encoder_options(tmp_path_factory, monkeypatch):
    """The options of `index` for a tiny SigLIP 2 with random weights."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    return "--encoder", "siglip2", "--model-dir", str(write_siglip2(tmp_path_factory.mktemp("model")))
