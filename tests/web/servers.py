"""Test collections, and real servers for them on loopback."""

import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2
import numpy as np
from PIL import ExifTags, Image

from hashlens import Collection
from hashlens.web import Server
from tests.albums import CLASSES, FAST_SETTINGS, make_image_bytes, write_album, write_file

TOKEN = "a-fixed-token-for-tests"
NON_UTF8_DIRECTORY = os.fsdecode(b"caf\xe9")
SPECIAL_PATHS = [
    f"{NON_UTF8_DIRECTORY}/<img src=x onerror=alert(1)>.png",
    f"{NON_UTF8_DIRECTORY}/two\nlines #1 100% 猫.png",
]

ATTRIBUTES = {  # capture time, camera, side in pixels
    "cat/15.png": ("2019:12:31 23:59:59", "X100V", 64),
    "cat/16.png": ("2022:01:01 00:00:00", "X100V", 64),
    "cat/17.png": ("2021:03:04 05:06:07", "Pixel 9", 64),
    "cat/18.png": ("2021:03:04 05:06:07", "X100V", 32),
    "cat/19.png": ("2020:06:01 00:00:00", "X100V", 64),
}


@dataclass
class ApiClient:
    collection: Collection
    server: Server
    http: httpx2.Client  # sends the token

    def get(self, route, status=200, **parameters):
        return parse_response(self.http.get(f"/api/{route}", params=parameters), status)

    def post(self, route, status=200, **body):
        # httpx's json= rejects the surrogates of a name that is not UTF-8.
        headers = {"Content-Type": "application/json"}
        return parse_response(self.http.post(f"/api/{route}", content=json.dumps(body), headers=headers), status)

    def fetch_paths(self, route="search", **body):
        return [item["path"] for item in self.post(route, **body)]

    def get_number(self, path):
        return self.collection.item(path).number

    def wait_for_training(self):
        """Return the model status once training has finished or failed."""
        wait_until(lambda: (model := self.get("status")["model"])["failure"] or not model["behind"])
        return self.get("status")["model"]


def parse_response(response, expected_status):
    assert response.status_code == expected_status, response.text
    return response.json() if response.headers.get("content-type") == "application/json" else response.content


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout} s."
        time.sleep(0.05)


@contextmanager
def run_server(collection, **options):
    with collection, Server(collection, port=0, **options) as server:
        headers = {"Authorization": f"Bearer {server.token}"}
        # verify=False skips loading the CA bundle, which plain HTTP does not use.
        with httpx2.Client(base_url=server.url, headers=headers, trust_env=False, verify=False, timeout=120) as http:
            yield ApiClient(collection, server, http)


def write_attributes(path, capture_time, camera, side):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = camera
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
    with Image.open(path) as image:
        image.resize((side, side), Image.Resampling.NEAREST).save(path, exif=exif)


def index_album(directory):
    """Index 20 images of each of three classes, six of each annotated, and two more cats with special paths."""
    write_album(directory)
    for seed, path in enumerate(SPECIAL_PATHS, 100):
        write_file(directory / path, make_image_bytes(0, seed))
    for path, (capture_time, camera, side) in ATTRIBUTES.items():
        write_attributes(directory / path, capture_time, camera, side)
    with Collection.create(directory, **FAST_SETTINGS) as collection:
        collection.update()
        for label in CLASSES:
            paths = {name: [f"{name}/{seed}.png" for seed in range(6)] for name in CLASSES}
            collection.answer(label, yes=paths.pop(label), no=[path for others in paths.values() for path in others])
        collection.train()
    return directory


def create_vector_collection(directory, count=30):
    collection = Collection.create(directory)
    collection.add([f"id-{index}" for index in range(count)], np.random.default_rng(0).normal(size=(count, 4)))
    collection.train()
    return collection
