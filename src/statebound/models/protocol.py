"""What the runtime needs of a model."""

from typing import Literal, Protocol

from statebound.kernel.messages import Reply, Request


class ModelFailure(Exception):
    """A call that gave no reply. The message keeps the provider's own words and holds no key.

    `lost` may have been billed. The others were not: `retry` is worth another try, `auth` and `stop` are not.
    """

    def __init__(
        self, kind: Literal["lost", "retry", "auth", "stop"], message: str, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Client(Protocol):
    async def complete(self, request: Request) -> Reply:
        """Send exactly one request, with no timeout and no retry. Raise only `ModelFailure`."""

    async def close(self) -> None: ...
