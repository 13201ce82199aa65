import socket
import tempfile
from pathlib import Path

import httpx2
from sklearn.datasets import load_digits

from hashlens.cli import demo


def test_demo_finds_sevens_and_exits_without_a_terminal(run_cli, tmp_path, monkeypatch):
    write_digits = demo.write_digits
    monkeypatch.setattr(demo, "write_digits", lambda directory: write_digits(directory, 300))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    output = run_cli("demo")
    indices = [int(Path(word).stem) for word in output.out.split() if word.endswith(".jpg")]
    assert load_digits().target[indices].tolist() == [7] * 5
    assert '"seven", from 3 positives: 26 of 100 hits are correct' in output.out  # every unannotated seven
    assert f"hashlens serve {tmp_path}" in output.err


def test_demo_serves_photos_when_its_port_is_busy(run_cli, indexed_album, monkeypatch):
    statuses = []

    def request_page(server):
        with server:
            statuses.append(httpx2.get(server.link, trust_env=False, timeout=120).status_code)

    monkeypatch.setattr(demo, "run_server", request_page)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        output = run_cli(f"demo album --serve --port {listener.getsockname()[1]}")
    assert statuses == [200]
    assert "not free" in output.err
