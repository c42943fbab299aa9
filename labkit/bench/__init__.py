"""Benchmarks beside peers, and the recorded results that ship with the kit."""

from labkit.bench.checks import cuda_torch, optional_peer, require_right
from labkit.bench.results import Measurement, Results
from labkit.bench.suite import Suite, all_suites, find_suite, recorded

__all__ = [
    "Measurement",
    "Results",
    "Suite",
    "all_suites",
    "cuda_torch",
    "find_suite",
    "optional_peer",
    "recorded",
    "require_right",
]
