"""What a release stored opens whole, passes its audit and runs on. The numbered folders never change."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from statebound import Runtime, load
from statebound.kernel import chain
from statebound.kernel.audit import audit
from tests.formats.record import answer_waits


@pytest.fixture(params=range(1, chain.FORMAT + 1))
def folder(request):
    return Path(__file__).parent / str(request.param)


@pytest.fixture
def stored(folder):
    return [json.loads(line) for line in (folder / "runs.jsonl").read_text().splitlines()]


@pytest.fixture
async def runtime(folder, db):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript((folder / "store.sql").read_text())
    async with Runtime(db) as opened:
        yield opened


def holds(now, then):
    """A later release may add fields, and reword its advice."""
    if isinstance(then, dict):
        return all(key == "recommended_action" or holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


async def test_each_run_reads_as_it_did(runtime, stored):
    assert len(await runtime.runs()) == len(stored)
    for each in stored:
        assert holds((await runtime.show(each["run"]["id"])).to_json(), each["run"])
        assert holds((await runtime.journal(each["run"]["id"]))["entries"], each["journal"]["entries"])


def test_each_export_passes_its_audit(stored):
    assert [audit(each["journal"]).problem for each in stored] == [None] * len(stored)


async def test_the_machine_keeps_its_id_and_each_live_run_goes_on_to_its_end(runtime, folder, stored):
    machine = load(folder / "machine.yaml")
    assert {each["run"]["machine"] for each in stored} == {machine.id}
    for run in [each["run"] for each in stored if each["run"]["outcome"] is None]:
        assert (await answer_waits(runtime, machine, run["job"])).result == "Settled."
        assert (await runtime.audit(run["id"])).ok
    assert (await runtime.credits())["held_usd"] == "0"
