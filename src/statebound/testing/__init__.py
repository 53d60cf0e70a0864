"""Test a machine from pytest or any other runner, with no model and no key. docs/how-to/test.md shows how.

table/       tests generated from the machine's table, on the kernel alone
cases/       golden cases, on the runtime, in a world that says what the case tells it to
simulation/  seeded runs, on the runtime and several workers, in a world that misbehaves
sampling/    made-up values for `table` and `simulation`
results      the result of one test of any of these kinds
report       all the results of one `statebound test`, and their JSON
junit        the same as JUnit XML
assertions   the same tests for pytest
"""

from statebound.testing.assertions import assert_covered, assert_passes
from statebound.testing.cases.file import read_cases
from statebound.testing.simulation import simulate

__all__ = ["assert_covered", "assert_passes", "read_cases", "simulate"]
