import csv
import io
import json
import pkgutil
import re
import shutil

import numpy as np
import pytest

from tests.albums import make_image_bytes, write_file

FAST_OPTIONS = "--encoder", "pixels", "--resolution", "8"


@pytest.mark.parametrize("method", ["lens", "bsh"])
def test_index_then_search(run_cli, input_files, method):
    assert not run_cli(f"index album --labels labels.csv --method {method}", *FAST_OPTIONS).out
    hits = json.loads(run_cli("search album --like album/dog/1.png --keyword dog --json").out)
    assert (len(hits), hits[0]["path"], hits[0]["labels"]) == (20, "dog/1.png", ["dog"])
    assert run_cli("index album").err == "60 items: nothing has changed.\n"
    info = json.loads(run_cli("info album --json").out)
    expected = {"items": 60, "labelled": 18, "skipped": [], "method": method, "encoder": "pixels", "resolution": 8}
    assert {key: info[key] for key in expected} == expected
    assert run_cli("verify album").out == "The store is intact.\n"


def test_annotation_workflow(run_cli, input_files, tmp_path):
    run_cli("index album --store store --labels labels.csv", *FAST_OPTIONS)
    run_cli("label add store fox fox/9.png --no")
    output = run_cli("search store --keyword fox --all --paths --copy-to out --sheet s.png")
    assert sorted(output.out.split()) == sorted(f"fox/{seed}.png" for seed in range(20) if seed != 9)
    assert len(list((tmp_path / "out").iterdir())) == 19
    rows = {row["path"]: row for row in csv.DictReader(io.StringIO(run_cli("label export store").out))}
    assert (rows["fox/9.png"]["tags"], rows["fox/9.png"]["without"]) == ("", "fox")
    run_cli("label remove store fox album/fox/9.png")
    run_cli("label rename store fox =fox")
    run_cli("train store")
    tags = {row["path"]: row["label"] for row in csv.DictReader(io.StringIO(run_cli("tag store").out))}
    assert (tags["cat/15.png"], tags["fox/9.png"]) == ("cat", "'=fox")
    assert len(json.loads(run_cli("label suggest store -n 4 --json").out)["next"]) == 4
    assert json.loads(run_cli("duplicates store --json").out) == []
    run_cli("export store --npy arrays")
    assert np.load("arrays/codes.npy").shape == (60, 32)


def test_user_supplied_vectors(run_cli, tmp_path):
    np.save("v.npy", np.random.default_rng(0).normal(size=(50, 12)))
    write_file(tmp_path / "ids.csv", b"id,tags\n3,a\n4,a\n5,b\n")
    assert "--encoder has no effect" in run_cli("index v.npy --store store --encoder gist", status=2).err
    run_cli("index v.npy --store store --labels ids.csv --bits 64")
    assert run_cli("search store --like 17 -n 1 --paths").out == "17\n"
    assert "nothing has changed" in run_cli("index store").err
    assert "--ignore has no effect" in run_cli("index store --ignore x", status=2).err


def test_control_characters_in_file_names_are_escaped(run_cli, input_files, tmp_path):
    write_file(tmp_path / "album/[red]\x1b[2J\n\udcff.png", make_image_bytes(0, 0))
    run_cli("index album", *FAST_OPTIONS)
    assert "[red]\\x1b[2J\\n\\xff.png" in run_cli("search album --like cat/0.png").out


def test_audit_lists_images_and_then_the_estimate(run_cli, indexed_album):
    def annotate_images(paths):
        for path in paths:
            run_cli(f"label add album dog {path}" + " --no" * (not path.startswith("dog")))

    paths = run_cli("audit album dog -n 30").out.split()
    assert len(paths) == 30
    annotate_images(paths[:10])
    output = run_cli("audit album dog -n 5")
    assert output.out.split() == paths[10:]
    assert "Add --new" in output.err
    annotate_images(paths[10:])
    result = json.loads(run_cli("audit album dog -n 30 --json").out)
    assert (result["next"], result["estimate"]["answered_count"]) == ([], 30)
    assert f"recall of the annotations  {result['estimate']['recall']:.0%}" in run_cli("audit album dog").out
    assert len(run_cli("audit album dog --new -n 5").out.split()) == 5


def test_tag_applies_another_collection_and_is_not_imported(run_cli, indexed_album, tmp_path):
    write_file(tmp_path / "other/new.png", make_image_bytes(1, 99))
    run_cli("index other --method lsh", *FAST_OPTIONS)
    output = run_cli("tag other --model album").out
    (row,) = csv.DictReader(io.StringIO(output))
    assert (row["path"], row["label"], row["source"]) == ("new.png", "dog", "predicted")
    write_file(tmp_path / "tags.csv", output.encode())
    assert "Skipped 1 labels that are predictions" in run_cli("label import other tags.csv").err
    assert json.loads(run_cli("info other --json").out)["labels"] == {}


def test_duplicates_between_splits(run_cli, tmp_path):
    for path, seed in {"train/a": 0, "test/b": 0, "train/c": 1, "train/d": 1}.items():
        write_file(tmp_path / f"data/{path}.png", make_image_bytes(seed, 0))
    run_cli("index data --method lsh", *FAST_OPTIONS)
    assert len(json.loads(run_cli("duplicates data --json").out)) == 2
    assert run_cli("duplicates data --between train test").out == "test/b.png\ntrain/a.png\n\n"


def test_compact_frees_the_embeddings_of_missing_images(run_cli, indexed_album, tmp_path):
    shutil.rmtree(tmp_path / "album/fox")
    write_file(tmp_path / "album/clip.mp4", b"")
    assert "1 .mp4" in run_cli("index album").err
    assert re.fullmatch(r"Freed [1-9].*\n", run_cli("compact album").err)
    assert run_cli("search album --like dog/7.png -n 1 --paths").out == "dog/7.png\n"


def test_index_starts_kernel_compilation(run_cli, indexed_album, monkeypatch):
    names = []
    monkeypatch.setattr("hashlens.codes.precompile_in_background", lambda *functions: names.extend(functions))
    run_cli("index album")
    assert names
    assert all(callable(pkgutil.resolve_name(name)) for name in names)
