"""Small machines for the generated tests, and a short way to say what those found."""

import statebound
from statebound.testing.table.coverage import cover

MODEL = {"model": "openai:none", "price": {"input": 1, "output": 4}, "max_output_tokens": 100}


def row(source, event, target, **keys):
    return {"from": source, "event": event, "to": target, **keys}


def document(states, rows, **keys):
    """The first state is the start, and any fault that no row takes escalates."""
    if any("model" in state for state in states.values()):
        keys = {"models": {"m": MODEL}, "budget": {"usd": 10}} | keys
    rows = [*rows, row("*", "fault", "escalate")]
    return {"name": "tested", "start": next(iter(states)), "states": states, "transitions": rows, **keys}


def machine(states, rows, **keys):
    return statebound.load(document(states, rows, **keys))


def agent(**keys):
    return {"kind": "agent", "model": "m", "prompt": "Go.", **keys}


def not_passed(results):
    return {result.name: result.message for result in results if result.status != "passed"}


def missed(machine):
    """The rows and states that did not pass."""
    coverage = cover(machine)
    return not_passed([*coverage.rows, *coverage.states])
