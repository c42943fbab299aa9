"""The time model: how long a launch takes on a card, and why. docs/estimates.md gives its rules.

To read it, start at model.py.
"""
