"""The capability protocols, and what importing the package loads."""

import subprocess
import sys

import numpy as np
import pytest

from hashlens import hashers

LENS_ONLY = (
    hashers.SupportsProbabilities,
    hashers.SupportsKinship,
    hashers.SupportsLookAlikes,
    hashers.SupportsSuggestions,
)


@pytest.mark.parametrize("name", ["lens", "bsh", "itq"])
def test_protocols_match_capabilities(name):
    hasher = hashers.make_hasher(name, 4).fit(np.eye(8), [0, 1] * 4)
    assert [isinstance(hasher, protocol) for protocol in LENS_ONLY] == [name == "lens"] * 4
    assert isinstance(hasher, hashers.SupportsKeywords) == (name != "itq")


def test_libraries_are_imported_only_when_needed(tmp_path):
    hashers.LensHash(8).fit(np.eye(8), [0, 1] * 4).save(tmp_path / "saved")
    code = """if True:
        import sys
        from hashlens.hashers import KEYWORD_WEIGHT, Labels, SupportsProbabilities, load
        print(*sorted({"numba", "scipy", "sklearn"} & set(sys.modules)))
        load("saved").query([[1] * 8])
        print(*sorted({"numba", "scipy", "sklearn"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "\nscipy sklearn\n"
