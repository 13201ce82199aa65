import os
import subprocess
import sys

from hashlens.codes import CodeIndex, precompile


def test_background_process_runs_warm_up_functions_and_kernels(tmp_path, monkeypatch):
    CodeIndex(8).search([[0]], 1)
    (tmp_path / "warm_up.py").write_text(f"def run(): open({str(tmp_path / 'done')!r}, 'w').close()")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.setattr(precompile, "is_compiled", lambda kernel: False)
    precompile.precompile_in_background("warm_up:run").join()
    assert (tmp_path / "done").exists()

    script = """
from hashlens.codes import CodeIndex, Query, precompile_in_background
from hashlens.codes.kernels.search import search_segment
assert precompile_in_background() is None
index = CodeIndex(8)
index.search(Query([[0]], [[1] * 8]), 1, allowed=index.add([[0]] * 5000))
assert search_segment.stats.cache_hits and not search_segment.stats.cache_misses
"""
    subprocess.run([sys.executable, "-c", script], check=True)
