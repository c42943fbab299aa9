"""Which accesses happen before which, and the races among the rest. Start at clocks.py."""
