import io
import os
import zipfile

from hashlens.web import archive
from tests.albums import get_paths, make_image_bytes
from tests.web.servers import NON_UTF8_DIRECTORY, SPECIAL_PATHS


def download_export(api, export_format, parameters=None, **body):
    return api.get(f"exports/{api.post('exports', **body)['id']}/{export_format}", **parameters or {})


def test_paths_export_lists_all_matches(api):
    expected = get_paths(api.collection.search_all(keywords=["fox"]))
    assert download_export(api, "paths", keywords=["fox"]).decode().split() == expected
    assert api.post("exports", within="dog", unjudged=True)["count"] == 14
    content = download_export(api, "paths", {"null": True}, within=NON_UTF8_DIRECTORY)
    assert content.split(b"\0")[:-1] == [*map(os.fsencode, SPECIAL_PATHS)]
    assert "keyword" in api.post("exports", 400, like=[1])["detail"]


def test_archive_contains_original_files_and_lists_missing_ones(api):
    (api.collection.image_directory / "dog/2.png").unlink()
    content = download_export(api, "zip", items=["dog/1.png", "dog/2.png", SPECIAL_PATHS[1]])
    with zipfile.ZipFile(io.BytesIO(content)) as zip_file:
        assert {name: zip_file.read(name) for name in zip_file.namelist()} == {
            "dog/1.png": make_image_bytes(1, 1),
            "caf%E9/two%0Alines #1 100% 猫.png": make_image_bytes(0, 101),
            archive.MISSING_FILES_NAME: b"dog/2.png: No such file or directory\n",
        }


def test_archive_streams_bounded_chunks_for_any_timestamp(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "CHUNK_BYTES", 1000)
    content = bytes(range(256)) * 100
    for name, timestamp in (("old", 0), ("future", 2**32)):  # outside the range of the zip format
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (timestamp, timestamp))
    chunks = list(archive.stream_archive([("..\\old", tmp_path / "old"), ("future", tmp_path / "future")]))
    assert max(map(len, chunks)) <= 1000
    zip_file = zipfile.ZipFile(io.BytesIO(b"".join(chunks)))
    assert zip_file.read("..%5Cold") == zip_file.read("future") == content


def test_label_download_matches_export_labels(api):
    api.post("labels/answer", label="owl", yes=[SPECIAL_PATHS[0]])
    api.collection.export_labels(expected := io.StringIO())
    assert os.fsdecode(api.get("labels/export")) == expected.getvalue()
