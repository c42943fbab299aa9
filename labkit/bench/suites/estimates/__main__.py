"""Estimate every case again, and keep the results for docs/build.py."""

from labkit.bench.suites.estimates.cases import CASES
from labkit.bench.suites.estimates.estimated import save_estimates

if __name__ == "__main__":
    save_estimates(CASES)
