"""The HTTP API: every route at two sizes, annotation rounds during background training, and concurrent clients.

    python -m benchmarks.web DATA [--only routes|rounds|clients] [--size N] [--cache DIR]

`hashlens serve` runs in its own process. The images are MNIST's digits as PNG files, with the `pixels` encoder.
The `vectors` routes run on random 384-dimensional vectors.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import format_duration, measure_seconds, print_table
from benchmarks.web_routes import measure_all_routes
from benchmarks.web_server import ANNOTATED_COUNT, Client, copy_store, get_image_path, load_digit_classes, run_server
from hashlens import Collection

MIN_SIZE, MAX_SIZE = 10_000, 70_000
ROUND_SIZE = 20
ROUND_COUNT = 15
CLIENT_COUNT = 16


def format_percentiles(times: list[float], percentiles: list[float]) -> list[str]:
    return list(map(format_duration, np.percentile(times, percentiles)))


def measure_rounds(store: Path, digit_classes: dict[str, str]) -> Iterator[list[object]]:
    """A round annotates a page and fetches the next. Rounds in quick succession postpone training, until a pause."""
    with run_server(store) as client:
        for state, label in (("idle", "seven"), ("training", "two")):
            request = {"keywords": [label], "unjudged": True, "k": ROUND_SIZE}
            hits, times = client.fetch_json("search", request), []
            client.wait_for_model(training=state == "training")
            while len(times) < ROUND_COUNT:
                positives = [hit["path"] for hit in hits if digit_classes[hit["path"]] == label]
                negatives = [hit["path"] for hit in hits if hit["path"] not in positives]
                start_time = time.perf_counter()
                client.send_request("labels/answer", {"label": label, "yes": positives, "no": negatives})
                hits = client.fetch_json("search", request)
                times.append(time.perf_counter() - start_time)
                if client.fetch_json("status")["model"]["training"] != (state == "training"):
                    break
            yield [state, len(times), *format_percentiles(times, [50, 100])]


def measure_clients(store: Path, size: int, duration: float) -> Iterator[list[object]]:
    """Each client annotates an image, must find it first in its next search, and searches four more times."""
    written_paths, search_times, write_times = [], [], []

    def run_client(client_index: int, port: int, deadline: float) -> None:
        client = Client(port)
        for path in map(get_image_path, range(ANNOTATED_COUNT + client_index, size, CLIENT_COUNT)):
            answer, search = {"label": "seven", "yes": [path]}, {"like": [path], "keywords": ["seven"]}
            write_times.append(measure_seconds(partial(client.send_request, "labels/answer", answer)))
            written_paths.append(path)
            first_hit = client.fetch_json("search", search)[0]
            assert (first_hit["path"], "seven" in first_hit["labels"]) == (path, True), first_hit
            search_times.extend(measure_seconds(partial(client.send_request, "search", search)) for _ in range(4))
            if time.perf_counter() > deadline:
                break

    with run_server(store) as client, ThreadPoolExecutor(CLIENT_COUNT) as pool:
        deadline = time.perf_counter() + duration
        list(pool.map(partial(run_client, port=client.port, deadline=deadline), range(CLIENT_COUNT)))
    with Collection.open(store) as collection:
        lost_count = sum("seven" not in collection.item(path).labels for path in written_paths)
    latencies = (" / ".join(format_percentiles(times, [50, 99])) for times in (search_times, write_times))
    yield [f"{len(search_times) + len(written_paths):,}", f"{len(written_paths):,}", lost_count, *latencies]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="The directory that holds mnist.npz.")
    parser.add_argument("--only", choices=["routes", "rounds", "clients"])
    parser.add_argument("--size", type=int, default=MAX_SIZE, help="The larger size. The smaller is a tenth of it.")
    parser.add_argument("--cache", type=Path, help="Keep the indexed images here for the next run.")
    parser.add_argument("--seconds", type=float, default=20, help="How long the concurrent clients run.")
    arguments = parser.parse_args()
    if not MIN_SIZE <= arguments.size <= MAX_SIZE:
        parser.error(f"--size must be from {MIN_SIZE} to {MAX_SIZE}, got {arguments.size}.")
    with tempfile.TemporaryDirectory() as scratch_directory:

        def create_store(size: int) -> Path:
            cache_directory = (arguments.cache or Path(scratch_directory)).absolute()
            return copy_store(arguments.data, size, cache_directory, Path(tempfile.mkdtemp(dir=scratch_directory)))

        if arguments.only in (None, "routes"):
            columns = {
                size: measure_all_routes(create_store(size), size) for size in (arguments.size // 10, arguments.size)
            }
            routes = columns[arguments.size]
            rows = ([route, *(format_duration(times[route]) for times in columns.values())] for route in routes)
            print_table(["route", *(f"{size:,} items" for size in columns)], rows)
        if arguments.only in (None, "rounds"):
            rows = measure_rounds(create_store(arguments.size), load_digit_classes(arguments.data))
            print_table(["hasher", "rounds", "median", "maximum"], rows)
        if arguments.only in (None, "clients"):
            rows = measure_clients(create_store(arguments.size), arguments.size, arguments.seconds)
            print_table(["searches", "annotations", "lost", "search, median / 99%", "annotation"], rows)


if __name__ == "__main__":
    main()
