"""Lists and rates of runs. Children are left out: a root's figures include theirs."""

from decimal import Decimal
from typing import NamedTuple

from statebound.store import runs
from statebound.store.protocol import Transaction

_MICRO = 10**6


class Group(NamedTuple):
    machine: str
    status: str
    waiting: str | None
    outcome: str | None
    reason: str | None
    runs: int
    spent_usd: Decimal


def page(tx: Transaction, most: int, before: str | None, **wanted: str | None) -> list[runs.RunRow]:
    """The newest runs, older than the run `before`, whose columns have the values wanted."""
    tests: dict[str, object] = {f"{column} = ?": value for column, value in wanted.items() if value is not None}
    if before:
        tests["number < ?"] = runs.get(tx, before).number
    where = " AND ".join(("parent IS NULL", *tests))
    return runs.select(tx, f"WHERE {where} ORDER BY number DESC LIMIT ?", (*tests.values(), most))


def groups(tx: Transaction, since: int = 0) -> list[Group]:
    """Runs that are live or ended at or after `since`, counted by what they have in common."""
    columns = "machine, status, waiting, outcome, reason"
    # Summed in two parts, since picodollars would overflow 64 bits at nine million dollars.
    micro = f"spent_picodollars / {_MICRO}"
    sums = f"COUNT(*), SUM({micro}), SUM(spent_picodollars - {micro} * {_MICRO})"
    where = "parent IS NULL AND (ended_at IS NULL OR ended_at >= ?)"
    rows = tx.query(f"SELECT {columns}, {sums} FROM runs WHERE {where} GROUP BY {columns}", (since,))
    return [Group._make((*row[:-2], Decimal(int(row[-2]) * _MICRO + int(row[-1])) / runs.PICO)) for row in rows]
