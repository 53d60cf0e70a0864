import pytest

from statebound import InputError
from tests.support.examples import copy, load, rows, sample

MUGS = sample("order", "two-mugs")
QUICK = {"for: 1s": "for: 10ms"}


@pytest.fixture
def order(tmp_path):
    return load(copy("order", tmp_path, QUICK))


def standing(data):
    query = "SELECT account, amount FROM entries WHERE NOT void"
    return rows(data / "warehouse.db", query) + rows(data / "bank.db", query)


async def test_a_shipped_order_keeps_both_writes(run, runtime, order, data):
    waiting = await run(order, MUGS)
    assert (waiting.state, waiting.waiting["kind"]) == ("shipment", "callback")
    with pytest.raises(InputError, match="tracking"):
        await runtime.signal(waiting.id, {})

    await runtime.signal(waiting.id, {"tracking": "ZX-481"})
    ended = await run(order, MUGS)
    assert (ended.path, ended.result) == (["reserve", "grace", "charge", "shipment", "done"], "ZX-481")
    assert standing(data) == [("mug", 2), ("visa-1", 2400)]


async def test_an_order_that_is_not_shipped_is_undone_newest_first(run, runtime, order, data):
    await runtime.signal((await run(order, MUGS)).id, {"tracking": None})
    ended = await run(order, MUGS)
    assert (ended.outcome, ended.reason, standing(data)) == ("abort", "not_shipped", [])
    assert [undone["tool"] for undone in ended.output["unwind"]] == ["charge", "reserve"]


async def test_a_silent_carrier_has_the_order_undone(run, tmp_path, data):
    order = load(copy("order", tmp_path, QUICK | {"timeout: 3d": "timeout: 10ms"}))
    while not (ended := await run(order, MUGS)).outcome:
        assert ended.state == "shipment"
    assert (ended.path[-3:], ended.reason) == (["shipment", "unwind", "abort"], "guardrail:state_timeout")
    assert standing(data) == []


@pytest.mark.parametrize(
    ("input", "reason", "undone"),
    [
        (sample("order", "declined-card"), "declined", ["reserve"]),
        (MUGS | {"cents": 100001}, "max_total", ["reserve"]),
        (MUGS | {"sku": "teapot"}, "out_of_stock", []),
    ],
)
async def test_a_refused_step_leaves_nothing_standing(run, order, data, input, reason, undone):
    ended = await run(order, input)
    assert (ended.outcome, ended.reason, standing(data)) == ("abort", reason, [])
    assert [each["tool"] for each in ended.output["unwind"]] == undone


async def test_an_undo_that_fails_goes_to_a_person(run, runtime, order, data):
    await runtime.signal((await run(order, MUGS)).id, {"tracking": None})
    (data / "bank.db").write_text("The bank is down.")
    ended = await run(order, MUGS)
    assert (ended.outcome, ended.reason) == ("escalate", "undo_failed")
    assert [write["tool"] for write in ended.package["repair"]] == ["charge"]
    assert rows(data / "warehouse.db", "SELECT void FROM entries") == [(1,)]
