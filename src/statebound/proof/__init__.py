"""What can be proved of a machine without running it."""
