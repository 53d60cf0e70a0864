"""A network between a store and its database that fails at a chosen moment."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    """Set `lose` to "request" or "answer", and that half of the next commit that changes anything is lost.

    The client's connection is then cut, and the server is not told.
    """

    def __init__(self, port):
        self._port = port
        self._writers, self._tasks = [], []
        self.lose = None
        self.lost = asyncio.Event()
        self.open = asyncio.Event()
        self.open.set()

    async def _serve(self, from_client, to_client):
        self._tasks.append(asyncio.current_task())
        self._writers.append(to_client)
        await self.open.wait()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers.append(to_server)
        losing = None

        async def requests():
            nonlocal losing
            while data := await from_client.read(1 << 20):
                if self.lose and b"INTO receipts" in data:
                    losing, self.lose = self.lose, None
                if losing == "request":
                    return self._cut(to_client)
                to_server.write(data)
            return None if losing else to_server.close()

        async def answers():
            while data := await from_server.read(1 << 20):
                if not losing:
                    to_client.write(data)
                elif b"COMMIT" in data:
                    self._cut(to_client)
            to_client.close()

        await asyncio.gather(requests(), answers(), return_exceptions=True)

    def _cut(self, to_client):
        to_client.close()
        self.lost.set()


@asynccontextmanager
async def relayed(cluster, url):
    """The relay, and the URL that goes through it."""
    relay = Relay(cluster.port)
    server = await asyncio.start_server(relay._serve, "127.0.0.1", 0)
    try:
        yield relay, url.replace(f":{cluster.port}/", f":{server.sockets[0].getsockname()[1]}/")
    finally:
        server.close()
        for writer in relay._writers:
            writer.close()
            with suppress(OSError):
                await writer.wait_closed()
        await asyncio.gather(*relay._tasks, return_exceptions=True)
