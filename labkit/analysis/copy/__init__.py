"""The widest vector that a copy between two layouts can use. Start at plan.py."""
