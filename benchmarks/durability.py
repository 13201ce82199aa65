"""Kill commands at random moments, or fill their disk, and check that nothing is lost.

    python -m benchmarks.durability [--rounds 200] [--small-disk DIR]

DIR is an otherwise empty file system of a few megabytes. Without it, a file size limit simulates a full disk.
"""

import argparse
import contextlib
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from pathlib import Path

from benchmarks.timing import print_table
from hashlens import Collection, codes
from hashlens.cli import main as run_command_line
from hashlens.collection.ingest import update
from hashlens.encoders.builtin import BuiltinEncoder
from tests.albums import CLASSES, export_text, get_annotations, make_image_bytes, write_album, write_file

FORMAT_1_STORE = Path(__file__).parents[1] / "tests/compatibility/fixtures/store-format-1.zip"
POSITIVES = {(f"{name}/{seed}.png", name) for name in CLASSES for seed in range(10)}
JOBS = ("index", "reindex", "change encoder", "label", "import", "train", "compact", "migrate")
BATCH_SIZE = 16  # small, so that a short job has many commits
MAX_REPEATED_EMBEDDINGS = BATCH_SIZE + 64  # an uncommitted batch, and the pipeline's read-ahead


class Trial:
    """For each job: the store before it, its commands, and the state that it must end in."""

    def __init__(self, scratch: Path, per_class: int) -> None:
        self.scratch, self.store = scratch, scratch / "store"
        first, second = write_album(scratch / "first", per_class), write_album(scratch / "second", per_class)
        (second / "cat/0.png").rename(second / "moved.png")
        for seed in range(per_class // 2):
            write_file(second / f"new/{seed}.png", make_image_bytes(1, 1000 + seed))
        for seed in range(4):  # edits, whose annotations must follow
            write_file(second / f"dog/{seed}.png", make_image_bytes(1, seed, size=48))
        zipfile.ZipFile(FORMAT_1_STORE).extractall(scratch / "format 1")
        rows = "".join(f"{path},{name}\n" for path, name in sorted(POSITIVES))
        labels = write_file(scratch / "labels.csv", f"path,tags\n{rows}".encode())
        rows = "".join(f"fox/{seed}.png,new\n" for seed in range(per_class))
        other_labels = write_file(scratch / "other.csv", f"path,tags\n{rows}".encode())
        options = "--encoder", "pixels", "--resolution", "8", "--method", "itq", "--bits", "32"
        self.commands = {
            "index": [("index", first, "--store", "STORE", "--labels", labels, *options)],
            "reindex": [("index", second, "--store", "STORE")],
            "change encoder": [("index", "STORE", "--resolution", "12")],
            "label": [("label", "add", "STORE", "new", f"fox/{seed}.png") for seed in range(6)],
            "import": [("label", "import", "STORE", other_labels)],
            "train": [("train", "STORE")],
            "compact": [("compact", "STORE")],
            "migrate": [("index", scratch / "format 1/photos", "--store", "STORE", "--method", "itq", "--bits", "8")],
        }
        with Collection.create(first, scratch / "warm-up", encoder="pixels", method="itq", bits=8) as collection:
            collection.update()  # children then inherit the imports, and spend their time on the store
            collection.train()
        self.initial_annotations, self.expected_states, self.seconds, self.embedding_counts = {}, {}, {}, {}
        for job in JOBS:
            self._reset_store(job)
            if job != "index":
                with Collection.open(self.store) as collection:
                    self.initial_annotations[job] = _list_annotations(collection)
                self._reset_store(job)
            start = time.monotonic()
            completed_count, self.embedding_counts[job] = self._run_job(job)
            assert completed_count == len(self.commands[job]), job
            self.seconds[job], self.expected_states[job] = time.monotonic() - start, self._read_state()
            if job == "index":
                shutil.copytree(self.store, scratch / "indexed")

    def interrupt_job(self, job: str, rng: random.Random, *, kill: bool, small_disk: Path | None = None) -> bool:
        """Run one round, and return whether the job was interrupted."""
        self.store = (small_disk or self.scratch) / "store"
        self._reset_store(job)
        if kill:
            confirmed_count, embedding_count = self._run_job(job, kill_after=rng.uniform(0, self.seconds[job]))
        elif small_disk:
            filler = small_disk / "filler"
            filler.write_bytes(bytes(max(0, shutil.disk_usage(small_disk).free - int(2 ** rng.uniform(12, 20)))))
            confirmed_count, embedding_count = self._run_job(job)
            filler.unlink()
        else:
            confirmed_count, embedding_count = self._run_job(job, size_limit=int(2 ** rng.uniform(13, 18.5)))
        if job != "index" or (self.store / "catalog.sqlite").exists():
            with Collection.open(self.store) as collection:
                assert collection.verify() == []
                assert _list_annotations(collection) >= self.initial_annotations.get(job, set()), job
                new_count = collection.info().labels.get("new", 0)
            assert job != "label" or confirmed_count <= new_count <= confirmed_count + 1
            assert job != "import" or new_count in (0, self.expected_states[job][1]["new"])
        completed_count, later_embedding_count = self._run_job(job)
        assert completed_count == len(self.commands[job]), job
        assert self._read_state() == self.expected_states[job], job
        assert embedding_count + later_embedding_count - self.embedding_counts[job] <= MAX_REPEATED_EMBEDDINGS
        return confirmed_count < completed_count

    def _reset_store(self, job: str) -> None:
        shutil.rmtree(self.store, ignore_errors=True)
        if job != "index":
            shutil.copytree(self.scratch / ("format 1/photos/.hashlens" if job == "migrate" else "indexed"), self.store)

    def _read_state(self) -> tuple:
        with Collection.open(self.store) as collection:
            assert collection.verify() == []
            items = [
                (item.number, item.path, collection.embed(item).vector.tobytes()) for item in collection.browse(9999)
            ]
            return export_text(collection), collection.info().labels, items, collection.is_behind

    def _run_job(self, job: str, kill_after: float | None = None, size_limit: int | None = None) -> tuple[int, int]:
        """Run the job's commands in a forked child. Return the counts of completed commands and of embeddings."""
        reader, writer = os.pipe()
        if not (child_pid := os.fork()):
            status = 1
            try:
                status = self._run_commands(job, writer, size_limit)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        os.close(writer)
        if kill_after is not None:
            time.sleep(kill_after)
            os.kill(child_pid, signal.SIGKILL)
        with open(reader, "rb") as pipe:
            events = pipe.read()
        assert os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]) in (0, 2, -signal.SIGKILL), f"{job} crashed"
        return events.count(b"c"), events.count(b"e")

    def _run_commands(self, job: str, event_pipe: int, size_limit: int | None) -> int:
        def count_and_encode(encoder, images):
            os.write(event_pipe, b"e" * len(images))
            return encode_batch(encoder, images)

        os.environ["OMP_NUM_THREADS"] = "1"
        if size_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
        encode_batch, BuiltinEncoder.encode_batch = BuiltinEncoder.encode_batch, count_and_encode
        update.MAX_BATCH_SIZE = BATCH_SIZE
        codes.precompile_in_background = lambda *functions: None  # its process would outlive the round
        with open(os.devnull, "w") as null_file, contextlib.redirect_stderr(null_file):
            for command in self.commands[job]:
                sys.argv = ["hashlens", *(str(self.store if word == "STORE" else word) for word in command)]
                try:
                    run_command_line()
                except SystemExit as exit_request:
                    if exit_request.code:
                        return exit_request.code
                os.write(event_pipe, b"c")
        return 0


def _list_annotations(collection: Collection) -> set[tuple[str, str, int]]:
    return {
        (path.replace("moved", "cat/0"), label, is_negative)
        for path, columns in get_annotations(collection).items()
        for is_negative, labels in enumerate(columns)
        for label in labels
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="interrupted jobs for each kind of failure")
    parser.add_argument("--images-per-class", type=int, default=60)
    parser.add_argument("--small-disk", type=Path)
    arguments, rng, rows = parser.parse_args(), random.Random(0), []
    failures = {"kill -9": {"kill": True}, "full disk": {"kill": False, "small_disk": arguments.small_disk}}
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(Path(scratch), arguments.images_per_class)
        for failure, options in failures.items():
            counts = Counter(dict.fromkeys(JOBS, 0))
            while counts.total() < arguments.rounds:  # a job that finished in time does not count
                job = min(JOBS, key=counts.__getitem__)
                counts[job] += trial.interrupt_job(job, rng, **options)
            rows.append([failure, *counts.values()])
    print_table(["interrupted jobs, all recovered", *JOBS], rows)


if __name__ == "__main__":
    main()
