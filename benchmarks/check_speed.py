"""How long `check` takes on large machines, and how close its certificate is to the exact worst case.

Run from the repository's root: python -m benchmarks.check_speed [--states 1000] [--machines 600]
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from statebound.loading import inspect
from tests.proof import brute_force
from tests.proof.machines import APPROVAL, CHECK, READ, agent, call, machine, row

TOOLS = 20
REPEATS = 3
SHAPES = {"a chain": 0, "short loops": 5, "one knot": 10**9}
"""How far back a capped row may lead. Every third state has one."""


def large_machine(size: int, reach: int) -> str:
    rng = random.Random(0)
    tools = {f"t{number}": READ | {"usd": f"0.0{number}"} for number in range(TOOLS)}
    tools["t0"] |= {"max_calls": 5, "approve_when": "args.n > 1"}
    kinds = (
        lambda: agent(max_turns=rng.randint(1, 9), tools=rng.sample(list(tools), 2)),
        lambda: call(rng.choice(list(tools))),
        lambda: {"kind": "delay", "for": rng.randint(1, 99)},
        lambda: APPROVAL | {"emits": "ok"},
    )
    states = {f"s{number}": rng.choice(kinds)() for number in range(size - 1)} | {f"s{size - 1}": CHECK}
    rows = [f"s{size - 1} eval_pass done", f"s{size - 1} eval_fail abort"]
    for number in range(size - 1):
        if reach and number % 3 == 0:
            rows.append(row(f"s{number} fault s{rng.randint(max(0, number - reach), number)}", max=rng.randint(1, 9)))
        if number % 5 == 0:
            rows.append(row(f"s{number} ok s{min(size - 1, number + rng.randint(2, 9))}", guard="input.skip"))
        rows.append(f"s{number} ok s{number + 1}")
    document = machine(states, *rows, tools=tools)
    lines = [f"{key}: {json.dumps(document[key])}" for key in ("name", "budget", "models", "tools", "start")]
    lines += ["states:", *(f"  {name}: {json.dumps(state)}" for name, state in states.items())]
    return "\n".join([*lines, "transitions:", *(f"  - {json.dumps(each)}" for each in document["transitions"])])


def speed(size: int) -> None:
    print(f"{size:,} states and {TOOLS} tools, from file to certificate, median of {REPEATS}")
    for shape, reach in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "large.yaml")
            path.write_text(large_machine(size, reach))
            times = []
            for _ in range(REPEATS):
                began = time.perf_counter()
                report = inspect(path)
                times.append(time.perf_counter() - began)
                assert report.certificate, report.problems
        print(f"{shape:12}{statistics.median(times):8.2f} s")


def tightness(count: int, *, in_order: bool) -> None:
    pairs = {figure: [] for figure in brute_force.FIGURES}
    for seed in range(count):
        document = brute_force.random_machine(seed)
        for figure, certified in brute_force.certified(inspect(document).certificate).items():
            pairs[figure].append((certified, brute_force.exact(document, figure, in_order=in_order)))
    rule = "must be used up before the next" if in_order else "may be passed by"
    print(f"\n{count:,} random machines against brute force, where a row with max {rule}")
    print(f"{'':12}{'below':>8}{'equal':>8}{'above':>8}")
    for figure, found in pairs.items():
        below, equal = sum(ours < exact for ours, exact in found), sum(ours == exact for ours, exact in found)
        print(f"{figure:12}{below:8}{equal:8}{count - below - equal:8}")
    exact_in_all = sum(all(ours == exact for ours, exact in each) for each in zip(*pairs.values(), strict=True))
    print(f"equal in every figure: {exact_in_all}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1000)
    parser.add_argument("--machines", type=int, default=600)
    options = parser.parse_args()
    speed(options.states)
    tightness(options.machines, in_order=False)
    tightness(options.machines, in_order=True)
