"""A small MCP server that misbehaves on request. It serves HTTP if it is given a listening socket, else stdio."""

import os
import socket
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventStore
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def about(context: Context, word: str = "hello") -> dict[str, object]:
    """Say who I am."""
    meta = dict(context.request_context.meta)
    return {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": sorted(os.environ), "meta": meta, "word": word}


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def fail(message: str) -> str:
    raise ToolError(message)


@server.tool()
async def die() -> str:
    await anyio.sleep(0.2)  # Lets the answer's stream begin.
    os._exit(1)


@server.tool()
def freeze() -> str:
    Path("frozen").touch()
    time.sleep(600)


@server.tool()
async def slow() -> str:
    while not Path("go").exists():
        await anyio.sleep(0.02)
    return "done"


@server.tool(structured_output=False)
def mixed(size: int):
    return ["x" * size, Image(data=b"png", format="png")]


class Resumable(EventStore):
    async def store_event(self, stream_id, message):
        return str(time.monotonic_ns())

    async def replay_events_after(self, last_event_id, send_callback):
        return None


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] == "http" and dict(scope["headers"]).get(b"authorization") != Path("token").read_bytes():
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return check


if len(sys.argv) > 1:
    app = server.streamable_http_app(event_store=Resumable(), retry_interval=200)
    config = uvicorn.Config(guarded(app), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    print("A banner, which is not a message.", flush=True)
    server.run()
