"""The sizes past which Statebound refuses. docs/reference/limits.md lists them for users."""

from decimal import Decimal

MIB = 1024 * 1024

NESTING = 64
"""Levels of lists and objects in any value."""

VALUE_BYTES = 4 * MIB
"""An input, a signal, a state's output or a tool's result, as JSON."""

USD = Decimal(1_000_000)
"""Any amount of money in a machine or a budget."""

JOB_CHARACTERS = 256

KEPT_SIGNALS = 100
"""Signals that one run keeps for waits that it has not reached."""

CALLS_PER_REPLY = 256
"""Tool calls in one reply of a model."""
