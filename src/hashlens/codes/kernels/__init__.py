"""The Numba kernels of `CodeIndex`."""
