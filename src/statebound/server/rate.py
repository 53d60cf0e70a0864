"""A limit on the rate of requests: a token bucket for each client."""

import time
from collections import OrderedDict
from collections.abc import Callable

from statebound import limits


class Rate:
    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second = per_second
        self._clock = clock
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def admits(self, client: str) -> bool:
        now = self._clock()
        # A full bucket is the same as none, so only clients seen in the last moments take up memory.
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(client, now), now) + 1 / self.per_second
        if full_at > now + limits.BURST_SECONDS:
            return False
        self._full_at[client] = full_at
        self._full_at.move_to_end(client)
        return True
