"""Whole programs, each written for pystream and for its peers."""

from benchmarks.programs import dense, gradients, irregular, particles, stencils  # noqa: F401
from benchmarks.programs.workload import WORKLOADS

__all__ = ["WORKLOADS"]
