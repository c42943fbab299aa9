"""Predictions: pure functions from layouts and addresses to reports."""

from labkit.analysis.access import Access
from labkit.analysis.access_report import AccessReport
from labkit.analysis.banks import BankReport, bank_conflicts
from labkit.analysis.swizzle_solver import SwizzleSolution, find_swizzle

__all__ = [
    "Access",
    "AccessReport",
    "BankReport",
    "SwizzleSolution",
    "bank_conflicts",
    "find_swizzle",
]
