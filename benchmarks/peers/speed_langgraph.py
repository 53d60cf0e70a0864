"""LangGraph with `durability="sync"`, so that each step is stored before the next, and routing by `Command`."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from benchmarks.peers import trial

POOL = 10


class Progress(TypedDict):
    made: int
    wanted: int


def advance(state: Progress) -> Command:
    made = state["made"] + 1
    return Command(update={"made": made}, goto=END if made == state["wanted"] else "advance")


async def async_advance(state: Progress) -> Command:
    return advance(state)


@asynccontextmanager
async def checkpointer(db: str, variant: str) -> AsyncIterator[Any]:
    if db.startswith("postgresql"):
        from langgraph.checkpoint.postgres import PostgresSaver, aio
        from psycopg_pool import AsyncConnectionPool, ConnectionPool

        options = {"min_size": POOL, "kwargs": {"autocommit": True, "prepare_threshold": 0}, "open": False}
        if variant == "async":
            async with AsyncConnectionPool(db, **options) as pool:
                await (saver := aio.AsyncPostgresSaver(pool)).setup()
                yield saver
        else:
            with ConnectionPool(db, **options) as pool:
                (saver := PostgresSaver(pool)).setup()
                yield saver
    elif variant == "async":
        async with AsyncSqliteSaver.from_conn_string(db) as saver:
            yield saver
    else:
        yield SqliteSaver(sqlite3.connect(db, check_same_thread=False))


async def invoke(graph: Any, state: object, name: str, variant: str) -> Any:
    config = {"configurable": {"thread_id": name}, "recursion_limit": 10**6}
    if variant == "async":
        return await graph.ainvoke(state, config, durability="sync")
    return await asyncio.to_thread(partial(graph.invoke, state, config, durability="sync"))


async def steps(db: str, runs: int, steps: int, variant: str) -> dict[str, float]:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(runs))
    async with checkpointer(db, variant) as saver:
        builder = StateGraph(Progress).add_node("advance", async_advance if variant == "async" else advance)
        graph = builder.add_edge(START, "advance").compile(checkpointer=saver)

        async def one_run(name: str, count: int) -> int:
            return (await invoke(graph, {"made": 0, "wanted": count}, name, variant))["made"]

        return await trial.timed(one_run, runs, steps)


async def agent(db: str, url: str, turns: int, variant: str) -> dict[str, float]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def look(query: str) -> str:
        """Look something up."""
        return "Nothing was found."

    model = ChatOpenAI(model="loopback", base_url=url, api_key="none", max_tokens=trial.OUTPUT_TOKENS)
    async with checkpointer(db, variant) as saver:
        graph = create_agent(model, [look], checkpointer=saver)

        async def one_run(name: str, count: int) -> int:
            state = await invoke(graph, {"messages": [("user", str(count))]}, name, variant)
            return sum(message.type == "ai" for message in state["messages"])

        return await trial.timed(one_run, 1, turns)


if __name__ == "__main__":
    trial.main(steps, agent)
