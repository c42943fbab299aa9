"""Predictions: pure functions from layouts and addresses to reports."""
