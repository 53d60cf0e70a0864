"""Where the time of a step goes, by sampling the wall clock in the first two workloads of `benchmarks.speed`.

Run from the repository's root: uv run python -m benchmarks.step_profile
"""

import asyncio
import gc
import signal
import tempfile
import time
from collections import Counter
from types import FrameType

import statebound
from benchmarks.peers.speed_statebound import loop

ROUNDS = 15
SAMPLE_SECONDS = 0.001
PARTS = {
    "store/sqlite.py:_commit": "the commit, with its fsync",
    "statebound/store/": "SQL",
    "statebound/kernel/": "the kernel, with hashing",
    "statebound/runtime/": "the runtime",
    "statebound/": "tools and expressions",
}


class Sampler:
    """A signal waits for the C call in hand, so each sample stands for all the time since the last."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._last = 0.0

    def __enter__(self) -> None:
        self._last = time.perf_counter()
        gc.callbacks.append(self._on_collection)
        signal.signal(signal.SIGALRM, self._on_alarm)
        signal.setitimer(signal.ITIMER_REAL, SAMPLE_SECONDS, SAMPLE_SECONDS)

    def __exit__(self, *exception: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        gc.callbacks.remove(self._on_collection)

    def _on_collection(self, phase: str, info: object) -> None:
        """A sample that falls due in a collection is taken here."""

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        now = time.perf_counter()
        self.seconds[part_of(frame)] += now - self._last
        self._last = now


def part_of(frame: FrameType | None) -> str:
    if frame and frame.f_code.co_name == "_on_collection":
        return "garbage collection"
    while frame and "/asyncio/" not in frame.f_code.co_filename:
        place = f"{frame.f_code.co_filename}:{frame.f_code.co_name}"
        if part := next((part for mark, part in PARTS.items() if mark in place), None):
            return part
        frame = frame.f_back
    return "asyncio"


async def sample(sampler: Sampler, runs: int, steps: int) -> None:
    machine = loop(steps)
    with tempfile.TemporaryDirectory() as folder:
        async with statebound.Runtime(f"{folder}/runs.db") as runtime:
            await runtime.run(loop(3))
            with sampler:
                await asyncio.gather(*(runtime.run(machine) for _ in range(runs)))


def main() -> None:
    for runs, steps in ((1, 1000), (300, 10)):
        sampler = Sampler()
        for _ in range(ROUNDS):
            asyncio.run(sample(sampler, runs, steps))
        total = sampler.seconds.total()
        print(f"{runs} x {steps:,} steps: {total / ROUNDS / runs / steps * 10**6:.0f} microseconds a step")
        for part, seconds in sampler.seconds.most_common():
            print(f"  {seconds / total:4.0%}  {part}")


if __name__ == "__main__":
    main()
