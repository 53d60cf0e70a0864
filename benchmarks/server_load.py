"""How long the console's requests take from a real `statebound serve`, with many runs stored.

Every run is really made and worked on. Most are of five small machines. The newest are of the ticket example, on
scripted models, so that the runs which are listed and opened have journals of a real length.

Run from the repository's root: python -m benchmarks.server_load [--runs 100000] [--db URL_OF_AN_EMPTY_DATABASE]
"""

import argparse
import asyncio
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import psutil

import statebound
from tests.support import cli

TICKET = Path("examples/ticket")
SCRIPTS = {
    "worker": f"script:{TICKET}/scripts/worker-runaway.yaml",
    "judge": f"script:{TICKET}/scripts/judge-pass.yaml",
}
TICKETS = 100
MACHINES = 5
REPEATS = 20
TARGET_MS = 300


def small_machine(name):
    """Of each 100 runs, one waits for approval, nine end badly in three ways, and the rest are done."""
    ends = [("escalate", "unclear"), ("escalate", "ceiling"), ("abort", "out_of_scope")]
    rows = [{"guard": "input.n % 100 == 99", "to": "ask"}]
    rows += [{"guard": f"input.n % 100 < {3 * (k + 1)}", "to": to, "reason": why} for k, (to, why) in enumerate(ends)]
    return statebound.load(
        {
            "name": name,
            "start": "sort",
            "states": {"sort": {"kind": "gate"}, "ask": {"kind": "approval", "timeout": "7d"}},
            "transitions": [
                *({"from": "sort", "event": "ok", **row} for row in [*rows, {"to": "done"}]),
                {"from": "ask", "event": "human_approve", "to": "done"},
                {"from": "*", "event": "fault", "to": "escalate"},
            ],
        }
    )


async def queue(db, machines, runs):
    ticket = statebound.load(TICKET / "ticket.yaml", models=SCRIPTS)
    complaint = json.loads((TICKET / "inputs/cracked-mug.json").read_text())
    async with statebound.Runtime(db) as runtime:
        for machine in machines:
            items = [{"job": f"J-{n}", "input": {"n": n}} for n in range((runs - TICKETS) // MACHINES)]
            await runtime.submit_batch(machine, items)
        return [await runtime.run(ticket, complaint) for _ in range(TICKETS)][-1].id


async def drain(db, machines):
    async with statebound.Runtime(db) as runtime:
        await runtime.worker(*machines, drain=True)


def pages(run):
    """The requests that each page makes. A filter that matches nothing has to pass over every run."""
    return {
        "list": ["/api/runs"],
        "list by outcome": ["/api/runs?outcome=abort"],
        "list by machine and status": ["/api/runs?machine=small0&status=FAILED"],
        "list by job": ["/api/runs?job=J-7"],
        "list that matches nothing": ["/api/runs?reason=none_such"],
        "overview": ["/api/stats", "/api/machines", "/api/credits", "/api/halt"],
        "overview of a day": ["/api/stats?since=24h"],
        "approvals": ["/api/approvals"],
        "a run, with its journal": [f"/api/runs/{run}", f"/api/runs/{run}/journal"],
        "metrics": ["/metrics"],
    }


def measure(db, run, title):
    """Whether every load, the first one too, was within the target."""
    models = [f"--model={alias}={model}" for alias, model in SCRIPTS.items()]
    process = cli.start(
        "serve", TICKET / "ticket.yaml", *models, "--db", db, "--port", 0, "--json", stderr=subprocess.DEVNULL
    )
    try:
        ready = json.loads(process.stdout.readline())
        with httpx.Client(
            base_url=ready["url"], headers={"Authorization": f"Bearer {ready['token']}"}, timeout=60
        ) as http:
            http.get("/healthz")
            times = {name: repeat(http, paths, psutil.Process(process.pid)) for name, paths in pages(run).items()}
            stats = http.get("/api/stats").json()
    finally:
        process.send_signal(signal.SIGTERM)
        cli.finish(process)
    print(f"\n{title}: {stats['runs']:,} runs, {stats['ended']:,} ended")
    print(f"{'':30}{'median':>10}{'slowest':>10}{'server CPU':>12}")
    for name, (each, cpu_ms) in times.items():
        print(f"{name:30}{statistics.median(each):7.0f} ms{max(each):7.0f} ms{cpu_ms:9.0f} ms")
    return all(max(each) < TARGET_MS for each, _ in times.values())


def repeat(http, paths, server):
    """The time of each load, and the mean CPU time of the server's process, which other work disturbs less."""
    before = sum(server.cpu_times()[:2])
    times = [load_ms(http, paths) for _ in range(REPEATS)]
    return times, (sum(server.cpu_times()[:2]) - before) * 1000 / REPEATS


def load_ms(http, paths):
    start = time.perf_counter()
    for path in paths:
        http.get(path).raise_for_status()
    return (time.perf_counter() - start) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--db", help="default: a temporary SQLite file")
    arguments = parser.parse_args()
    machines = [small_machine(f"small{number}") for number in range(MACHINES)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EXAMPLE_DATA"] = folder
        db = arguments.db or f"{folder}/runs.db"
        run = asyncio.run(queue(db, machines, arguments.runs))
        met = [measure(db, run, "A backlog")]
        asyncio.run(drain(db, machines))
        met.append(measure(db, run, "A history"))
    print(f"\nEvery load took under {TARGET_MS} ms." if all(met) else f"\nA load took {TARGET_MS} ms or more.")


if __name__ == "__main__":
    main()
