"""The shipped kernels, behind functions that follow NumPy."""
