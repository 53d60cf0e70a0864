"""A machine whose tools leave a file behind when they are really called, and a case for it."""

import json

from tests.support.cli import call

MACHINE = """
name: shop
budget: {usd: 0.05}
models:
  m: MODEL
tools:
  look: {call: "tools:look", effect: read}
  pay: {call: "tools:pay", effect: write, approve_when: args.cents > 500, once_per: workspace}
result: output.act
start: act
states:
  act: {kind: agent, model: m, prompt: Pay., tools: [look, pay], writes: true, max_turns: 50}
  review: {kind: evaluate, checks: [{call: "tools:is_said"}]}
transitions:
  - {from: act, event: ok, to: review}
  - {from: review, event: eval_pass, to: done}
  - {from: review, event: eval_fail, to: abort}
  - {from: "*", event: fault, to: escalate}
"""

TOOLS = '''
from pathlib import Path

from statebound import ToolError


def look(order: str) -> dict:
    """Look an order up."""
    Path(__file__).with_name("looked").touch()
    if order == "missing":
        raise ToolError("no such order")
    return {"cents": 900}


def pay(order: str, cents: int, note: str = "") -> str:
    """Pay for it."""
    Path(__file__).with_name("paid").touch()
    return "receipt"


def is_said(input, output):
    return bool(output["act"])
'''

PAID = {
    "name": "paid",
    "replies": [
        {"tool": "look", "args": {"order": "A"}},
        {"tool": "pay", "args": {"order": "A", "cents": 900}},
        {"finish": "Paid."},
    ],
    "tools": {"look": [{"result": {"cents": 900}}]},
    "answers": ["approve"],
    "expect": {"outcome": "done", "writes": [{"tool": "pay", "args": {"order": "A", "cents": 900}}]},
}


def write_shop(folder, model):
    (folder / "shop.yaml").write_text(MACHINE.replace("MODEL", json.dumps(model)))
    (folder / "tools.py").write_text(TOOLS)
    return folder


def changed(**keys):
    return PAID | keys


def write_cases(folder, *cases):
    (folder / "cases.yaml").write_text(json.dumps(cases, indent=1))
    return folder / "cases.yaml"


def judged(folder, *cases, flags=()):
    return call("test", folder / "shop.yaml", "--cases", write_cases(folder, *cases), "--json", *flags)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
