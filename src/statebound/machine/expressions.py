"""CEL expressions, and prompts that hold them between double braces."""

from collections.abc import Mapping

from statebound.values import Json


class ExpressionError(Exception):
    """An expression has no value, or one of the wrong type or size. The message quotes it."""


class Expression:
    source: str

    def evaluate(self, scope: Mapping[str, Json]) -> Json:
        raise NotImplementedError

    def holds(self, scope: Mapping[str, Json]) -> bool:
        raise NotImplementedError


class Template:
    source: str

    def render(self, scope: Mapping[str, Json]) -> str:
        raise NotImplementedError
