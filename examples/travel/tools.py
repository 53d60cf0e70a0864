"""A small travel agency in SQLite. Its cars in Oslo are listed, but turn out to be gone."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from statebound import ToolContext, ToolError

OFFERS = {
    ("flight", "Lisbon"): {"Morning flight to Lisbon": 18000, "Evening flight to Lisbon": 24000},
    ("hotel", "Lisbon"): {"Guest house in Alfama": 27000, "Hotel by the Tagus": 61000},
    ("car", "Lisbon"): {"Small car in Lisbon": 9000},
    ("flight", "Oslo"): {"Noon flight to Oslo": 21000},
    ("hotel", "Oslo"): {"Hotel by the fjord": 54000},
    ("car", "Oslo"): {"Electric car in Oslo": 15000},
}
SOLD_OUT = {"Electric car in Oslo"}

SCHEMA = "CREATE TABLE IF NOT EXISTS bookings (key TEXT, offer TEXT, cents INTEGER, status TEXT)"


def search(kind: str, city: str) -> list[dict[str, str | int]]:
    """List the offers, the cheapest first."""
    if (kind, city) not in OFFERS:
        raise ToolError(f"there is no {kind} for {city}", reason="no_offers")
    return [{"offer": offer, "cents": cents} for offer, cents in OFFERS[kind, city].items()]


def book(offer: str, cents: int, context: ToolContext) -> str:
    """Book an offer. The agency takes a repeat as a second booking, so this tool is not `idempotent`."""
    if offer in SOLD_OUT:
        raise ToolError(f"{offer} is sold out", reason="sold_out")
    with _agency() as agency:
        agency.execute("INSERT INTO bookings VALUES (?, ?, ?, 'booked')", (context.idempotency_key, offer, cents))
    return offer


def cancel(offer: str, cents: int, context: ToolContext) -> None:
    """An undo gets its write's key. It must be harmless if the write never landed, or was cancelled already."""
    with _agency() as agency:
        agency.execute("UPDATE bookings SET status = 'cancelled' WHERE key = ?", (context.idempotency_key,))


@contextmanager
def _agency() -> Iterator[sqlite3.Connection]:
    """One transaction."""
    path = Path(os.environ.get("EXAMPLE_DATA", ".statebound"), "agency.db")
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as agency, agency:
        agency.executescript(f"BEGIN IMMEDIATE; {SCHEMA}")
        yield agency
