"""The numerical stages, each against a reference implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge as ReferenceRidge

from hashlens.hashers import fit_linear_decoder
from hashlens.hashers.lens.platt_scaling import fit_sigmoids
from hashlens.hashers.lens.quantizer import fit_residual_quantizer
from hashlens.hashers.lens.ridge import RidgeSolver, predict_leave_one_out
from hashlens.hashers.lens.temperature_scaling import compute_softmax, fit_logit_scale


def make_problem(feature_count):
    rng = np.random.default_rng(0)
    design, targets = rng.normal(size=(30, feature_count)) / 4, rng.random((30, 2))
    return (array.astype(np.float32) for array in (design, rng.uniform(0.1, 1, 30), targets))


def predict_with_reference(design, noise, targets, rows):
    model = ReferenceRidge(alpha=1, fit_intercept=False).fit(design[rows], targets[rows], 1 / noise[rows])
    return model.predict(design)


@pytest.mark.parametrize("feature_count", [10, 50])
def test_leave_one_out_equals_refitting(feature_count):
    design, noise, targets = make_problem(feature_count)
    refitted = [predict_with_reference(design, noise, targets, np.arange(30) != row)[row] for row in range(30)]
    coefficients, held_out = RidgeSolver(design, noise).fit(targets)
    assert_allclose(design @ coefficients, predict_with_reference(design, noise, targets, slice(None)), atol=1e-4)
    assert_allclose(held_out, refitted, atol=1e-3)
    assert_allclose(predict_leave_one_out(design @ design.T, noise, targets), refitted, atol=1e-3)


@pytest.mark.parametrize("feature_count", [10, 50])
def test_fit_on_imputed_targets_equals_fit_on_observed_cells(feature_count):
    design, noise, targets = make_problem(feature_count)
    is_missing, solver = np.random.default_rng(1).random(targets.shape) < 0.3, RidgeSolver(design, noise)
    expected = [
        predict_with_reference(design, noise, column, ~missing_rows)
        for column, missing_rows in zip(targets.T, is_missing.T, strict=True)
    ]
    assert_allclose((design @ solver.fit(solver.impute_targets(targets, is_missing))[0]).T, expected, atol=1e-3)


def test_calibration_recovers_true_parameters():
    rng = np.random.default_rng(0)
    scores = rng.random((20_000, 2), np.float32)
    is_positive = rng.random(scores.shape) < expit(scores * [5, 12] - [3, 4])
    assert_allclose(fit_sigmoids(scores, is_positive, np.ones_like(scores)), [[5, 12], [-3, -4]], rtol=0.05)
    classes = (rng.random(len(scores)) < compute_softmax(7 * scores)[:, 1]).astype(int)
    assert fit_logit_scale(scores, classes)[0] == pytest.approx(7, rel=0.05)


def test_residual_quantization_error_falls_with_more_bits():
    scores = np.random.default_rng(0).dirichlet([0.3] * 5, 2000).astype(np.float32)
    bits = fit_residual_quantizer(scores, 40).encode(scores)
    errors = [
        (scores - prefix @ fit_linear_decoder(prefix, scores).T).var(axis=0).sum() for prefix in (bits[:, :10], bits)
    ]
    assert errors[1] < errors[0] / 10 < scores.var(axis=0).sum() / 50


def test_linear_decoder_matches_ridge_regression():
    rng = np.random.default_rng(0)
    bits, values = rng.random((40, 6)) < 0.5, rng.standard_normal((40, 3), np.float32)
    assert_allclose(fit_linear_decoder(bits, values, 7), ReferenceRidge(alpha=7).fit(bits, values).coef_, atol=1e-5)
