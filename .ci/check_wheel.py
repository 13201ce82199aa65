"""Build the wheel, install it alone in an empty environment, and index, search and serve with it."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent


def run_command(*command: object, cwd: Path) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_wheel(scratch: Path) -> None:
    uv = sys.executable, "-m", "uv", "--quiet"
    run_command(*uv, "build", "--out-dir", scratch, ROOT, cwd=scratch)
    (wheel,) = scratch.glob("*.whl")
    source = ROOT / "src"
    files = {path.relative_to(source).as_posix() for path in source.glob("hashlens/**/*.*")}
    missing = {name for name in files if "__pycache__" not in name} - set(zipfile.ZipFile(wheel).namelist())
    assert not missing, f"the wheel lacks {missing}"

    run_command(*uv, "venv", "--python", sys.executable, "env", cwd=scratch)
    run_command(*uv, "pip", "install", "--python", "env", wheel, cwd=scratch)
    hashlens = scratch / "env/bin/hashlens"
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)):
        (directory := scratch / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{number}.png")
    run_command(hashlens, "index", "photos", "--encoder", "pixels", "--labels-from-folders", cwd=scratch)
    hits = json.loads(
        run_command(hashlens, "search", "photos", "--like", "a/4.png", "--keyword", "a", "--json", cwd=scratch)
    )
    assert hits[0]["path"] == "a/4.png", hits

    command = [hashlens, "serve", "photos", "--port", "0"]
    with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
            fetch = build_opener(ProxyHandler({})).open
            assets = re.findall(r'(?:src|href)="/?([^":#?]+\.(?:js|css))"', fetch(address, timeout=60).read().decode())
            assert assets, "the page names no script"
            assert all(fetch(f"{address}/{asset}", timeout=60).read() for asset in assets)
        finally:
            server.terminate()
    print(f"{wheel.name} installs, indexes, searches and serves.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        check_wheel(Path(directory))
