"""Small machines, written briefly."""

import json

FAULT = {"from": "*", "event": "fault", "to": "escalate"}
GATE = {"kind": "gate"}
CHECK = {"kind": "evaluate", "checks": ["true"]}
APPROVAL = {"kind": "approval", "prompt": "Go on?", "timeout": 100}
READ = {"call": "tools:look", "effect": "read"}
WRITE = {"call": "tools:pay", "effect": "write"}
# One call is at most 2,100 tokens and $0.003.
MODEL = {
    "model": "openai:small",
    "price": {"input": 1, "output": 10},
    "max_input_tokens": 2000,
    "max_output_tokens": 100,
}


def agent(**keys):
    return {"kind": "agent", "model": "worker", "prompt": "Work.", "max_turns": 2} | keys


def call(tool, **keys):
    return {"kind": "tool", "tool": tool, "writes": True, "emits": "ok"} | keys


def row(text, **keys):
    return dict(zip(("from", "event", "to"), text.split(), strict=True)) | keys


def machine(states, *rows, faults=True, **keys):
    """A row is "from event to", or a mapping. The first state is the start."""
    return {
        "name": "sample",
        "budget": {"usd": 1000, "seconds": 10},
        "models": {"worker": MODEL, "judge": MODEL | {"model": "openai:other"}},
        "start": next(iter(states)),
        "states": states,
        "transitions": [row(each) if isinstance(each, str) else each for each in rows] + [FAULT] * faults,
    } | keys


def one_call(tool, name="pay", **keys):
    return machine({"act": call(name)}, "act ok done", tools={name: tool}, **keys)


def parent(*children, writes=True, **keys):
    """A child is a file's name, or a pair of that and how many of it may start."""
    entries = [
        {"machine": child, "input": "input"}
        if isinstance(child, str)
        else {"machine": child[0], "input": "item", "for_each": "input.items", "max": child[1]}
        for child in children
    ]
    states = {
        "out": {"kind": "fan_out", "children": entries, "writes": writes},
        "back": {"kind": "fan_in", "of": "out", "timeout": 1000},
    }
    return machine(states, "out ok back", "back ok done", **keys)


def save(folder, **machines):
    """Write each machine to NAME.yaml, and return the path of the first."""
    folder.mkdir(exist_ok=True)
    for name, document in machines.items():
        (folder / f"{name}.yaml").write_text(json.dumps(document | {"name": name}, indent=1))
    return folder / f"{next(iter(machines))}.yaml"


def ticket():
    """Plan, act, be judged, revise at most three times, then file a note."""
    return machine(
        {
            "intake": {"kind": "gate", "if": 'input.message != ""'},
            "plan": agent(tools=["look"], max_turns=3),
            "act": agent(tools=["look", "refund"], writes=True, max_turns=5),
            "evaluate": CHECK | {"model": "judge", "prompt": "Is it right?"},
            "revise": agent(),
            "note": call("note"),
        },
        "intake ok plan",
        row("intake reject abort", reason="out_of_scope"),
        "plan ok act",
        "act ok evaluate",
        "evaluate eval_pass note",
        row("evaluate eval_fail revise", max=3),
        row("evaluate eval_fail escalate", reason="ceiling"),
        "revise ok act",
        "note ok done",
        budget={"usd": "0.1", "seconds": 600},
        tools={
            "look": READ,
            "refund": {
                "call": "tools:refund",
                "effect": "irreversible",
                "allow_when": "args.order == input.order",
                "key": "args.order",
                "max_calls": 1,
                "max_total": {"cents": 20000},
                "approve_when": "args.cents > 5000",
            },
            "note": WRITE | {"undo": "tools:unpay"},
        },
    )
