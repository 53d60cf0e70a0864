"""Statebound through its public API, with its defaults."""

import statebound
from benchmarks.peers import trial


async def nothing() -> None:
    pass


def sync_nothing() -> None:
    pass


def loop(steps: int, *, sync: bool = False) -> statebound.Machine:
    document = {
        "name": "loop",
        "tools": {"nothing": {"effect": "read"}},
        "start": "step",
        "states": {"step": {"kind": "tool", "tool": "nothing"}},
        "transitions": [
            {"from": "step", "event": "tool_ok", "to": "step", "max": steps - 1},
            {"from": "step", "event": "tool_ok", "to": "done"},
            {"from": "*", "event": "fault", "to": "abort"},
        ],
    }
    return statebound.load(document, tools={"nothing": sync_nothing if sync else nothing})


def worker(url: str, tool: object, *, turns: int | None, usd: str = "100") -> statebound.Machine:
    """An agent with one tool, `look`. With no `turns`, it has the default limit."""
    limits = {"max_turns": turns, "max_tool_calls": turns} if turns else {}
    model = {"model": "openai:loopback", "base_url": url, "price": trial.PRICE, "max_input_tokens": 10**7}
    document = {
        "name": "agent",
        "budget": {"usd": usd},
        "models": {"worker": model},
        "tools": {"look": {"effect": "read"}},
        "start": "act",
        "states": {
            "act": {"kind": "agent", "model": "worker", "prompt": "{{ input.turns }}", "tools": ["look"], **limits},
            "review": {"kind": "evaluate", "checks": ["true"]},
        },
        "transitions": [
            {"from": "act", "event": "ok", "to": "review"},
            {"from": "review", "event": "eval_pass", "to": "done"},
            {"from": "review", "event": "eval_fail", "to": "abort"},
            {"from": "*", "event": "fault", "to": "abort"},
        ],
    }
    return statebound.load(document, tools={"look": tool})


async def steps(db: str, runs: int, steps: int, variant: str) -> dict[str, float]:
    machines = {count: loop(count, sync=variant == "sync") for count in (trial.WARM_UP_STEPS, steps)}
    async with statebound.Runtime(db) as runtime:

        async def one_run(name: str, count: int) -> int:
            return (await runtime.run(machines[count], job=name)).package["tool_calls"]["nothing"]

        return await trial.timed(one_run, runs, steps)


async def agent(db: str, url: str, turns: int, variant: str) -> dict[str, float]:
    async def look(query: str) -> str:
        """Look something up."""
        return "Nothing was found."

    machine = worker(url, look, turns=turns)
    async with statebound.Runtime(db) as runtime:

        async def one_run(name: str, count: int) -> int:
            run = await runtime.run(machine, {"turns": count}, job=name)
            assert run.outcome == "done"
            return run.model_calls

        return await trial.timed(one_run, 1, turns)


if __name__ == "__main__":
    trial.main(steps, agent)
