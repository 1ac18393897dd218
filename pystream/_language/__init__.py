"""Brook source on the Python side: notebook cells, highlighting, and the shipped kernels."""
