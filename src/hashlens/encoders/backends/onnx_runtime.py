"""Running graphs on ONNX Runtime. A graph is built once per user and loaded once per process."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.encoders.cache import get_cache_directory, is_writable, load_cached
from hashlens.encoders.protocols import FloatArray
from hashlens.images import trim_heap

type Session = Callable[[NDArray[Any]], FloatArray]

_sessions: dict[str, Session] = {}
_sessions_lock = threading.Lock()


def get_session(name: str, build_graph: Callable[[], bytes]) -> Session:
    """Return a function that runs the graph `name`. `build_graph` is called only if the graph is not cached."""
    with _sessions_lock:
        if name not in _sessions:
            _sessions[name] = load_cached(f"graphs/{name}.onnx", build_graph, create_session)
            trim_heap()
        return _sessions[name]


def cache_graph(name: str, build_graph: Callable[[], bytes]) -> None:
    """Build the graph `name` for later processes, unless it is cached or the cache is not writable."""
    if is_writable(get_cache_directory()):
        load_cached(f"graphs/{name}.onnx", build_graph, lambda graph: isinstance(graph, bytes) or graph.stat())


def create_session(graph: Path | bytes) -> Session:
    """Return a function that runs `graph` on the calling thread."""
    # ONNX Runtime's official builds send telemetry unless it is disabled before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # one image per core has the higher throughput, and is fork-safe
    options.log_severity_level = 4  # errors are raised, so they need not be logged
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is already fused
    # In the default order, all of a text model's weights would be dequantized before the first is used.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda values: np.asarray(session.run(None, {"input": values})[0])
