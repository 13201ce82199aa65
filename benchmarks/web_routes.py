"""For `benchmarks.web`: the median time of each route."""

from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.timing import measure_seconds
from benchmarks.web_server import ANNOTATED_COUNT, Client, RequestBody, get_image_path, run_server
from hashlens import Collection

REPEAT_COUNT = 20
ROUTE_TIMEOUT_SECONDS = 2.0  # after this long, a route is not requested again
PAGE_SIZE = 96  # the page's batch size
VECTOR_DIM = 384

type Request = tuple[str, RequestBody]


def measure_routes(client: Client, repeats: list[dict[str, Request]]) -> dict[str, float]:
    """Time each route in turn. `repeats` holds one request per route for each repetition."""
    medians = {}
    for name in repeats[0]:
        times: list[float] = []
        while len(times) < len(repeats) and sum(times) < ROUTE_TIMEOUT_SECONDS:
            times.append(measure_seconds(partial(client.send_request, *repeats[len(times)][name])))
        medians[name] = median(times)
    return medians


def build_image_requests(client: Client, directory: Path) -> list[dict[str, Request]]:
    """Reads precede writes, and downloads precede the exports that would evict theirs from the cache."""
    items = client.fetch_json("browse", {"after": get_image_path(ANNOTATED_COUNT), "n": PAGE_SIZE})
    numbers, files = [item["number"] for item in items], [(directory / item["path"]).read_bytes() for item in items]
    upload_id = client.fetch_json("uploads", files[0])["id"]
    export_id = client.fetch_json("exports", {"items": numbers})["id"]
    item_filter = {"within": ["0000", "0001"], "min_pixels": 28 * 28}

    def build_requests(index: int) -> dict[str, Request]:
        like, item_route = {"like": [numbers[index]]}, f"items/{numbers[index]}"
        return {
            "`ping` (baseline)": ("ping", None),
            "`status`": ("status", None),
            "`session`": ("session", {}),
            "`tickets`": ("tickets", {"path": "/api/labels/export"}),
            "`train`": ("train", {}),
            "`search`, an image": ("search", like),
            "`search`, `ignore_labels`": ("search", like | {"ignore_labels": True}),
            "`search`, `unlike`": ("search", like | {"unlike": numbers[-1:]}),
            "`search`, a filter": ("search", like | item_filter),
            "`search`, a page for a keyword": ("search", {"keywords": ["seven"], "k": PAGE_SIZE, "unjudged": True}),
            "`search`, `any_keywords`": ("search", {"any_keywords": ["seven", "two"], "unjudged": True}),
            "`search/summary`": ("search/summary", {"keywords": ["seven"]}),
            "`browse`, a page": ("browse", {"after": items[index]["path"], "n": PAGE_SIZE}),
            "`browse`, a filter": ("browse", {"filter": item_filter, "n": PAGE_SIZE}),
            "`lookup`, a page": ("lookup", {"items": numbers}),
            "`folders`": ("folders", {}),
            "`attributes`": ("attributes", None),
            "`items/N`": (item_route, None),
            "`items/N/thumbnail`, first": (f"{item_route}/thumbnail", None),
            "`items/N/thumbnail`, cached": (f"{item_route}/thumbnail", None),
            "`items/N/file`": (f"{item_route}/file", None),
            "`uploads`": ("uploads", files[index]),
            "`uploads/ID`": (f"uploads/{upload_id}", None),
            "`suggestions`, a page": (f"suggestions?label=seven&n={PAGE_SIZE}", None),
            "`doubts`": ("doubts", None),
            "`exports/ID/paths`, a page": (f"exports/{export_id}/paths", None),
            "`exports/ID/zip`, a page": (f"exports/{export_id}/zip", None),
            "`exports`, all for a keyword": ("exports", {"keywords": ["seven"]}),
            "`labels/export`": ("labels/export", None),
            "POST `audits`, 100 items": ("audits", {"label": "seven", "n": 100}),
            "`audits/pending`": ("audits/pending?label=seven", None),
            "GET `audits`": ("audits", None),
            "`labels/answer`, 20 images": ("labels/answer", {"label": f"a{index}", "yes": numbers[:20]}),
            "`labels/confirm`": ("labels/confirm", {"label": f"a{index}", "items": numbers[5:10]}),
            "`labels/withdraw`": ("labels/withdraw", {"label": f"a{index}", "items": numbers[:5]}),
            "`labels/rename`": ("labels/rename", {"label": f"a{index}", "to": f"b{index}"}),
            "`labels/delete`": ("labels/delete", {"label": f"b{index}"}),
            "`labels/undo`": ("labels/undo", {}),
        }

    return list(map(build_requests, range(REPEAT_COUNT)))


def build_vector_requests(vectors: np.ndarray, index: int) -> dict[str, Request]:
    vector_id, query_batch = f"new-{index}", np.roll(vectors[:100], index, axis=1).tolist()
    return {
        "`vectors/search`, 1 query": ("vectors/search", {"vectors": query_batch[:1]}),
        "`vectors/search`, 100 queries": ("vectors/search", {"vectors": query_batch}),
        "`vectors/add`": ("vectors/add", {"ids": [vector_id], "vectors": query_batch[:1]}),
        "`vectors/add`, `replace`": ("vectors/add", {"ids": [vector_id], "vectors": query_batch[1:2], "replace": True}),
        "`vectors/remove`": ("vectors/remove", {"ids": [vector_id]}),
    }


def measure_all_routes(store: Path, size: int) -> dict[str, float]:
    with Collection.open(store) as collection:
        directory = collection.image_directory
    with run_server(store) as client:
        # Later requests for duplicates are cached, so each kind is timed once. Without `cosine`, the time depends on
        # the number of look-alike pairs to verify, which is far higher for digits than for photos.
        duplicate_requests = {
            "`duplicates`, `cosine`, first": ("duplicates?cosine=0.99", None),
            "`duplicates`, `cosine`, cached": ("duplicates?cosine=0.99", None),
            "`duplicates`, `cosine`, `between`": ("duplicates?cosine=0.99&between=0000&between=0001", None),
        }
        duplicate_times = measure_routes(client, [duplicate_requests])
        times = measure_routes(client, build_image_requests(client, directory)) | duplicate_times

    vectors = np.random.default_rng(0).normal(size=(size, VECTOR_DIM))
    with Collection.create(vector_store := store.with_name("vectors"), method="lsh") as collection:
        collection.add(list(map(str, range(size))), vectors)
    with run_server(vector_store) as client:
        return times | measure_routes(client, [build_vector_requests(vectors, index) for index in range(REPEAT_COUNT)])
