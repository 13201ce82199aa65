"""The classifier baseline for supervised hashing (Sablayrolles, Douze, Usunier and Jégou, ICASSP 2017)."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from hashlens.evaluation.splits import Split
from hashlens.hashers.arrays import Mask, Vectors, compute_mean_row
from hashlens.hashers.pca import compute_principal_axes

ALPHA_GRID = (1, 1 / 3, 1 / 10, 1 / 30, 1 / 100)  # regularization strengths, for rows of mean squared norm 1
AXIS_COUNT = 128


def predict_label_probabilities(split: Split) -> tuple[Vectors, Vectors]:
    """Return the label probabilities of the database and of the queries. Alpha is tuned on held-out labelled rows."""
    labels, mean = split.labels, compute_mean_row(split.X[split.labels.rows])
    axes, variances = compute_principal_axes(split.X[labels.rows] - mean, AXIS_COUNT)
    database, queries = ((X - mean) @ axes / (np.sqrt(variances.sum()) or 1) for X in (split.X, split.queries))
    X, Y, is_held_out = database[labels.rows].astype(float), labels.matrix, np.arange(len(labels.rows)) % 4 == 0

    def fit_predict(alpha: float, train: slice | Mask, X_test: Vectors) -> Vectors:
        columns, probabilities = np.flatnonzero(Y[train].any(axis=0)), np.zeros((len(X_test), Y.shape[1]), np.float32)
        model = LogisticRegression(alpha=alpha, max_iter=1000, tol=1e-3)
        model = model if labels.exclusive else OneVsRestClassifier(model)
        targets = Y[train].argmax(axis=1) if labels.exclusive else Y[train][:, columns]
        probabilities[:, columns] = model.fit(X[train], targets).predict_proba(X_test) if len(columns) > 1 else 1
        return probabilities

    alpha = min(ALPHA_GRID, key=lambda a: ((fit_predict(a, ~is_held_out, X[is_held_out]) - Y[is_held_out]) ** 2).mean())
    probabilities = fit_predict(alpha, slice(None), np.vstack([database, queries]))
    return probabilities[: len(database)], probabilities[len(database) :]
