"""Benchmarks beside peers, and the recorded results that ship with the kit."""
