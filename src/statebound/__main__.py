"""`python -m statebound`."""

from statebound.cli import main

main()
