"""Twelve whole programs, each written for pystream and for every peer."""

from benchmarks.programs import dense, irregular, stencils  # noqa: F401 (these fill WORKLOADS)
from benchmarks.programs.workload import WORKLOADS

__all__ = ["WORKLOADS"]
