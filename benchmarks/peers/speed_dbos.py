"""DBOS, with its SQLite file in WAL mode."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

from benchmarks.peers import trial


def launch(db: str) -> None:
    if not db.startswith("postgresql"):
        trial.use_wal(db)
        db = f"sqlite:///{db}"
    DBOS(config={"name": "trial", "system_database_url": db, "log_level": "ERROR", "enable_otlp": False})
    DBOS.launch()


@DBOS.step()
def one() -> int:
    return 1


@DBOS.workflow()
def count_to(steps: int) -> int:
    return sum(one() for _ in range(steps))


@DBOS.step()
async def async_one() -> int:
    return 1


@DBOS.workflow()
async def async_count_to(steps: int) -> int:
    return sum([await async_one() for _ in range(steps)])


def steps(db: str, runs: int, steps: int, variant: str) -> dict[str, float]:
    threads = ThreadPoolExecutor(runs)

    async def one_run(name: str, count: int) -> int:
        return await (
            async_count_to(count) if variant == "async" else asyncio.wrap_future(threads.submit(count_to, count))
        )

    launch(db)
    try:
        return asyncio.run(trial.timed(one_run, runs, steps))
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    trial.main(steps)
