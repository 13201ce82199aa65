import sys

import psutil
import pytest

from hashlens import Collection
from hashlens.web import trainer
from tests.web.servers import run_server, wait_until

# Each stands in for the training process. It appends a line to a log in the store's directory when it starts.
LOG_START = "import os, sys, time; print(os.getpid(), file=open(sys.argv[1] + '/../starts.txt', 'a'), flush=True); "
BLOCKING_COMMAND = [sys.executable, "-c", LOG_START + "time.sleep(600)"]
FAILING_COMMAND = [sys.executable, "-c", LOG_START + "sys.exit('No space left on device')"]


@pytest.fixture(autouse=True)
def configure_training(monkeypatch):
    """Override the fixture that disables training."""
    monkeypatch.setattr(trainer, "MIN_DEBOUNCE_SECONDS", 0)


def read_process_ids(album):
    return list(map(int, path.read_text().split())) if (path := album / "starts.txt").exists() else []


def test_annotations_from_another_process_are_trained_in_a_child_process(album, monkeypatch):
    monkeypatch.setattr(trainer, "POLL_INTERVAL_SECONDS", 0.05)
    for method in ("refresh", "train"):
        monkeypatch.setattr(Collection, method, None)  # in this process, training would hold the GIL
    with run_server(Collection.open(album)) as api, Collection.open(album) as other_collection:
        generation = api.collection.generation
        other_collection.label(["dog/10.png"], "owl")
        model = api.wait_for_training()
        assert (model["generation"], model["failure"]) == (generation + 1, None)
        assert api.fetch_paths(keywords=["owl"], k=1) == ["dog/10.png"]


def test_rounds_continue_during_training_and_shutdown_terminates_it(album, monkeypatch):
    monkeypatch.setattr(trainer, "TRAINING_COMMAND", BLOCKING_COMMAND)
    with run_server(Collection.open(album)) as api:
        api.post("labels/answer", label="owl", yes=["dog/10.png"])
        wait_until(lambda: read_process_ids(album))
        for index in range(11, 16):
            api.post("labels/answer", label="owl", yes=[f"dog/{index}.png"])
            assert f"dog/{index}.png" in api.fetch_paths(keywords=["owl"], k=index - 9)
        assert api.get("status")["model"]["training"]
    [process_id] = read_process_ids(album)
    assert not psutil.pid_exists(process_id)


def test_failure_is_reported_and_retried_only_on_request(album, monkeypatch):
    monkeypatch.setattr(trainer, "TRAINING_COMMAND", FAILING_COMMAND)
    monkeypatch.setattr(trainer, "POLL_INTERVAL_SECONDS", 0.001)
    with run_server(Collection.open(album)) as api:
        api.collection.label(["dog/10.png"], "owl")
        assert api.wait_for_training()["failure"] == "No space left on device"
        assert api.fetch_paths(keywords=["owl"], k=1) == ["dog/10.png"]
        assert not api.get("status")["model"]["training"]
        assert len(read_process_ids(album)) == 1
        api.post("train", 204)
        wait_until(lambda: len(read_process_ids(album)) == 2)
