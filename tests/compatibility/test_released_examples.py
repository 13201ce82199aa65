"""The Python examples of the released manual run unchanged."""

import subprocess
import sys

import pytest

from tests.albums import write_album

PAGES = ["README", "api", "encoders", "engine", "guide-engineer", "guide-researcher", "inputs", "lenshash", "web"]
# The one documented break: the HTTP API requires a token on loopback too. This is the changelog's upgrade step.
UPGRADE_STEP = '{"Content-Type": "application/json"', ', "Authorization": f"Bearer {server.token}"'


@pytest.mark.parametrize("page", PAGES)
def test_released_example_runs(extract_fixture, page):
    directory = extract_fixture("examples-0.1.0")
    write_album(directory / "photos")
    source = (directory / f"{page}.py").read_text("utf-8").replace(UPGRADE_STEP[0], "".join(UPGRADE_STEP))
    result = subprocess.run([sys.executable, "-c", source], cwd=directory, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
