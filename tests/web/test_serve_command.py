import os
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

from hashlens import Collection
from hashlens.web import Server, server
from tests.web.servers import TOKEN


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_serve_prints_link_once_and_exits_cleanly(album):
    command = [sys.executable, "-m", "hashlens", "serve", album, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"HASHLENS_TOKEN": TOKEN}, **pipes) as process:
        try:
            url, fragment = process.stdout.readline().split("#")
            assert url.startswith("http://127.0.0.1:")
            assert fragment == f"token={TOKEN}\n"
            headers = {"Authorization": f"Bearer {TOKEN}"}
            assert httpx2.get(f"{url}api/status", headers=headers, trust_env=False, timeout=120).json()["items"] == 62
        finally:
            process.send_signal(signal.SIGINT)
        out, stderr = process.communicate()
    assert (process.returncode, out) == (0, "")
    assert TOKEN not in stderr
    assert "Traceback" not in stderr


def test_busy_port_is_an_error_only_if_explicit(album, busy_port, monkeypatch):
    monkeypatch.setattr(server, "DEFAULT_PORT", busy_port)
    with Collection.open(album) as collection:
        with pytest.raises(OSError, match=f"Port {busy_port} is busy"):
            Server(collection, port=busy_port)
        with Server(collection) as other:
            assert other.port != busy_port
