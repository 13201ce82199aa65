"""BSH's boosting: each round learns one bit and the set of labels that share it."""

from dataclasses import dataclass

import numpy as np

from hashlens.hashers.arrays import Vectors
from hashlens.hashers.bsh_triplets import Triplets
from hashlens.hashers.pca import compute_leading_eigenvectors

MIN_SPLIT_FRACTION = 0.02  # a threshold leaves at least this fraction of the rows on each side
MIN_STEP = 0.03  # a bit with no gain must still change the weights, or every later round would repeat it
EIGENVECTOR_COUNT = 4  # candidates per bit: the top eigenvector stays on top after its signs stop reducing the loss
SHORTLIST_SIZE = 3  # labels evaluated exactly when a set grows: those with the best relaxed objective


@dataclass(frozen=True)
class SharedBit:
    """The hash function h(x) = [x·w > threshold], its labels, its boosting step and its reduction of their loss."""

    w: Vectors
    threshold: float
    labels: list[int]
    step: float
    gain: float


class Booster:
    """The triplets of every label, reweighted as bits are added."""

    def __init__(self, X: Vectors, triplets: list[Triplets], max_step: float) -> None:
        self.X, self.triplets, self.max_step = X, triplets, max_step
        self.objectives = np.stack([label_triplets.compute_objective(X) for label_triplets in triplets])
        self.losses = np.array([label_triplets.compute_loss() for label_triplets in triplets])
        self.single_label_bits: dict[int, SharedBit] = {}  # a cache, valid until the label's weights change

    def fit_bit(self, labels: list[int]) -> SharedBit:
        """Return the bit with the highest exact gain among the top eigenvectors of the relaxed objective."""
        candidates = compute_leading_eigenvectors(self.objectives[labels].sum(axis=0), EIGENVECTOR_COUNT)[0].T
        splits = ((*self._find_best_threshold(self.X @ w, labels), w) for w in candidates)
        _, threshold, w = min(splits, key=lambda split: split[0])
        h = self.X @ w > threshold
        edge, loss = sum(self.triplets[label].compute_edge(h) for label in labels), self.losses[labels].sum()
        # After a step a, the loss is loss·cosh(a) - edge·sinh(a), which is minimal at tanh(a) = edge / loss.
        step = float(np.arctanh(np.clip(edge / (loss or 1), np.tanh(MIN_STEP), np.tanh(self.max_step))))
        return SharedBit(w, threshold, labels, step, float(edge * np.sinh(step) - loss * (np.cosh(step) - 1)))

    def fit_greedy_bit(self, min_gain: float) -> SharedBit:
        """Return a bit whose set starts at the best single label and grows while the gain rises by `min_gain`."""
        candidates = np.flatnonzero(self.losses).tolist()
        self.single_label_bits |= {k: self.fit_bit([k]) for k in candidates if k not in self.single_label_bits}
        best = max(self.single_label_bits.values(), key=lambda bit: bit.gain)
        while remaining := [label for label in candidates if label not in best.labels]:
            relaxed_gains = (self.objectives @ best.w @ best.w)[remaining]
            shortlist = [remaining[index] for index in np.argsort(-relaxed_gains)[:SHORTLIST_SIZE]]
            extended = max((self.fit_bit([*best.labels, label]) for label in shortlist), key=lambda bit: bit.gain)
            if extended.gain - best.gain <= min_gain * abs(best.gain):
                break
            best = extended
        return best

    def add_bit(self, bit: SharedBit) -> None:
        """Reweight the triplets of the bit's labels."""
        h = self.X @ bit.w > bit.threshold
        for label in bit.labels:
            self.triplets[label].update_weights(h, bit.step)
            self.objectives[label] = self.triplets[label].compute_objective(self.X)
            self.losses[label] = self.triplets[label].compute_loss()
            self.single_label_bits.pop(label, None)

    def _find_best_threshold(self, projected: Vectors, labels: list[int]) -> tuple[float, float]:
        """Return the minimum over thresholds of the sum of z·π over separated pairs, and that threshold."""
        order = projected.argsort()
        increments = np.sum([self.triplets[label].compute_cut_increments(projected) for label in labels], axis=0)
        cut_weights, margin = increments[order].cumsum(), int(len(order) * MIN_SPLIT_FRACTION)
        index = margin + cut_weights[margin : len(order) - margin - 1].argmin() if len(order) > 1 else 0
        return float(cut_weights[index]), float(projected[order[index : index + 2]].mean())
