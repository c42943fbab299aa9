"""Shared-memory bank conflicts: of one request, and of all the requests of an access."""
