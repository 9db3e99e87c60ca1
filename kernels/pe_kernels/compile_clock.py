"""Time spent compiling or loading kernels, readable without importing Numba."""

seconds = 0.0
