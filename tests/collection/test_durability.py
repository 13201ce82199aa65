import subprocess
import sys


def test_kill_and_full_disk_lose_nothing():
    """Runs in a subprocess, since the rounds fork, which is unsafe once other tests have started threads."""
    command = [sys.executable, "-m", "benchmarks.durability", "--rounds", "8", "--images-per-class", "12"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
