"""For `benchmarks.web`: collections of digit images, a server process for each, and a low-overhead client."""

import http.client
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from PIL import Image

from hashlens import Collection
from hashlens.cli.demo import DIGIT_NAMES

ANNOTATED_COUNT = 500
DIRECTORY_SIZE = 500
TOKEN = secrets.token_urlsafe(24)

type RequestBody = dict[str, Any] | bytes | None


def get_image_path(index: int) -> str:
    return f"{index // DIRECTORY_SIZE:04d}/{index:06d}.png"


def load_digit_classes(data_directory: Path) -> dict[str, str]:
    """Return the true label of each of MNIST's images, by the path that `write_collection` gives it."""
    with np.load(data_directory / "mnist.npz") as mnist:
        return {get_image_path(index): DIGIT_NAMES[int(digit)] for index, digit in enumerate(mnist["y"])}


def write_collection(data_directory: Path, size: int, directory: Path) -> None:
    """Index the first `size` MNIST images as PNG files. The first 500 are annotated with their digit and its parity."""
    with np.load(data_directory / "mnist.npz") as mnist:
        images, digits = mnist["X"].reshape(-1, 28, 28).astype(np.uint8), mnist["y"].astype(int)
    for index in range(size):
        (path := directory / get_image_path(index)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[index]).save(path, compress_level=1)
    rows = (
        f"{get_image_path(index)},{DIGIT_NAMES[digit]};{('even', 'odd')[digit % 2]}\n"
        for index, digit in enumerate(digits[:ANNOTATED_COUNT])
    )
    (directory / "labels.csv").write_text("path,tags\n" + "".join(rows))
    with Collection.create(directory, encoder="pixels", resolution=20) as collection:
        collection.update()
        collection.import_labels(directory / "labels.csv")
        collection.train()


def copy_store(data_directory: Path, size: int, cache_directory: Path, scratch_directory: Path) -> Path:
    """Return a writable copy of a trained store. The original is built in `cache_directory` on first use."""
    directory = cache_directory / f"digits-{size}"
    if not directory.exists():
        write_collection(data_directory, size, partial_directory := scratch_directory / "partial")
        cache_directory.mkdir(parents=True, exist_ok=True)
        shutil.move(partial_directory, directory)
    store = shutil.copytree(directory / ".hashlens", scratch_directory / f"store-{size}")
    Collection.create(directory, store, exist_ok=True).close()
    return store


class Client:
    """One persistent connection. A heavier client would add its own time to the baseline, and lower every ratio."""

    def __init__(self, port: int) -> None:
        self.port, self._connection = port, http.client.HTTPConnection("127.0.0.1", port)

    def send_request(self, route: str, body: RequestBody = None) -> bytes:
        """GET, or POST `body`. Any status but a success is an error."""
        headers = {"Authorization": f"Bearer {TOKEN}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        self._connection.request("GET" if body is None else "POST", f"/api/{route}", body, headers)
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{route}: {response.status} {content!r}")
        return content

    def fetch_json(self, route: str, body: RequestBody = None) -> Any:
        return json.loads(self.send_request(route, body))

    def wait_for_model(self, **expected: bool) -> None:
        """Wait until the fields of the model status have the `expected` values."""
        while not (model := self.fetch_json("status")["model"]).items() >= expected.items():
            if model["failure"]:
                raise RuntimeError(model["failure"])
            time.sleep(0.1)


@contextmanager
def run_server(store: Path) -> Iterator[Client]:
    command = [sys.executable, "-m", "hashlens", "serve", store, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env=os.environ | {"HASHLENS_TOKEN": TOKEN}, **pipes) as server:
        try:
            (client := Client(urlsplit(server.stdout.readline().strip()).port)).wait_for_model(behind=False)
            while psutil.Process(server.pid).cpu_percent(interval=0.5) > 2:  # it warms its caches after starting
                pass
            yield client
        finally:
            server.terminate()
