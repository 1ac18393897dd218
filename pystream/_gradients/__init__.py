"""Reverse-mode differentiation of Python functions that call kernels."""
