"""Tools that keep their own books in a file, so that effects are counted outside the journal and across processes."""

import asyncio
import json
import os
from pathlib import Path

from statebound import ToolContext, ToolError


class Books:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ["STATEBOUND_TEST_BOOKS"])

    @property
    def lines(self):
        path = self.folder / "books"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def effects(self):
        return [(line["did"], line["cents"]) for line in self.lines]

    @property
    def keys(self):
        return [line["key"] for line in self.lines]

    def write(self, did, cents, context):
        with (self.folder / "books").open("a") as file:
            print(json.dumps({"did": did, "cents": cents, "key": context.idempotency_key}), file=file)

    def switch(self, name, on=True):
        (self.folder / name).touch() if on else (self.folder / name).unlink()

    def is_on(self, name):
        return (self.folder / name).exists()

    async def stall(self, name):
        while self.is_on(name):
            await asyncio.sleep(0.01)


async def pay(cents: int, context: ToolContext) -> str:
    """Pay. The switches `closed`, `stall` and `broken` make it refuse, hang after paying, or raise after paying."""
    books = Books()
    if books.is_on("closed") or cents == 13:
        raise ToolError("the bank will not take it")
    books.write("pay", cents, context)
    await books.stall("stall")
    if books.is_on("broken"):
        raise ConnectionError("the line dropped")
    return f"paid {cents}"


async def reverse(cents: int, context: ToolContext) -> None:
    books = Books()
    if cents == 66:
        raise ConnectionError("it cannot be reversed")
    await books.stall(f"stall-reverse-{cents}")
    books.write("reverse", cents, context)


async def look(context: ToolContext, cents: int = 0) -> str:
    """Read the balance."""
    books = Books()
    books.write("look", cents, context)
    await books.stall("stall")
    return "plenty"
