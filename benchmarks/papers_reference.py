"""Algorithm 1 of BBSHR's paper, line by line in NumPy. It is the reference for the tests and for `papers_speed`.

Rows are samples here, so every product is the paper's transposed. The two terms of M are scaled as in `BSPLH`.
"""

import numpy as np


def compute_delta_s(S_k, D, k, alpha, beta):
    """Return ΔS of Eq. 9."""
    A, B = (alpha * k - D) / (2 * k), (beta * k - D) / (2 * k)
    return np.where((A > 0) & (S_k > 0), A, np.where((B < 0) & (S_k < 0), B, 0))


def run_algorithm_1(X, labelled, labels, bags, K, alpha, beta, lam):
    """Return the projections, (tables, features, K). Each of `bags` is the rows of one table's X_t."""
    S = np.where(labels[:, None] == labels, 1.0, -1.0)  # line 1
    W = np.zeros((len(bags), X.shape[1], K))
    for t, bag in enumerate(bags):
        mean = X[bag].mean(axis=0, dtype=float)
        X_t, X_l, S_k = X[bag] - mean, X[labelled] - mean, S  # lines 3 and 4
        for k in range(1, K + 1):
            M = X_l.T @ S_k @ X_l / len(X_l) ** 2 + lam * (X_t.T @ X_t) / len(X_t)  # line 6
            W[t, :, k - 1] = w = np.linalg.eigh(M)[1][:, -1]  # lines 7 and 11
            H = np.sign(X_l @ W[t, :, :k])
            S_k = S + compute_delta_s(S_k, H @ H.T, k, alpha, beta)  # lines 8 and 9
            X_t = X_t - np.outer(X_t @ w, w)  # line 10
    return W
