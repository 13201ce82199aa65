"""The Numba kernels of `InvertedFile`."""
