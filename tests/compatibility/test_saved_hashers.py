"""Hashers of format 1 load, and fitting with the same seed still gives the released codes."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from hashlens.codes import unpack_bits
from hashlens.hashers import METHODS, LensHash, load, make_hasher


@pytest.mark.parametrize("name", [*METHODS, "lens-tags", "bsh-tags", "lens-unlabelled"])
def test_saved_hasher_gives_released_results(extract_fixture, name):
    directory = extract_fixture("hashers-format-1")
    expected = np.load(directory / "expected.npz")
    hasher, X = load(directory / f"{name}.hasher"), expected["X"]
    query = hasher.query(X[:5])
    np.testing.assert_array_equal(hasher.transform(X), expected[f"{name}.codes"])
    np.testing.assert_array_equal(query.codes, expected[f"{name}.query_codes"])
    assert (query.weights is not None) == (f"{name}.query_weights" in expected)
    if query.weights is not None:
        np.testing.assert_allclose(query.weights, expected[f"{name}.query_weights"], rtol=1e-3, atol=1e-4)
    if f"{name}.probabilities" in expected:
        np.testing.assert_allclose(hasher.predict_proba(X), expected[f"{name}.probabilities"], atol=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_fit_with_fixed_seed_gives_released_codes(extract_fixture, name):
    """The codes are identical under the BLAS kernels that wrote the fixture. Others may negate an eigenvector.

    That complements a bit or, where a random rotation follows, gives another basis of the same subspace.
    """
    directory = extract_fixture("hashers-format-1")
    expected, released = np.load(directory / "expected.npz"), load(directory / f"{name}.hasher")
    hasher = make_hasher(name, 16, random_state=0).fit(expected["X"], expected["y"])
    differs = unpack_bits(hasher.transform(expected["X"]) ^ expected[f"{name}.codes"], 16).mean(axis=0)
    if {info.get("architecture") for info in threadpool_info() if info["user_api"] == "blas"} <= {"Haswell", "Zen"}:
        assert not differs.any()
    if name in ("lens", "itq", "biqh"):
        actual_basis, expected_basis = get_rotated_projections(hasher), get_rotated_projections(released)
        np.testing.assert_allclose(actual_basis @ actual_basis.T, expected_basis @ expected_basis.T, atol=1e-3)
        differs = differs[: 16 - actual_basis.shape[1] if name == "lens" else 0]  # the label bits
    assert np.minimum(differs, 1 - differs).max(initial=0) < 0.02


def get_rotated_projections(hasher):
    if isinstance(hasher, LensHash):
        return hasher.pca_axes_ @ hasher.quantizer_projections_ / np.linalg.norm(hasher.pca_axes_[:, 0])
    return hasher.projections_[:, : hasher.n_bits]  # the first table: later ones are boosted on its bits


def test_migration_renames_every_attribute_and_only_in_format_1(extract_fixture, tmp_path):
    migrated = load(extract_fixture("hashers-format-1") / "lens.hasher")
    X = np.random.default_rng(0).normal(size=(90, 20)) + np.repeat(9 * np.eye(3, 20), 30, axis=0)
    assert vars(migrated).keys() == vars(LensHash(16).fit(X, np.arange(90) // 30)).keys()
    migrated.kind_ = "added by a subclass"
    migrated.save(tmp_path / "format-2.hasher")
    assert load(tmp_path / "format-2.hasher").kind_ == "added by a subclass"
