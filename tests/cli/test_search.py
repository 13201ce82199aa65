import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.albums import write_album


def search_paths(run_cli, arguments):
    return run_cli(f"search {arguments} --paths").out.split()


def get_classes(paths):
    return {path.split("/")[0] for path in paths}


def test_keyword_options(run_cli, indexed_album):
    assert get_classes(search_paths(run_cli, "album --any-keyword cat --any-keyword fox -n 40")) == {"cat", "fox"}
    assert get_classes(search_paths(run_cli, "album --not cat --not fox")) == {"dog"}
    assert len(search_paths(run_cli, "album --keyword dog --all --min 0")) > 20
    assert "dog/0.png" not in search_paths(run_cli, "album --keyword dog --unjudged")


def test_example_options(run_cli, indexed_album):
    hits = json.loads(run_cli("search album --like cat/9.png --ignore-labels --json").out)
    score = pytest.approx(1, abs=1e-3)
    assert hits[0] == {"path": "cat/9.png", "score": score, "labels": [], "probability": None, "box": None}
    second = hits[1]["path"]
    assert search_paths(run_cli, f"album --like cat/9.png --ignore-labels --unlike {second}")[1] != second


def test_capture_time_camera_and_size_filters(run_cli, tmp_path):
    (tmp_path / "photos").mkdir()
    for side, (time, camera) in enumerate([("2018:12:31", "A"), ("2019:01:01", "B"), ("2019:06:01", "C")], 1):
        exif = Image.Exif()
        exif[0x0110], exif.get_ifd(0x8769)[0x9003] = camera, f"{time} 00:00:00"
        Image.effect_noise((side * 10, side * 10), 50).save(tmp_path / f"photos/{camera}.jpg", exif=exif)
    run_cli("index photos --encoder pixels --resolution 8 --method lsh")
    for options, expected in {
        "--after 2019": "BC",
        "--after 2019 --before 2019-06": "B",
        "--where camera=A --where camera=C": "AC",
        "--min-pixels 400": "BC",
    }.items():
        assert sorted(search_paths(run_cli, f"photos --like A.jpg {options}")) == [f"{name}.jpg" for name in expected]


def test_parquet_columns_are_filters(run_cli, tmp_path):
    frame = pd.DataFrame({"v": list(np.eye(4) + 1), "year": [2019, 2020] * 2, "sold": [True, True, False, False]})
    frame.index += 100
    (tmp_path / "shards").mkdir()
    frame[:2].to_parquet("shards/0.parquet")
    frame[2:].to_parquet("shards/1.parquet")
    run_cli("index shards --method lsh")
    assert search_paths(run_cli, "shards --like 100 --where year=2020 --where sold=false") == ["103"]


def test_words_and_boxes_with_a_text_encoder(run_cli, tmp_path, text_encoder_options):
    write_album(tmp_path / "album", 3)
    run_cli("index album --device cpu", *text_encoder_options)
    hits = json.loads(run_cli("search album --keyword dog --json").out)
    assert all(0 <= hit["probability"] <= 1 and len(hit["box"]) == 4 for hit in hits)
    header, first_row = run_cli("search album --keyword dog").out.splitlines()[:2]
    assert header.split() == ["score", "path", "probability", "box", "labels"]
    assert first_row.split()[3] == ",".join(f"{value:.2f}" for value in hits[0]["box"])
    queries = [run_cli(f"search album --like cat/0.png {box} --json").out for box in ("", "--box 0,0,0.3,0.3")]
    assert queries[0] != queries[1]

    run_cli("label add album dog dog/1.png --box 0.25,0.5,0.75,1")
    run_cli("export album --coco coco.json")
    assert [a["bbox"] for a in json.loads((tmp_path / "coco.json").read_text())["annotations"]] == [[8, 16, 16, 16]]
    assert "Any word works" in run_cli("demo album").err
