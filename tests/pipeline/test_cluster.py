import os
import signal

import numpy as np
import psutil

from hashlens.encoders import get_encoder
from hashlens.encoders.backends import devices
from hashlens.pipeline import FileTask, open_dask_executor, process_files
from tests.pipeline.files import run_pipeline, write_images


def get_listening_addresses():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    connections = [connection for process in processes for connection in process.net_connections()]
    return {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}


def test_workers_get_their_own_gpus_and_a_killed_one_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    paths, encoder = write_images(tmp_path, 200), get_encoder("pixels", 8)
    with open_dask_executor("local") as (local_executor, _):
        client = local_executor._client
        worker_ids = list(client.run(os.getpid).values())
        assert (len(set(worker_ids) - {os.getpid()}), get_listening_addresses()) == (2, {"127.0.0.1"})
        assert sorted(client.run(lambda: devices._gpu_index).values()) == [0, 1]
        with open_dask_executor(client.scheduler.address) as (executor, thread_count):
            tasks, vectors = (FileTask(str(path)) for path in paths), []
            for task in process_files(tasks, encoder, lambda _: True, executor=executor, worker_count=thread_count):
                vectors.append(task.record.vector)
                if len(vectors) == 50:
                    os.kill(worker_ids[0], signal.SIGKILL)
    np.testing.assert_array_equal(vectors, [task.record.vector for task in run_pipeline(paths, encoder)])
