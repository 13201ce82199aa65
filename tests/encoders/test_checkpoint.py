"""Downloading, verifying and caching a model's files."""

import errno
import hashlib
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants, errors

from hashlens.encoders import cache, get_encoder, hub
from hashlens.encoders.backends import onnx_runtime
from hashlens.encoders.dinov2 import Dinov2Encoder
from tests.encoders.tiny_models import write_dinov2
from tests.images.scenes import draw_scene

FILE_NAMES = ["config.json", "model.safetensors"]


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        content = (self.server.directory / self.path.rpartition("/")[2]).read_bytes()
        self.send_response(next(self.server.status_codes, 200))
        self.send_header("X-Repo-Commit", Dinov2Encoder.release.commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """A loopback server with a tiny model, to whose digests the dinov2 release is pinned."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.directory, server.requests, server.status_codes = tmp_path / "hub", [], iter([])
        write_dinov2(server.directory)
        digests = {name: hashlib.sha256((server.directory / name).read_bytes()).hexdigest() for name in FILE_NAMES}
        monkeypatch.setattr(Dinov2Encoder, "release", replace(Dinov2Encoder.release, file_digests=digests))
        endpoint = f"http://127.0.0.1:{server.server_port}"
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(hub, "RETRY_DELAYS", (0, 0))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # it was imported before hashlens set this
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_TOKEN", "hf_private")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


def test_the_pinned_commit_is_downloaded_once_without_a_token(mock_hub):
    get_encoder("dinov2").prepare()
    prefix = f"/facebook/dinov2-small/resolve/{Dinov2Encoder.release.commit}"
    assert set(mock_hub.requests) == {(f"{prefix}/{name}", None) for name in FILE_NAMES}
    mock_hub.requests.clear()
    get_encoder("dinov2", 56).prepare()
    assert not mock_hub.requests


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_a_download_with_another_digest_is_refused_by_name(mock_hub, file_name):
    path = mock_hub.directory / file_name
    content = path.read_bytes()
    path.write_bytes(content[:-1] + b" ")
    with pytest.raises(ValueError, match=f"{file_name} of facebook/dinov2-small has SHA-256") as error:
        get_encoder("dinov2").prepare()
    path.write_bytes(content)
    os.remove(str(error.value).partition("Delete ")[2].removesuffix(" to download it again."))
    get_encoder("dinov2").prepare()


def test_a_file_is_hashed_again_only_after_it_changes(tmp_path, monkeypatch):
    path, calls, file_digest = tmp_path / "weights", [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: calls.append(1) or file_digest(*arguments))
    for content, expected_call_count in [(b"first", 1), (None, 1), (b"second", 2)]:
        if content:
            path.write_bytes(content)
        cache._load_file_digest.cache_clear()
        assert cache.get_file_digest(path) == hashlib.sha256(path.read_bytes()).hexdigest()
        assert len(calls) == expected_call_count


def test_transient_errors_are_retried(mock_hub):
    mock_hub.status_codes = iter([503, 429])
    assert get_encoder("dinov2").checkpoint.read_config()["patch_size"] == 14


@pytest.mark.parametrize(("status_code", "cause", "request_count"), [(403, "403 Forbidden", 1), (502, "502 Bad", 3)])
def test_an_http_error_is_named(mock_hub, status_code, cause, request_count):
    mock_hub.status_codes = iter([status_code] * 9)
    with pytest.raises(ValueError, match=f"facebook/dinov2-small: the hub returned HTTP {cause}.*--model-dir"):
        get_encoder("dinov2").prepare()
    assert len(mock_hub.requests) == request_count


def test_a_closed_connection_is_named_in_one_line(mock_hub):
    mock_hub.verify_request = lambda *_: False
    with pytest.raises(ValueError, match=r"^Cannot download .* (ReadError|RemoteProtocolError) .*--model-dir.*$"):
        get_encoder("dinov2").prepare()


@pytest.mark.parametrize(
    ("error", "cause", "expected_call_count"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device", 1),
        (TimeoutError("timed out"), "timed out", 3),
        (errors.OfflineModeIsEnabled(), "HF_HUB_OFFLINE", 1),
    ],
)
def test_a_download_error_is_named(mock_hub, monkeypatch, error, cause, expected_call_count):
    calls = []

    def fail_download(*_, **__):
        calls.append(1)
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    with pytest.raises(ValueError, match=cause):
        get_encoder("dinov2").prepare()
    assert len(calls) == expected_call_count


def test_a_model_loads_without_writable_caches(mock_hub, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "file" / "hub"))
    monkeypatch.setattr(Dinov2Encoder, "dim", 32)
    try:
        assert get_encoder("dinov2").encode([draw_scene()]).shape == (1, 32)
    finally:
        hub._create_temporary_cache().cleanup()
        hub._create_temporary_cache.cache_clear()


def test_a_cached_graph_loads_without_onnx_and_with_telemetry_off(tmp_path):
    write_dinov2(tmp_path)
    get_encoder("dinov2", model_dir=tmp_path).prepare()
    code = """
import os, sys
from hashlens.encoders import get_encoder
os.environ.pop("ORT_DISABLE_TELEMETRY")
get_encoder("dinov2", model_dir=sys.argv[1]).prepare()
print(os.environ["ORT_DISABLE_TELEMETRY"], {"onnx", "huggingface_hub", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split() == ["1", "set()"]


def test_the_signature_depends_on_weights_resolution_and_precision_but_not_on_the_directory(tmp_path):
    write_dinov2(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first = get_encoder("dinov2", 56, tmp_path / "a")
    assert get_encoder("dinov2", 56, tmp_path / "b").signature == first.signature
    write_dinov2(tmp_path / "c", seed=1)
    others = [replace(first, resolution=70), replace(first, int8=False), replace(first, model_dir=tmp_path / "c")]
    assert len({encoder.signature for encoder in [first, *others, get_encoder("dinov2", 56)]}) == 5


def test_truncated_cache_files_are_rebuilt(tmp_path):
    write_dinov2(tmp_path / "model")
    expected = get_encoder("dinov2", model_dir=tmp_path / "model").encode([draw_scene()])
    contents = {path: path.read_bytes() for path in cache.get_cache_directory().glob("*/*")}
    assert len(contents) == 2
    for path, content in contents.items():
        path.write_bytes(content[: len(content) // 2])
    onnx_runtime._sessions.clear()
    cache._load_file_digest.cache_clear()
    np.testing.assert_array_equal(get_encoder("dinov2", model_dir=tmp_path / "model").encode([draw_scene()]), expected)
    assert {path: path.read_bytes() for path in contents} == contents


@pytest.mark.parametrize("file_name", FILE_NAMES)
@pytest.mark.parametrize("content", [None, b"version https://git-lfs", b"{}"])
def test_an_invalid_model_directory_is_named(tmp_path, file_name, content):
    write_dinov2(tmp_path / "copy")
    (tmp_path / "copy" / file_name).unlink()
    if content:
        (tmp_path / "copy" / file_name).write_bytes(content)
    with pytest.raises(ValueError, match=r"copy.*huggingface\.co/facebook/dinov2-small"):
        get_encoder("dinov2", model_dir=tmp_path / "copy").prepare()
