"""A small shop in SQLite: help articles, orders, refunds and the notes on tickets."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from statebound import ToolContext, ToolError

ARTICLES = {
    "KB-1": "Damaged items: we refund the price of whatever arrived broken or cracked. It need not be sent back.",
    "KB-2": "Lost parcels: an order that has not arrived ten days after dispatch is refunded in full.",
    "KB-3": "Refund times: the money is back on the customer's card within five working days.",
    "KB-4": "Partner orders: only the partner who sold an order can refund it.",
}

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, items TEXT, cents INTEGER, status TEXT, seller TEXT);
CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, order_id TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, ticket TEXT, text TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('A-1001', '4 mugs at 1200 cents', 4800, 'delivered', 'shop'),
    ('A-1002', '1 coffee grinder', 12900, 'dispatched 14 days ago', 'shop'),
    ('A-1003', '1 teapot', 3500, 'delivered', 'partner');
"""


def search_kb(query: str) -> dict[str, str]:
    """Find help articles, the best match first.

    Args:
        query: A few words about the problem.
    """
    words = re.findall(r"\w{4,}", query.lower())
    hits = {id: sum(word in text.lower() for word in words) for id, text in ARTICLES.items()}
    return {id: ARTICLES[id] for id in sorted(hits, key=lambda id: -hits[id]) if hits[id]}


def get_order(order_id: str) -> dict[str, str | int]:
    """Look up an order: its items, price, status and what has been refunded."""
    with _shop() as shop:
        return dict(_order(shop, order_id))


def refund(order_id: str, cents: int) -> dict[str, int]:
    """Pay money back to the customer's card. This cannot be taken back.

    Args:
        cents: The amount, in US cents.
    """
    with _shop() as shop:
        order = _order(shop, order_id)
        if order["seller"] != "shop":
            # With a reason, the error ends the state. Without one, the model reads it and goes on.
            raise ToolError(f"the shop has no right to refund {order_id}, which a partner sold", reason="auth")
        left = order["cents"] - order["refunded_cents"]
        if not 0 < cents <= left:
            raise ToolError(f"cannot refund {cents} cents: {left} are left on {order_id}")
        shop.execute("INSERT INTO refunds (order_id, cents) VALUES (?, ?)", (order_id, cents))
        return {"refunded_cents": cents}


def add_note(ticket: str, text: str, context: ToolContext) -> None:
    """File a note on a ticket."""
    # A repeat of the key is dropped, which is what `idempotent: true` promises.
    with _shop() as shop:
        shop.execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", (context.idempotency_key, ticket, text))


def _order(shop: sqlite3.Connection, order_id: str) -> sqlite3.Row:
    refunded = "SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = orders.id"
    found = shop.execute(f"SELECT *, ({refunded}) AS refunded_cents FROM orders WHERE id = ?", (order_id,))
    order: sqlite3.Row | None = found.fetchone()
    if order is None:
        raise ToolError(f"there is no order {order_id}")
    return order


@contextmanager
def _shop() -> Iterator[sqlite3.Connection]:
    """One transaction."""
    path = Path(os.environ.get("EXAMPLE_DATA", ".statebound"), "shop.db")
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as shop, shop:
        shop.row_factory = sqlite3.Row
        shop.executescript(f"BEGIN IMMEDIATE; {SCHEMA}")
        yield shop
