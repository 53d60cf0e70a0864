from tests.support.examples import EXAMPLES, copy, load, rows, sample
from tests.support.provider import finish

TRAVEL, LISBON = EXAMPLES / "travel", sample("travel", "lisbon")


def bookings(data):
    return rows(data / "agency.db", "SELECT offer, status FROM bookings")


async def test_all_three_are_booked(run, data):
    ended = await run(load(TRAVEL, agent="first-offer"), LISBON)
    assert ended.result == ["Morning flight to Lisbon", "Guest house in Alfama", "Small car in Lisbon"]
    assert bookings(data) == [(offer, "booked") for offer in sorted(ended.result)]


async def test_a_sold_out_car_has_the_flight_and_the_hotel_cancelled(run, data):
    ended = await run(load(TRAVEL, agent="first-offer"), sample("travel", "oslo"))
    assert (ended.path, ended.reason) == (["book", "gather", "unwind", "abort"], "partial_failure")
    assert [child["reason"] for child in ended.output["gather"]] == [None, None, "sold_out"]
    assert bookings(data) == [("Hotel by the fjord", "cancelled"), ("Noon flight to Oslo", "cancelled")]
    assert ended.package["repair"] == []


async def test_an_offer_that_the_model_makes_up_is_not_booked(run, provider, answers, data):
    answers += [finish(1)] * 3
    ended = await run(load(TRAVEL), LISBON)
    assert [child["reason"] for child in ended.output["gather"]] == [None, None, "no_such_offer"]
    assert bookings(data) == [("Evening flight to Lisbon", "cancelled"), ("Hotel by the Tagus", "cancelled")]
    assert (ended.model_calls, ended.package["cost"]["tokens"]) == (3, provider.tokens)


async def test_the_limit_on_money_covers_the_whole_trip(run, tmp_path, data):
    tight = copy("travel", tmp_path, {"cents: 150000": "cents: 50000"})  # Any two of the three fit.
    ended = await run(load(tight, agent="first-offer"), LISBON)
    assert [child["reason"] for child in ended.output["gather"] if child["reason"]] == ["max_total"]
    assert [status for _, status in bookings(data)] == ["cancelled", "cancelled"]
