"""Test a machine from pytest or any other runner, with no model and no key. docs/how-to/test.md shows how."""

from statebound.testing.assertions import assert_covered, assert_passes
from statebound.testing.cases.file import read_cases
from statebound.testing.simulation import simulate

__all__ = ["assert_covered", "assert_passes", "read_cases", "simulate"]
