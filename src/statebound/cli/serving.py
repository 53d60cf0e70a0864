"""`statebound serve` and `statebound token`."""

from statebound.cli.options import AsJson, Db, Files
from statebound.errors import SetupError


def serve(files: Files, db: Db = None, as_json: AsJson = False) -> None:
    """Serve the HTTP API and the console, with a worker."""
    raise SetupError("`statebound serve` is not built yet")


def token(db: Db = None, as_json: AsJson = False) -> None:
    """Manage the tokens of the HTTP API."""
    raise SetupError("`statebound token` is not built yet")
