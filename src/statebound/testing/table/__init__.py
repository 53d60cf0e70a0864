"""Tests that a machine's own table gives: every row, every fault in every state, each ceiling and one past it."""
