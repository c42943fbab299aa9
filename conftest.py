"""What every test shares: seeded property tests, and skips for what this machine lacks."""

from hypothesis import settings

settings.register_profile("labkit", derandomize=True, deadline=None, database=None)
settings.load_profile("labkit")
