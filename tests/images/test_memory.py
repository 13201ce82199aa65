import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from hashlens.images.memory import MemoryBudget

DECODE_ON_EIGHT_THREADS = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from hashlens.images import decoding, memory, open_picture

def read_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

decoding.DECODING_BUDGET = memory.MemoryBudget(150_000_000)
before = read_peak_bytes()
with ThreadPoolExecutor(8) as pool:
    list(pool.map(open_picture, [sys.argv[1]] * 8, [100] * 8))
print(read_peak_bytes() - before)
"""


def test_reservations_never_exceed_the_total_and_are_released_on_error():
    budget, held, totals, lock = MemoryBudget(10), [], [], threading.Lock()

    def reserve_and_fail(size):
        with budget.reserve_bytes(size):
            with lock:
                held.append(size)
                totals.append(sum(held))
            time.sleep(0.001)
            with lock:
                held.remove(size)
            raise KeyError

    with ThreadPoolExecutor(8) as pool:
        errors = [task.exception(30) for task in [pool.submit(reserve_and_fail, 1 + 7 * n % 10) for n in range(100)]]
    assert all(isinstance(error, KeyError) for error in errors)
    assert max(totals) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_more_threads_do_not_raise_the_peak(tmp_path):
    Image.new("RGB", (6000, 4000), "red").save(tmp_path / "96MB.png", compress_level=1)
    run = subprocess.run(
        [sys.executable, "-c", DECODE_ON_EIGHT_THREADS, tmp_path / "96MB.png"], capture_output=True, check=True
    )
    assert 90e6 < int(run.stdout) < 200e6
