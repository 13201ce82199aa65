"""LensHash, one module per stage. `hasher` composes them in this order:

pca_features -> anchor_graph -> kernel, ridge, tuning -> multiclass or multilabel -> quantizer -> query_weights
"""

from hashlens.hashers.lens.hasher import LensHash

__all__ = ["LensHash"]
