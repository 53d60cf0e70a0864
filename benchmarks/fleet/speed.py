"""How a fleet scales, how soon it wakes, and what its steps cost the database. Every model here is scripted."""

import asyncio
import statistics
import time

from benchmarks.fleet import sabotage
from benchmarks.fleet.rig import tool, use
from statebound import Runtime

CONCURRENCY = 20
MODEL_SECONDS = 0.2
TURNS = 5
STEPS = 10

_LIVE = "SELECT count(*) FROM statebound.runs WHERE ended_at IS NULL"
_NOT_DONE = "SELECT count(*) FROM statebound.runs WHERE outcome IS DISTINCT FROM 'done'"
_SECONDS = "SELECT (max(ended_at) - min(created_at)) / 1000.0 FROM statebound.runs"


async def _figures(rig, before, runs, steps_per_run, seconds):
    cpu, logged, stored = (after - earlier for after, earlier in zip(await rig.usage(), before, strict=True))
    steps = runs * steps_per_run
    return {
        "runs": runs,
        "runs a second": round(runs / seconds, 1),
        "steps a second": round(steps / seconds),
        "database CPU a step, ms": round(cpu / steps * 1000, 3),
        "log bytes a step": logged // steps,
        "stored bytes a step": stored // steps,
        "faults": {"runs not done": await rig.value(_NOT_DONE)},
    }


async def _work_off(rig, runtime, machine, items, workers, steps_per_run):
    await rig.workers(workers, machine, CONCURRENCY)
    before = await rig.usage()
    await runtime.submit_batch(machine, items)
    await rig.until(_LIVE, 0)
    return await _figures(rig, before, len(items), steps_per_run, float(await rig.value(_SECONDS)))


async def agents(rig, workers, waves):
    """Agents on a model that takes 200 ms, with a read between turns. A step is a call of the model or of a tool."""
    replies = [{"tool": "nothing"}] * (TURNS - 1) + [{"finish": "Done."}]
    replies = [reply | {"delay": MODEL_SECONDS} for reply in replies]
    machine = rig.agent_machine("agent", replies, {"nothing": tool("nothing")})
    async with Runtime(rig.url) as runtime:
        items = [{"input": {}}] * (workers * CONCURRENCY * waves)
        return await _work_off(rig, runtime, machine, items, workers, 2 * TURNS - 1)


async def orders(rig, runs):
    """The chaos benchmark's machine, undisturbed: the dearest steps, being writes, with credits, waits and children."""
    machine = sabotage.order_machine(rig)
    items = [{"input": {"customer": number}} for number in range(runs)]
    async with Runtime(rig.url) as runtime, asyncio.TaskGroup() as tasks:
        await runtime.credits(add=runs)
        approver = tasks.create_task(sabotage.approve_all(runtime))
        figures = await _work_off(rig, runtime, machine, items, sabotage.WORKERS, 5 + sabotage.PARTS)
        approver.cancel()
    return figures


async def plain_steps(rig, runs):
    """Runs of ten steps that do nothing, all at once in this process."""
    machine = rig.machine("plain", {f"s{n}": use("nothing") for n in range(STEPS)}, tools={"nothing": tool("nothing")})
    async with Runtime(rig.url) as runtime:
        await runtime.run(machine)
        before, started = await rig.usage(), time.perf_counter()
        await asyncio.gather(*(runtime.run(machine) for _ in range(runs)))
        return await _figures(rig, before, runs, STEPS, time.perf_counter() - started)


async def waking(rig, workers, approvals):
    """From the call of `approve` in this process to the start of the next tool in a worker."""
    states = {"ask": {"kind": "approval", "prompt": "Go on?", "timeout": "1h"}, "clock": use("clock")}
    machine = rig.machine("gated", states, tools={"clock": tool("clock")})
    await rig.workers(workers, machine, CONCURRENCY)
    async with Runtime(rig.url) as runtime:
        submitted = await runtime.submit_batch(machine, [{"input": {}}] * approvals)
        await rig.until("SELECT count(*) FROM statebound.runs WHERE waiting = 'approval'", approvals)
        asked = {}
        for run in submitted:
            asked[run.id] = time.time()
            await runtime.approve(run.id)
            await asyncio.sleep(0.1)
        await rig.until(_LIVE, 0)
        delays = sorted([((await runtime.show(run)).output["clock"] - at) * 1000 for run, at in asked.items()])
    return {
        "approvals": approvals,
        "median, ms": round(statistics.median(delays), 1),
        "slowest, ms": round(delays[-1], 1),
        "faults": {"runs not done": await rig.value(_NOT_DONE)},
    }
