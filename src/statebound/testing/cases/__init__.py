"""Golden cases: an input, what the outside world says, and what the real runtime must then do."""
