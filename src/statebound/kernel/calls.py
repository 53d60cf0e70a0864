"""One call of a tool, tested in order: its arguments, `allow_when`, repeat or conflict, the limits, approval."""

import hashlib
from decimal import Decimal, InvalidOperation

from msgspec.structs import replace

from statebound.kernel import budget, waits
from statebound.kernel import entries as e
from statebound.kernel.step import Fault, Step, out_of_time
from statebound.machine.spec import Tool
from statebound.values import ZERO, Json, canonical, decimal_text

_LONGEST_BACKOFF_MS = 2000


class Unfit(Exception):
    """The arguments do not fit the tool."""


def is_tallied(tool: Tool) -> bool:
    """Whether the job keeps count of this tool."""
    return tool.writes or tool.max_calls is not None or bool(tool.max_total)


def advance(step: Step, tool: Tool, args: dict[str, Json], per_visit: int) -> None:
    """Take the call as far as it can go now. It comes here again after each wait, and is tested afresh."""
    visit = step.run.visit
    approved = False
    if wait := visit.closed:
        waits.require_consent(step)
        if wait.kind == "signal":
            step.emit(e.Relayed())
            _returned(step)
            return
        assert wait.args is not None
        args, approved = wait.args, True
    limit_ms, limit = min(step.time_left(), (tool.timeout_ms, "tool_timeout"))
    if step.held("mid-turn" if visit.conversation else "step"):
        return
    if visit.lost:
        _send_again(step, tool, replace(visit.lost, again="crash", amounts={}, limit_ms=limit_ms, limit=limit))
        return
    if not approved:
        args = _allowed(step, tool, args)
    call = e.ToolCalled(tool=tool.name, args=args, usd=tool.usd, approved=approved, limit_ms=limit_ms, limit=limit)
    if is_tallied(tool) and not _admit(step, tool, call):
        return
    if visit.tool_calls >= per_visit:
        why = f"{step.run.state} has made all {per_visit} of its tool calls."
        raise Fault("budget_low", "guardrail:tool_calls", why)
    budget.reserve_call(step, tool)
    if not approved and tool.approve_when and tool.approve_when.holds(step.scope(args=args)):
        waits.begin(step, "approval", tool.approval_timeout_ms, tool=tool.name, args=args)
        return
    step.emit(call)
    if tool.wait_ms is not None:
        waits.begin(step, "signal", tool.wait_ms, tool=tool.name, args=args)


def _send_again(step: Step, tool: Tool, call: e.ToolCalled) -> None:
    if call.key:
        # While the run was paused or halted, the write may have been repaired or undone, which uses its key up.
        prior = step.heard(step.outside.tally(tool, call.intent, call.args)).prior
        if prior is None or prior.key != call.key:
            raise _in_doubt(call, "Its worker stopped before it returned, and it can no longer be sent again.")
    budget.reserve_call(step, tool)
    step.emit(call)


def _allowed(step: Step, tool: Tool, args: dict[str, Json]) -> dict[str, Json]:
    if vetted := step.heard(step.outside.vet(tool, args)):
        if vetted.args is None:
            raise Unfit(vetted.problem)
        args = vetted.args
    if tool.allow_when and not tool.allow_when.holds(step.scope(args=args)):
        raise Fault("policy", "not_allowed", f"{tool.name} is allowed only when {tool.allow_when.source}")
    return args


def _admit(step: Step, tool: Tool, call: e.ToolCalled) -> bool:
    """Test the call against the job's record and fill in its key and amounts. False if it is not to be sent now."""
    run = step.run
    if tool.writes:
        intent = tool.key.evaluate(step.scope(args=call.args)) if tool.key else [run.id, run.seq]
        call.intent = hashlib.sha256(canonical(intent)).hexdigest()[:32]
    tallied = step.heard(step.outside.tally(tool, call.intent, call.args))
    prior = tallied.prior
    if tallied.doubt:
        why = f"The write {tallied.doubt.key} of {tool.name} is in doubt, and blocks the tool until it is repaired."
        raise Fault("tool_err", "in_doubt", why)
    if prior and prior.status == "started":
        # Whether this is a repeat depends on how another run's call turns out.
        pause_ms = min(max(run.visit.worked_ms // 4, 20), _LONGEST_BACKOFF_MS, step.time_left()[0])
        step.emit(e.Backoff(why=f"{prior.run} is making the same write", limit_ms=pause_ms))
        return False
    if prior and not tallied.same:
        why = f"{tool.name} was already called for this intent, and not in the same way (write {prior.key})."
        raise Fault("policy", "key_conflict", why)
    if prior and prior.status == "landed":
        step.emit(e.Repeated(tool=tool.name, key=prior.key))
        _returned(step)
        return False
    # An approved call took its place in `max_calls` when the approval was asked for.
    if tool.max_calls is not None and not call.approved and tallied.calls >= tool.max_calls:
        raise Fault("policy", "max_calls", f"{tool.name} has had all {tool.max_calls} of its calls in this job.")
    call.order = tallied.order
    if prior:
        call.key, call.again = prior.key, "doubt"
    else:
        call.key, call.amounts = tallied.key, _amounts(tool, call.args, tallied.totals)
    return True


def _amounts(tool: Tool, args: dict[str, Json], totals: dict[str, Decimal]) -> dict[str, Decimal]:
    amounts = {}
    for name, most in tool.max_total.items():
        left = most - totals.get(name, ZERO)
        try:
            amounts[name] = Decimal(str(args.get(name)))
            within = 0 <= amounts[name] <= left
        except InvalidOperation:
            within = False
        if not within:
            why = f"{name} of {tool.name} must be a number from 0 to {decimal_text(left)}, which is what is left."
            raise Fault("policy", "max_total", why)
    return amounts


def _returned(step: Step) -> None:
    if step.run.visit.conversation is None:
        step.succeed()


def book(step: Step, call: e.ToolCalled, outcome: e.Entry) -> None:
    if call.key:
        status: e.WriteStatus = "failed" if call.did_not_happen(outcome) else "in_doubt"
        step.emit(e.Settled(key=call.key, status="landed" if isinstance(outcome, e.Returned) else status))


def react(step: Step, call: e.ToolCalled, outcome: e.Entry) -> None:
    if isinstance(outcome, e.Returned):
        _returned(step)
    elif isinstance(outcome, e.Lost):
        if call.key and not step.run.machine.tools[call.tool].idempotent:
            raise _in_doubt(call, "Its worker stopped before it returned.")
    elif isinstance(outcome, e.Raised):
        if not call.did_not_happen(outcome):
            raise _in_doubt(call, outcome.why) if call.key else Fault("tool_err", "unhandled_error", outcome.why)
        if outcome.reason or step.run.visit.conversation is None:
            raise Fault("tool_err", outcome.reason or "refused", outcome.why)
    elif call.limit != "tool_timeout":
        raise out_of_time(call.limit, step.run.state)
    else:
        why = f"{call.tool} did not return within {call.limit_ms / 1000:g} s."
        raise _in_doubt(call, why) if call.key else Fault("tool_err", "tool_timeout", why)


def _in_doubt(call: e.ToolCalled, why: str) -> Fault:
    return Fault("tool_err", "in_doubt", f"It is not known whether {call.tool} happened (write {call.key}). {why}")
