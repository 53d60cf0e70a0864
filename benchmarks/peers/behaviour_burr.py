"""Burr, resuming from its SQLite persister. Its limit on a loop is a condition on a transition."""

import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from burr.core import Application, ApplicationBuilder, State, action, default, expr
from burr.core.persistence import SQLitePersister

from benchmarks.peers import trial


@action(reads=[], writes=[])
def rest(state: State) -> State:
    return state


def application(db: str, effect: Callable[[], float | None], again: str = "False") -> Application:
    @action(reads=["calls", "usd"], writes=["calls", "usd"])
    def act(state: State) -> State:
        return state.update(calls=state["calls"] + 1, usd=state["usd"] + (effect() or 0))

    trial.use_wal(db)
    persister = SQLitePersister(db)
    persister.initialize()
    graph = ApplicationBuilder().with_actions(begin=rest, act=act, end=rest)
    graph = graph.with_transitions(("begin", "act"), ("act", "act", expr(again)), ("act", "end", default))
    resumed = graph.with_identifiers("1").initialize_from(persister, True, {"calls": 0, "usd": 0}, "begin")
    return resumed.with_state_persister(persister).build()


def runaway(db: str, url: str, turns: int | None) -> int:
    looping = application(db, lambda: trial.ask_model(url), f"calls < {turns or trial.CUT_OFF_CALLS}")
    return looping.run(halt_after=["end"])[2]["calls"]


def overshoot(db: str, url: str, usd: str) -> None:
    application(db, lambda: trial.ask_model(url), f"usd < {usd}").run(halt_after=["end"])


def crash(db: str, books: str) -> None:
    application(db, lambda: trial.pay(books, then_die=trial.is_first(books))).run(halt_after=["end"])


def approve_twice(db: str, books: str) -> None:
    def deliver(_: object) -> None:
        # The slower of the two is refused when it stores its step.
        with suppress(sqlite3.IntegrityError):
            application(db, lambda: trial.pay(books)).run(halt_after=["end"])

    application(db, lambda: trial.pay(books)).run(halt_before=["act"])
    with ThreadPoolExecutor() as threads:
        list(threads.map(deliver, "12"))


if __name__ == "__main__":
    trial.main(runaway, overshoot, crash, approve_twice)
