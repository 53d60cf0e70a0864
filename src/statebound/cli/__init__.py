"""The command line. docs/reference/cli.md describes it for users."""

from statebound.cli.app import main

__all__ = ["main"]
