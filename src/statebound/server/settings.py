"""How a server is set up."""

from dataclasses import dataclass, field

from statebound import limits


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`token` is an operator's. `public_url` is where others reach the server, if not at the address that it binds."""

    host: str = "127.0.0.1"
    port: int = 0
    public_url: str | None = None
    token: str | None = field(default=None, repr=False)
    concurrency: int = 64
    requests_per_second: int = limits.REQUESTS_PER_SECOND
