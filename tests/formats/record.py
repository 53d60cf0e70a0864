"""Store a new format's sample, once, when it is released: python -m tests.formats.record tests/formats/N

The folder holds a machine of every kind of state. Its runs are left at every kind of wait, and at several ends.
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from statebound import Runtime, load


async def answer_waits(runtime, machine, job, most=10):
    for _ in range(most):
        if not (run := await runtime.run(machine, {"go": True}, job=job)).waiting:
            return run
        await (runtime.approve(run.id, by="ops") if run.waiting["kind"] == "approval" else runtime.signal(run.id, "é"))
    return await runtime.run(machine, {"go": True}, job=job)


async def fill(db, machine):
    async with Runtime(db) as runtime:
        await runtime.credits(add=50, cap=1)
        for answered in range(5):
            await answer_waits(runtime, machine, f"{answered} answered", answered)
        await runtime.reject((await answer_waits(runtime, machine, "undone", 3)).id, comment="No.")
        await answer_waits(runtime, machine, "undone")
        doubted = await answer_waits(runtime, machine, "in doubt")
        await runtime.repair(doubted.id, doubted.package["repair"][0]["id"], landed=True)
        await runtime.cancel((await answer_waits(runtime, machine, "cancelled", 0)).id)
        await runtime.submit(machine, {"go": True}, job="queued")
        return [{"run": run.to_json(), "journal": await runtime.journal(run.id)} for run in await runtime.runs()]


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        runs = asyncio.run(fill(db := f"{scratch}/runs.db", load(folder / "machine.yaml")))
        with closing(sqlite3.connect(db)) as connection:
            marks = [(name, *connection.execute(f"PRAGMA {name}")) for name in ("application_id", "user_version")]
            lines = [*connection.iterdump(), *(f"PRAGMA {name} = {value};" for name, (value,) in marks)]
    (folder / "store.sql").write_text("\n".join(lines).replace(str(folder.absolute()), ".") + "\n")
    (folder / "runs.jsonl").write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in runs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
