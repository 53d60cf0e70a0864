"""The loop of an agent or a judge: take a turn, deal with each of its calls, and again."""

import json

from statebound.errors import InputError
from statebound.kernel import budget, calls, endings
from statebound.kernel import entries as e
from statebound.kernel.conversation import Conversation
from statebound.kernel.messages import Call
from statebound.kernel.step import Fault, Step, out_of_time
from statebound.machine.events import EVAL_FAIL
from statebound.machine.spec import Agent, Loop, State
from statebound.values import Json, clean


def converse(step: Step, state: State) -> None:
    loop, conversation = endings.loop_of(state), step.run.visit.conversation
    if conversation is None:
        scope = step.scope()
        system = loop.system.render(scope) if loop.system else ""
        fresh = not isinstance(state, Agent) or state.fresh
        step.emit(e.Prompted(text=loop.prompt.render(scope), system=system, fresh=fresh))
    elif call := conversation.next_call:
        _take_call(step, state, loop, call)
    else:
        _take_turn(step, loop, conversation)


def _take_turn(step: Step, loop: Loop, conversation: Conversation) -> None:
    run = step.run
    if run.visit.turns >= loop.max_turns:
        why = f"{run.state} used all {loop.max_turns} of its turns without calling {endings.name(step.state)}."
        raise Fault("budget_low", "guardrail:max_turns", why)
    limit_ms, limit = step.time_left()
    if step.held("turn"):
        return
    step.heard(step.outside.measure(loop, conversation.offers_size))
    reserved = budget.reserve_turn(step, run.machine.models[loop.model], conversation)
    step.emit(e.ModelCalled(model=loop.model, reserved=reserved, limit_ms=limit_ms, limit=limit))


def book(step: Step, call: e.ModelCalled, outcome: e.Entry) -> None:
    """Charge for a call, unless it is known not to have been billed."""
    if not isinstance(outcome, e.ModelFailed) or outcome.kind == "lost":
        usage = outcome.reply.usage if isinstance(outcome, e.Replied) else None
        step.emit(budget.charge(step.run.machine.models[call.model], call, usage))


def react(step: Step, call: e.ModelCalled, outcome: e.Entry) -> None:
    run = step.run
    if run.overrun:
        raise budget.overrun()
    if isinstance(outcome, e.Overdue):
        raise out_of_time(call.limit, run.state)
    if isinstance(outcome, e.ModelFailed):
        _try_again(step, call, outcome)
    elif isinstance(outcome, e.Replied) and outcome.reply.cut_off:
        for _ in range(max(len(outcome.reply.calls), 1)):
            step.emit(e.Refused(why="Your reply was cut off, so none of its calls ran. Give a shorter one."))
    elif isinstance(outcome, e.Replied) and not outcome.reply.calls:
        step.emit(e.Refused(why=f"Plain text reaches no one. Call a tool, or end with {endings.name(step.state)}."))


def _try_again(step: Step, call: e.ModelCalled, failure: e.ModelFailed) -> None:
    run = step.run
    if failure.kind == "auth":
        raise Fault("error", "auth", failure.why)
    if failure.kind == "stop" or run.visit.retries > run.machine.models[call.model].retries:
        raise Fault("error", "model_error", failure.why)
    if run.visit.turns >= endings.loop_of(step.state).max_turns:
        raise Fault("budget_low", "guardrail:max_turns", f"The last turn of {run.state} got no reply: {failure.why}")
    if failure.pause_ms >= step.time_left()[0]:
        raise Fault("error", "model_error", f"{failure.why} (There is no time left to try again.)")
    step.emit(e.Backoff(why="the provider failed", limit_ms=failure.pause_ms))


def _take_call(step: Step, state: State, loop: Loop, call: Call) -> None:
    ending = endings.name(state)
    if call.name != ending and call.name not in loop.tools:
        offered = ", ".join((*loop.tools, ending))
        step.emit(e.Refused(why=f"There is no tool {call.name[:80]!r} here. You have: {offered}."))
        return
    try:
        args = _parse(call.arguments)
        if call.name != ending:
            calls.advance(step, step.run.machine.tools[call.name], args, loop.max_tool_calls)
        elif problem := endings.problem(state, args):
            raise calls.Unfit(problem)
        else:
            _end(step, state, args)
    except calls.Unfit as unfit:
        step.emit(e.Refused(why=f"{call.name} was not run: {unfit}."))


def _parse(arguments: str) -> dict[str, Json]:
    try:
        args = clean(json.loads(arguments.strip() or "{}"), "its arguments")
    except (ValueError, RecursionError):
        raise calls.Unfit("its arguments are not valid JSON") from None
    except InputError as error:
        raise calls.Unfit(str(error)) from None
    if not isinstance(args, dict):
        raise calls.Unfit("its arguments must be a JSON object")
    return args


def _end(step: Step, state: State, args: dict[str, Json]) -> None:
    if not isinstance(state, Agent):
        conclude(step, args["passed"], args["evidence"], "model")
    elif args["reason"] == "success":
        step.emit(e.Produced(value=args["result"], by="model"))
        step.leave(state.success, by="model")
    else:
        raise Fault("gave_up", args["reason"], args.get("result"))


def conclude(step: Step, passed: bool, evidence: str, by: e.Cause = "runtime") -> None:
    """End an `evaluate` state."""
    step.emit(e.Produced(value={"passed": passed, "evidence": evidence}, by=by))
    step.leave(step.state.success if passed else EVAL_FAIL, data=evidence, by=by)
