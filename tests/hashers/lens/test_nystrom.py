import numpy as np

from hashlens.hashers.lens import multiclass
from hashlens.hashers.lens.anchor_graph import compute_diffusion_kernel, fit_anchor_graph
from hashlens.hashers.lens.kernel import Hyperparameters, KernelInputs, NystromBasis


def test_held_out_scores_are_bounded_with_more_labels_than_landmarks():
    """With a narrow kernel and little noise, the landmarks explain little of the other rows' variance."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=600)
    features = ((rng.normal(size=(600, 30)) + 1.5 * np.eye(3, 30)[classes]) / 6).astype(np.float32)
    graph, edges = fit_anchor_graph(features, rng)
    inputs, rows = KernelInputs(features, edges, compute_diffusion_kernel(edges, len(graph.anchors))), np.arange(600)
    basis = NystromBasis(inputs, rows[:300], Hyperparameters(graph_weight=0.1, gamma=7.0, noise=0.01))
    assert not basis.compute_residual_variance(rows[:300], basis.compute_design_matrix(rows[:300])).any()
    _, held_out = multiclass.fit_regressor(basis, np.eye(3, dtype=np.int8)[classes[:300]], rows, classes)
    assert np.abs(held_out).max() < 2
    assert (held_out.argmax(axis=1) == classes).mean() > 0.6
