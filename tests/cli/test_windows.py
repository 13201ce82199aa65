"""Windows behavior, as far as it can be simulated elsewhere."""

import io
import os
import sys
from types import SimpleNamespace

import pytest
import typer.core

from hashlens.cli import main
from hashlens.cli.options import expand_wildcards
from tests.albums import write_file


def test_csv_line_ends_are_not_translated(indexed_album, tmp_path, monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), newline="\r\n", write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(sys, "argv", ["hashlens", "tag", str(tmp_path / "album")])
    with pytest.raises(SystemExit):
        main()
    assert stdout.buffer.getvalue().startswith(b"path,label,probability,source\r\ncat/")


def test_ignore_pattern_is_not_expanded(run_cli, indexed_album, tmp_path, monkeypatch):
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    write_file(tmp_path / "1x.png", b"")
    assert run_cli("index album --ignore 1*.png").err.startswith("27 items")


def test_path_arguments_are_expanded(input_files, tmp_path):
    paths = [str(tmp_path / "album/cat/?9.png"), "id*"]
    assert expand_wildcards(paths, is_windows=True) == [str(tmp_path / "album/cat/19.png"), "id*"]
    assert expand_wildcards(paths, is_windows=False) == paths
