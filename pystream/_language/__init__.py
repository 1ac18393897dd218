"""Brook source on the Python side: modules, notebook cells, highlighting, shipped kernels."""
