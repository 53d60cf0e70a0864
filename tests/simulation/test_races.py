"""Races of the kind that simulation finds, brought about on purpose, since a seed lasts only until the next edit."""

import pytest

from statebound import Runtime, load
from tests.runtime.bank import Books
from tests.runtime.making import bank, document, entries, fan, latest, machine, reaches, running, saved, until, use

pytestmark = pytest.mark.stores

UNDO = {"kind": "undo", "writes": True}
ASK = {"kind": "approval", "timeout": "1h"}
PAY = use("pay", cents=5)
SHARED = {"pay": bank("pay", idempotent=True, once_per="workspace", undo="reverse")}


@pytest.fixture
def books(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEBOUND_TEST_BOOKS", str(tmp_path))
    return Books(tmp_path)


async def pay_into_doubt(runtime, books):
    """A run whose payment is in doubt, and which undoes it once it is approved."""
    proved = machine({"pay": PAY, "ask": ASK, "undo": UNDO}, ("pay", "tool_err", "ask"), name="doubter", tools=SHARED)
    books.switch("broken")
    run = await runtime.run(proved)
    books.switch("broken", False)
    return proved, await runtime.approve(run.id)


async def test_a_paused_parent_that_is_cancelled_waits_quietly_for_its_childs_write(runtime, books, tmp_path):
    saved(tmp_path, child := document({"pay": PAY}, name="child", tools=SHARED))
    books.switch("stall")
    async with running(runtime.run(load(saved(tmp_path, document(fan(child)))), {"items": [{}]})):
        await until(lambda: books.effects)
        run = await runtime.pause((await latest(runtime)).id)
        await runtime.cancel(run.id, wait=False)
        for _ in range(20):
            await runtime.run(machine({"pass": {"kind": "gate"}}, name="bystander"))
        assert len(await entries(runtime, run, "taken")) == 1
        books.switch("stall", False)
        await reaches(runtime, run, "CANCELLED")


async def test_a_write_is_not_sent_again_while_another_run_undoes_it(runtime, books):
    proved, doubter = await pay_into_doubt(runtime, books)
    books.switch("stall-reverse-5")
    async with running(runtime.run(proved, job=doubter.job)):
        await until(lambda: entries(runtime, doubter, "undo_called"))
        other = await runtime.run(machine({"pay": PAY}, tools=SHARED))
    assert (other.reason, books.effects) == ("in_doubt", [("pay", 5)])


async def test_a_write_that_is_undone_while_it_is_sent_again_stays_in_doubt(runtime, books):
    proved, doubter = await pay_into_doubt(runtime, books)
    payer = machine({"pay": PAY}, tools=SHARED)
    books.switch("stall")
    async with running(runtime.run(payer)) as resend:
        await until(lambda: len(books.effects) == 2)
        await runtime.run(proved, job=doubter.job)
        books.switch("stall", False)
        await resend
    assert ((await runtime.run(payer)).reason, len(set(books.keys))) == ("in_doubt", 1)


async def test_an_operators_word_stands_above_an_undo_that_was_under_way(runtime, books):
    proved, doubter = await pay_into_doubt(runtime, books)
    books.switch("stall-reverse-5")
    async with running(runtime.run(proved, job=doubter.job)) as undoing:
        await until(lambda: entries(runtime, doubter, "undo_called"))
        await runtime.repair(doubter.id, books.keys[0], landed=True)
        books.switch("stall-reverse-5", False)
        await undoing
    other = await runtime.run(machine({"pay": PAY}, tools=SHARED))
    assert (other.outcome, books.effects) == ("done", [("pay", 5), ("reverse", 5)])


async def test_a_write_that_landed_after_its_undo_is_undone_again(runtime, books):
    states = {"pay": PAY, "undo": UNDO, "ask": ASK, "again": PAY, "last": UNDO}
    proved = machine(states, ("pay", "tool_err", "undo"), tools=SHARED)
    books.switch("broken")
    run = await runtime.run(proved)
    await runtime.repair(run.id, books.keys[0], landed=True)
    await runtime.approve(run.id)
    await runtime.run(proved, job=run.job)
    assert books.effects == [("pay", 5), ("reverse", 5), ("reverse", 5)]


async def test_a_parent_does_not_undo_what_one_of_two_children_has_undone(runtime, books, tmp_path):
    child = document(
        {"pay": PAY, "ask": ASK, "undo": UNDO}, ("ask", "human_reject", "abort"), name="child", tools=SHARED
    )
    saved(tmp_path, child)
    proved = load(saved(tmp_path, document(fan(child) | {"undo": UNDO}, ("join", "partial_failure", "undo"))))
    first = await runtime.run(proved, {"items": [{}, {}]})
    await runtime.cancel(first.id)
    run = await runtime.retry(first.id)
    await runtime.approve(run.id, wait=run.waits[0]["id"])
    await runtime.reject(run.id, wait=run.waits[1]["id"])
    run = await runtime.run(proved, run.input, job=run.job)
    assert (run.outcome, books.effects) == ("done", [("pay", 5), ("reverse", 5)])


async def test_a_write_repaired_during_a_halt_is_not_sent_again_under_its_old_key(db, runtime, books):
    await pay_into_doubt(runtime, books)
    payer, doubter = machine({"pay": PAY}, tools=SHARED), await latest(runtime)
    books.switch("stall")
    async with Runtime(db) as dying, running(dying.run(payer, job="J")):
        await until(lambda: len(books.effects) == 2)
    books.switch("stall", False)
    await runtime.halt()
    await runtime.run(payer, job="J")
    await runtime.repair(doubter.id, books.keys[0], landed=False)
    await runtime.halt(lift=True)
    assert ((await runtime.run(payer, job="J")).reason, len(books.effects)) == ("in_doubt", 2)
