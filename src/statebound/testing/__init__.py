"""Test a machine with no model, no key and no real tool."""
