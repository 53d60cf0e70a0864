"""Benchmarks of a fleet on PostgreSQL. Run them with `python -m benchmarks.fleet`."""
