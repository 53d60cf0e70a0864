import asyncio
import json
import textwrap

import pytest

from statebound.loading import load
from statebound.tools.protocol import ToolContext
from statebound.tools.toolbox import open_toolbox


@pytest.fixture
def context():
    return ToolContext(idempotency_key="key-1", run_id="run-1", job="T-1", input={"items": [1]})


@pytest.fixture
def write_machine(tmp_path):
    """Load a machine of one state `only`, from a folder that also holds `files`. Each tool has a line of its own."""

    def write(tools, *, state=None, files=None, folder="machine", functions=None):
        place = tmp_path / folder
        place.mkdir(exist_ok=True)
        for name, text in (files or {}).items():
            (place / name).parent.mkdir(exist_ok=True)
            (place / name).write_text(textwrap.dedent(text).lstrip(), encoding="utf-8")
        state = state or {"kind": "gate"}
        events = {"tool": ["tool_ok"], "evaluate": ["eval_pass", "eval_fail"]}.get(state["kind"], ["ok"])
        rows = [{"from": "only", "event": event, "to": "done"} for event in events]
        rows.append({"from": "*", "event": "fault", "to": "escalate"})
        lines = [
            "name: example",
            "tools:" if tools else "tools: {}",
            *(f"  {name}: {json.dumps({'effect': 'read'} | tool)}" for name, tool in tools.items()),
            "start: only",
            f"states: {json.dumps({'only': state})}",
            f"transitions: {json.dumps(rows)}",
        ]
        (place / "machine.yaml").write_text("\n".join(lines), encoding="utf-8")
        return load(place / "machine.yaml", tools=functions or {})

    return write


@pytest.fixture
async def toolbox(write_machine):
    opened = []

    async def open_(tools, *, beside_only=False, **rest):
        opened.append(await open_toolbox(write_machine(tools, **rest), beside_only=beside_only))
        return opened[-1]

    yield open_
    for box in opened:
        await box.close()


@pytest.fixture
def bind(toolbox):
    async def bind_(function, **keys):
        return (await toolbox({"it": keys}, functions={"it": function})).tools["it"]

    return bind_


@pytest.fixture
def until():
    async def until_(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)

    return until_
