"""`statebound test`."""

from statebound.cli.options import AsJson, File
from statebound.errors import SetupError


def test(file: File, as_json: AsJson = False) -> None:
    """Test a machine, with no model and no key."""
    raise SetupError("`statebound test` is not built yet")
