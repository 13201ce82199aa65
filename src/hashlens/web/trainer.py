"""Background training of the hasher. Keyword search does not wait for it: label models are refitted per search."""

import logging
import subprocess
import sys
import threading
import time
from contextlib import suppress

from hashlens.collection import Collection

MIN_DEBOUNCE_SECONDS, MAX_DEBOUNCE_SECONDS = 3.0, 30.0
POLL_INTERVAL_SECONDS = 5.0
STOP_CHECK_SECONDS = 0.1
STOP_TIMEOUT_SECONDS = 5.0
# -P keeps the working directory, which may be a user's data, out of sys.path.
TRAINING_COMMAND = [sys.executable, "-P", "-X", "utf8", "-m", "hashlens.web.training_process"]

logger = logging.getLogger("hashlens")


class BackgroundTrainer:
    """A thread that retrains the hasher when it is stale, in a child process so that requests keep the GIL.

    Training starts once no request has come for as long as the last training took, within the debounce limits.
    """

    def __init__(self, collection: Collection) -> None:
        self.is_training = False
        self.failure: str | None = None  # of the last training, which is retried only on request
        self._collection = collection
        self._last_duration = 0.0
        self._warm_generation: int | None = None
        self._requested, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="trainer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def request_training(self) -> None:
        self._requested.set()

    def stop(self) -> None:
        """Terminate any training. The store keeps its previous hasher."""
        self._stopped.set()
        self._requested.set()
        self._thread.join(STOP_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        while not self._stopped.is_set():
            self._warm_up_caches()
            is_requested = self._debounce_requests()
            if (is_requested or self.failure is None) and not self._stopped.is_set():
                self._train_if_stale()
                self._warm_up_caches()
            self._requested.wait(POLL_INTERVAL_SECONDS)  # other processes also write annotations

    def _debounce_requests(self) -> bool:
        """Wait for a pause in the requests, and return whether there was any request."""
        is_requested = False
        while self._requested.is_set() and not self._stopped.is_set():
            is_requested, self.failure = True, None
            self._requested.clear()
            self._stopped.wait(max(MIN_DEBOUNCE_SECONDS, min(self._last_duration, MAX_DEBOUNCE_SECONDS)))
        return is_requested

    def _warm_up_caches(self) -> None:
        with suppress(Exception):  # the next search reports the error
            if (generation := self._collection.generation) != self._warm_generation and not self._stopped.is_set():
                self._warm_generation = generation
                self._collection.warm_up()

    def _train_if_stale(self) -> None:
        try:
            if self._collection.is_behind:
                self.is_training, start_time = True, time.monotonic()
                self._run_child_process()
                self._last_duration = time.monotonic() - start_time
        except Exception as error:  # search and annotation must continue
            self.failure = str(error) or type(error).__name__
            logger.warning("Training failed: %s", self.failure)
        finally:
            self.is_training = False

    def _run_child_process(self) -> None:
        command = [*TRAINING_COMMAND, self._collection.info().store]
        # In its own session it misses the terminal's Ctrl-C, which would be reported as a failure.
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
            while not self._stopped.is_set():
                with suppress(subprocess.TimeoutExpired):
                    error_lines = (
                        process.communicate(timeout=STOP_CHECK_SECONDS)[1].decode(errors="replace").splitlines()
                    )
                    if process.returncode:
                        raise OSError(error_lines[-1] if error_lines else f"exit status {process.returncode}")
                    return
            process.terminate()
