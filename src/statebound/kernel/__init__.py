"""The rules of a run, with no I/O, clock or randomness."""
