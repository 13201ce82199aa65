"""An encoder as a user would write it."""

import numpy as np

from hashlens.encoders import Embeddings, Encoder


class MeanColorEncoder(Encoder):
    name = "mean-color"
    signature = "mean-color-v1"
    dim = 3

    def encode_batch(self, images):
        return Embeddings(np.array([np.asarray(image).mean(axis=(0, 1)) for image in images], np.float32))
