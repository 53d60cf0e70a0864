"""LLM agents inside a finite state machine, with a proved and enforced worst case."""
