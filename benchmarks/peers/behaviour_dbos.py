"""DBOS, with each effect in a step that is not retried. A loop is plain Python, and so is its limit."""

from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SetWorkflowID

from benchmarks.peers import trial
from benchmarks.peers.speed_dbos import launch

ask_model = DBOS.step(retries_allowed=False)(trial.ask_model)


@DBOS.step(retries_allowed=False)
def pay(books: str, may_die: bool) -> None:
    trial.pay(books, then_die=may_die and trial.is_first(books))


@DBOS.workflow()
def converse(url: str, turns: int, usd: float) -> int:
    calls = spent = 0
    while calls < turns and spent < usd:
        calls, spent = calls + 1, spent + ask_model(url)
    return calls


@DBOS.workflow()
def payment(books: str, gated: bool) -> None:
    if not gated or DBOS.recv("approval"):
        pay(books, not gated)


def runaway(db: str, url: str, turns: int | None) -> int:
    launch(db)
    return converse(url, turns or trial.CUT_OFF_CALLS, float("inf"))


def overshoot(db: str, url: str, usd: str) -> None:
    launch(db)
    converse(url, trial.CUT_OFF_CALLS, float(usd))


def crash(db: str, books: str) -> None:
    first = trial.is_first(books)
    launch(db)
    with SetWorkflowID("1"):
        (DBOS.start_workflow(payment, books, False) if first else DBOS.retrieve_workflow("1")).get_result()


def approve_twice(db: str, books: str) -> None:
    launch(db)
    handle = DBOS.start_workflow(payment, books, True)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: DBOS.send(handle.workflow_id, True, "approval"), "12"))
    handle.get_result()


if __name__ == "__main__":
    trial.main(runaway, overshoot, crash, approve_twice)
    DBOS.destroy()
