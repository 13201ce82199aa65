"""Ridge regression with closed-form leave-one-out predictions."""

import numpy as np
from scipy.linalg import blas, lapack

from hashlens.hashers.arrays import Mask, Vectors

IMPUTATION_ITERATIONS = 15


class RidgeSolver:
    """One factorization of a design matrix, for any number of targets. `noise` is each row's noise variance."""

    def __init__(self, design: Vectors, noise: Vectors) -> None:
        self.design, self.noise = design, noise[:, None]
        self.is_dual = len(design) <= design.shape[1]  # factorize the smaller of the two Gram matrices
        if self.is_dual:
            gram = design @ design.T
            gram.flat[:: len(gram) + 1] += noise
            self.factor = compute_inverse_cholesky(gram)
            self.one_minus_leverage = self.noise * np.einsum("ij,ij->j", self.factor, self.factor)[:, None]
        else:
            scaled = np.divide(design, np.sqrt(self.noise))
            self.factor = compute_inverse_cholesky(scaled.T @ scaled + np.eye(design.shape[1], dtype=np.float32))
            scaled = blas.strmm(1, self.factor, scaled.T, lower=True, overwrite_b=True)
            self.one_minus_leverage = np.maximum(1 - np.einsum("ij,ij->j", scaled, scaled), 1e-4)[:, None]

    def fit(self, targets: Vectors) -> tuple[Vectors, Vectors]:
        """Return the coefficients, and each row's leave-one-out prediction."""
        coefficients, residuals = self._solve_system(targets)
        return coefficients, targets - residuals / self.one_minus_leverage

    def impute_targets(self, targets: Vectors, is_missing: Mask) -> Vectors:
        """Return `targets` with missing cells imputed, so that a fit on all cells equals a fit on the observed cells.

        The imputed cells then have zero residual. Preconditioned conjugate gradients solve all columns at once.
        """
        imputed, direction, previous_rho = targets.copy(), np.zeros_like(targets), np.float32(1)
        residual = -self._solve_system(targets)[1] / self.noise * is_missing
        for _ in range(IMPUTATION_ITERATIONS):
            preconditioned = residual * self.noise / self.one_minus_leverage
            rho = np.einsum("ij,ij->j", residual, preconditioned)
            direction = preconditioned + rho / (previous_rho + 1e-12) * direction
            curvature = self._solve_system(direction)[1] / self.noise * is_missing
            step, previous_rho = rho / (np.einsum("ij,ij->j", direction, curvature) + 1e-12), rho
            imputed += step * direction
            residual -= step * curvature
        return imputed

    def _solve_system(self, targets: Vectors) -> tuple[Vectors, Vectors]:
        """Return the coefficients and the residuals."""
        if self.is_dual:
            duals = self.factor.T @ (self.factor @ targets)
            return self.design.T @ duals, self.noise * duals
        coefficients = self.factor.T @ (self.factor @ (self.design.T @ (targets / self.noise)))
        return coefficients, targets - self.design @ coefficients


def predict_leave_one_out(kernel: Vectors, noise: Vectors, targets: Vectors) -> Vectors:
    """Return leave-one-out predictions directly from a kernel matrix, which is overwritten."""
    kernel.flat[:: len(kernel) + 1] += noise
    factor = compute_inverse_cholesky(kernel)
    return np.asarray(targets - factor.T @ (factor @ targets) / np.einsum("ij,ij->j", factor, factor)[:, None])


def compute_inverse_cholesky(matrix: Vectors) -> Vectors:
    """Return the lower triangular R with R'R = matrix⁻¹. The positive definite `matrix` is overwritten."""
    return np.asarray(lapack.strtri(_compute_cholesky(matrix), lower=True, overwrite_c=True)[0])


def invert_positive_definite(matrix: Vectors) -> Vectors:
    """Return the inverse of `matrix`, which is overwritten."""
    lower = lapack.spotri(_compute_cholesky(matrix), lower=True, overwrite_c=True)[0]
    return np.asarray(lower + np.tril(lower, -1).T)


def _compute_cholesky(matrix: Vectors) -> Vectors:
    factor, status = lapack.spotrf(matrix.T, lower=True, overwrite_a=True)
    if status:
        raise np.linalg.LinAlgError(f"The matrix is not positive definite: spotrf returned {status}.")
    return np.asarray(factor)
