"""Burr, with its SQLite file in WAL mode, which makes it several times as fast as it ships."""

from typing import Any

from burr.core import ApplicationBuilder, State, action
from burr.core.persistence import SQLitePersister
from burr.integrations.persisters.b_aiosqlite import AsyncSQLitePersister

from benchmarks.peers import trial


@action(reads=["made"], writes=["made"])
def advance(state: State) -> State:
    return state.increment(made=1)


def builder(name: str, persister: Any) -> ApplicationBuilder:
    graph = ApplicationBuilder().with_actions(advance).with_transitions(("advance", "advance"))
    return graph.with_entrypoint("advance").with_state(made=0).with_identifiers(name).with_state_persister(persister)


async def steps(db: str, runs: int, steps: int, variant: str) -> dict[str, float]:
    async def sync_run(name: str, count: int) -> int:
        application = builder(name, persister).build()
        for _ in range(count):
            application.step()
        return application.state["made"]

    async def async_run(name: str, count: int) -> int:
        application = await builder(name, persister).abuild()
        for _ in range(count):
            await application.astep()
        return application.state["made"]

    trial.use_wal(db)
    if variant == "async":
        async with AsyncSQLitePersister.from_values(db) as persister:
            await persister.initialize()
            return await trial.timed(async_run, runs, steps)
    with SQLitePersister(db) as persister:
        persister.initialize()
        return await trial.timed(sync_run, runs, steps)


if __name__ == "__main__":
    trial.main(steps)
