"""Finds what a large launch does, for the time model, by running very little of it.

Three things are left out. blocks.py chooses a few blocks, slices.py drops the instructions that
decide no address and no branch, and loops.py jumps over most turns of a long loop. tracer.py runs
what remains, and survey.py turns that into the `Work` that analysis/timing/ prices.
"""
