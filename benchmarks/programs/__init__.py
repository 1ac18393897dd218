"""Whole programs, each written for pystream and for its peers."""

from benchmarks.programs import dense, irregular, particles, stencils  # noqa: F401 (for WORKLOADS)
from benchmarks.programs.workload import WORKLOADS

__all__ = ["WORKLOADS"]
