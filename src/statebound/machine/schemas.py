"""The JSON Schemas that a machine holds: for its input, an agent's result, a callback's payload."""

from statebound.values import Json


class Schema:
    document: Json

    def problem(self, value: Json) -> str | None:
        """Why `value` does not fit, or None if it does."""
        raise NotImplementedError
