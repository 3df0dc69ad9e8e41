"""Plumbing that knows nothing of hands."""
