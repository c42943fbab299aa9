"""Predictions: pure functions from layouts and addresses to reports."""

from labkit.analysis.access import Access
from labkit.analysis.access_report import AccessReport
from labkit.analysis.banks import BankReport, bank_conflicts
from labkit.analysis.copy_plan import CopyPlan, plan_copy
from labkit.analysis.swizzle_solver import SwizzleSolution, find_swizzle

__all__ = [
    "Access",
    "AccessReport",
    "BankReport",
    "CopyPlan",
    "SwizzleSolution",
    "bank_conflicts",
    "find_swizzle",
    "plan_copy",
]
