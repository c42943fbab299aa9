"""One module a benchmark, each with a `SUITE`."""
