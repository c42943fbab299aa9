"""Benchmarks of what a learner waits for: pictures, and the labs that redraw them."""
