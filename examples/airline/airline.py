"""The airline's side of a replay: each tool gives the answer that the same call got in the recording."""

from typing import Any

from statebound import ToolContext, ToolError

Rows = list[dict[str, Any]]

unplayed: dict[str, Rows] = {}
"""For each case, the recorded steps that have not been asked for yet. replay.py fills it."""


def answer(case: str, tool: str, args: dict[str, Any]) -> str:
    steps = unplayed.get(case, [])
    step = next((step for step in steps if (step["tool"], step["args"]) == (tool, args)), None)
    if step is None:
        raise ToolError(f"case {case} has no recording of this call of {tool}", reason="not_recorded")
    steps.remove(step)
    return str(step["result"])


def _play(tool: str, context: ToolContext, **args: Any) -> str:
    result = answer(context.input["case"], tool, args)
    if result.startswith("Error"):
        raise ToolError(result)  # The airline refused, so nothing changed and the model may try again.
    return result


def get_user_details(user_id: str, context: ToolContext) -> str:
    """Look up a customer."""
    return _play("get_user_details", **locals())


def get_reservation_details(reservation_id: str, context: ToolContext) -> str:
    """Look up a booking."""
    return _play("get_reservation_details", **locals())


def list_all_airports(context: ToolContext) -> str:
    """List the airports that the airline serves."""
    return _play("list_all_airports", **locals())


def search_direct_flight(origin: str, destination: str, date: str, context: ToolContext) -> str:
    """Find flights with no stop."""
    return _play("search_direct_flight", **locals())


def search_onestop_flight(origin: str, destination: str, date: str, context: ToolContext) -> str:
    """Find flights with one stop."""
    return _play("search_onestop_flight", **locals())


def calculate(expression: str, context: ToolContext) -> str:
    """Work out a sum."""
    return _play("calculate", **locals())


def think(thought: str, context: ToolContext) -> str:
    """Make a note to yourself."""
    return _play("think", **locals())


def transfer_to_human_agents(summary: str, context: ToolContext) -> str:
    """Sum the case up for a person, before you finish with `transferred`."""
    return _play("transfer_to_human_agents", **locals())


def book_reservation(
    user_id: str,
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: Rows,
    passengers: Rows,
    payment_methods: Rows,
    total_baggages: int,
    nonfree_baggages: int,
    insurance: str,
    context: ToolContext,
) -> str:
    """Book a trip, and take the payment."""
    return _play("book_reservation", **locals())


def cancel_reservation(reservation_id: str, context: ToolContext) -> str:
    """Cancel a booking, and refund it."""
    return _play("cancel_reservation", **locals())


def update_reservation_flights(
    reservation_id: str, cabin: str, flights: Rows, payment_id: str, context: ToolContext
) -> str:
    """Replace the flights or the cabin of a booking."""
    return _play("update_reservation_flights", **locals())


def update_reservation_baggages(
    reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str, context: ToolContext
) -> str:
    """Change the number of bags on a booking."""
    return _play("update_reservation_baggages", **locals())


def update_reservation_passengers(reservation_id: str, passengers: Rows, context: ToolContext) -> str:
    """Replace the passengers of a booking."""
    return _play("update_reservation_passengers", **locals())


def send_certificate(user_id: str, amount: int, context: ToolContext) -> str:
    """Give a customer a voucher, in dollars."""
    return _play("send_certificate", **locals())
