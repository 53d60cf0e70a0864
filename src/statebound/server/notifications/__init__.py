"""Telling people and programs that a run needs them, or that runs are ending badly."""
