"""Drives runs: load, step, commit, perform."""
