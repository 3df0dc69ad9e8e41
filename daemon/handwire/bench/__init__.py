"""`bench`: times this machine. The scripts in `benchmarks/` build on it."""
