import subprocess
import sys

import pytest

HEAVY_LIBRARIES = {
    "numpy",
    "numba",
    "scipy",
    "sklearn",
    "onnxruntime",
    "pyarrow",
    "matplotlib",
    "fastapi",
    "PIL",
    "torch",
}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["-m", "hashlens", "--help"], set()), (["-c", "from hashlens import Collection"], {"numpy", "PIL"})],
)
def test_heavy_libraries_are_imported_lazily(arguments, expected):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hashlens" in imported
    assert imported & HEAVY_LIBRARIES == expected
