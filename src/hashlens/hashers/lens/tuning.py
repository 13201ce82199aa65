"""Coordinate search for the hyperparameters, by the leave-one-out loss on the labelled rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hashlens.hashers.arrays import Indices, Vectors
from hashlens.hashers.lens.kernel import Hyperparameters, KernelInputs, compute_gaussian_kernel
from hashlens.hashers.lens.pca_features import project_to_sphere
from hashlens.hashers.lens.ridge import predict_leave_one_out

MAX_TUNING_ROWS = 1000
MIN_TUNING_ROWS = 10
MIN_IMPROVEMENT = 0.5  # in standard errors of the mean loss reduction
GRIDS: dict[str, list[Any]] = {
    "graph_weight": [0.005, 0.03, 0.125, 0.5, 2.0],
    "dimension_count": [24, 48, 128, 256],
    "whitening": [0.0, 0.15, 0.3],
    "gamma": [1.0, 2.0, 4.0, 7.0, 12.0, 24.0, 64.0],
    "noise": [0.01, 0.03, 0.1, 0.3, 1.0],
}


def tune_hyperparameters(
    inputs: KernelInputs, rows: Indices, targets: Vectors, row_weights: Vectors, loss: Callable[[Vectors], Vectors]
) -> Hyperparameters:
    """Step along each grid in turn while the loss falls significantly. `loss` maps held-out scores to row losses."""
    features, graph_kernel = inputs.features[rows], inputs.edge_matrix[rows] @ inputs.compute_anchor_kernel(rows)

    def compute_losses(hyperparameters: Hyperparameters) -> Vectors:
        points = project_to_sphere(features, inputs.compute_axis_scales(hyperparameters))
        kernel = compute_gaussian_kernel(points, points, hyperparameters.gamma)
        kernel += hyperparameters.graph_weight * graph_kernel
        return loss(predict_leave_one_out(kernel, hyperparameters.noise / row_weights, targets))

    best = Hyperparameters()
    best_losses = compute_losses(best)
    if len(best_losses) < MIN_TUNING_ROWS:
        return best
    for name, grid in GRIDS.items():
        start = grid.index(best._asdict()[name])
        for values in (grid[:start][::-1], grid[start + 1 :]):
            for value in values:
                losses = compute_losses(candidate := best._replace(**{name: value}))
                reductions = best_losses - losses
                if reductions.mean() <= MIN_IMPROVEMENT * reductions.std() / np.sqrt(len(reductions)):
                    break
                best, best_losses = candidate, losses
            if best._asdict()[name] != grid[start]:
                break
    return best
