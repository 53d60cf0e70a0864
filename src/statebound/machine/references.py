"""The names that one part of a machine file gives to another: each must exist."""

from collections.abc import Iterator

from statebound.machine.events import ANY_STATE, TERMINALS
from statebound.machine.expressions import ITEM_SCOPE, TOOL_SCOPE, Expression, Template
from statebound.machine.findings import Findings, Place
from statebound.machine.wording import quoted
from statebound.values import Json

_EVENT_MEMBERS = ("name", "reason", "data")


def check_references(document: Json, findings: Findings) -> None:
    """`document` is as `keys.MACHINE` reads it, so a part that was too broken to keep is None."""
    states = document["states"]
    if document["start"] in TERMINALS:
        findings.add("schema", ("start",), "a run cannot start at its end. Name one of `states`.")
    elif document["start"] is not None and document["start"] not in states:
        findings.unknown(("start",), "state", document["start"], states)
    for name, state in states.items():
        if state:
            _check_state(state, ("states", name), document, findings)
    ends = dict.fromkeys([*states, *TERMINALS])
    for index, row in enumerate(document["transitions"]):
        for key in ("from", "to") if row else ():
            if row[key] is not None and row[key] not in ends and (key, row[key]) != ("from", ANY_STATE):
                findings.unknown(("transitions", index, key), "state", row[key], ends)
    for at, text in _expressions(document):
        for name in sorted(text.members("output")):
            if name not in states:
                findings.unknown(at, "state", name, states)
        for name in sorted(text.members("event").difference(_EVENT_MEMBERS)):
            findings.unknown(at, "member of `event` named", name, _EVENT_MEMBERS)


def _check_state(state: Json, at: Place, document: Json, findings: Findings) -> None:
    for key, section in (("model", "models"), ("tool", "tools")):
        if state.get(key) is not None and state[key] not in document[section]:
            findings.unknown((*at, key), key, state[key], document[section])
    for index, tool in enumerate(state.get("tools", ())):
        if tool is not None and tool not in document["tools"]:
            findings.unknown((*at, "tools", index), "tool", tool, document["tools"])
    if state.get("of") is not None and state["of"] not in document["states"]:
        findings.unknown((*at, "of"), "state", state["of"], document["states"])
    elif (source := document["states"].get(state.get("of"))) and source["kind"] != "fan_out":
        findings.add("schema", (*at, "of"), f"{quoted(state['of'])} starts no children. Name a `fan_out` state.")


def _expressions(document: Json) -> Iterator[tuple[Place, Expression | Template]]:
    yield ("result",), Expression(document["result"])
    for name, tool in document["tools"].items():
        yield from _under(tool, ("tools", name), ("allow_when", "approve_when", "key"), TOOL_SCOPE)
    for index, row in enumerate(document["transitions"]):
        yield from _under(row, ("transitions", index), ("guard",))
    for name, state in document["states"].items():
        if state:
            yield from _of_state(state, ("states", name))


def _of_state(state: Json, at: Place) -> Iterator[tuple[Place, Expression | Template]]:
    yield from _under(state, at, ("value", "if"))
    yield from _under(state.get("args"), (*at, "args"), tuple(state.get("args", ())))
    yield from (((*at, key), Template(state[key])) for key in ("prompt", "system") if state.get(key))
    for index, check in enumerate(state.get("checks", ())):
        if isinstance(check, str):
            yield (*at, "checks", index), Expression(check)
    for index, child in enumerate(state.get("children", ())):
        yield from _under(child, (*at, "children", index), ("input", "for_each"))


def _under(
    part: Json, at: Place, keys: tuple[str, ...], variables: tuple[str, ...] = ITEM_SCOPE
) -> Iterator[tuple[Place, Expression]]:
    return (((*at, key), Expression(part[key], variables)) for key in keys if part and part.get(key))
