"""The outline of a CEL expression, which the CEL library does not show.

It only guides the choice of test values. What an expression gives is always left to the real evaluator.
"""

import ast
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from statebound.machine import cel_text
from statebound.machine.expressions import Expression, ExpressionError
from statebound.values import Json

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
COMPREHENSIONS = ("all", "exists", "exists_one", "filter", "map")

_LEVELS = (("||",), ("&&",), (*COMPARISONS, "in"), ("+", "-"), ("*", "/", "%"))
_BINDING = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_NUMBER = r"0x[\da-fA-F]+u?|\d*\.?\d+(?:[eE][-+]?\d+)?[uU]?"
_TOKEN = re.compile(rf"{cel_text.STRING}|//[^\n]*|`[^`]*`|{_NUMBER}|\w+|[=!<>]=|&&|\|\||\S")
_CONSTANTS = {"true": True, "false": False, "null": None}


class Node(NamedTuple):
    """`op` is an operator, a function (a method's target comes first), or one of these.

    `literal` and `name` have a `value`. `.` selects or indexes, `[]` is a list, and `{}` has keys and values in turn.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Json = None


@lru_cache(maxsize=4096)
def outline(source: str) -> Node:
    """The outline of valid CEL. What is past this reader is `unknown`."""
    try:
        return _Reader(source).expression()
    except (ValueError, SyntaxError, IndexError, RecursionError):
        return Node("unknown")


def holds(condition: Expression, scope: dict[str, Json]) -> bool | None:
    """By the real evaluator. None if it has no value, which is common for values that were only drawn."""
    try:
        return condition.holds(scope)
    except ExpressionError:
        return None


def literal(value: Json) -> Node:
    return Node("literal", value=value)


def balanced(operator: str, operands: list[Node]) -> Node:
    """Hundreds of alternatives, nested one in the next, would be too deep to walk."""
    half = len(operands) // 2
    return (
        Node(operator, (balanced(operator, operands[:half]), balanced(operator, operands[half:])))
        if half
        else operands[0]
    )


class _Reader:
    def __init__(self, source: str) -> None:
        self._rest = ["", *(token for token in reversed(_TOKEN.findall(source)) if not token.startswith("//"))]

    def expression(self) -> Node:
        test = self._binary(0)
        if not self._take("?"):
            return test
        chosen = self.expression()
        self._take(":")
        return Node("?", (test, chosen, self.expression()))

    def _take(self, token: str) -> bool:
        if found := self._rest[-1] == token:
            self._rest.pop()
        return found

    def _binary(self, level: int) -> Node:
        left = self._unary()
        while _BINDING.get(self._rest[-1], -1) >= level:
            operator = self._rest.pop()
            operands = [left, self._binary(_BINDING[operator] + 1)]
            while operator in ("&&", "||") and self._take(operator):
                operands.append(self._binary(_BINDING[operator] + 1))
            left = balanced(operator, operands)
        return left

    def _unary(self) -> Node:
        if self._take("!"):
            return Node("!", (self._unary(),))
        if self._take("-"):
            operand = self._unary()
            return literal(-operand.value) if operand.op == "literal" else Node("-", (literal(0), operand))
        node = self._primary()
        while self._rest[-1] in (".", "["):
            bracket = self._rest.pop() == "["
            self._take("?")
            if bracket:
                node = Node(".", (node, *self._until("]")))
            else:
                name = self._rest.pop().strip("`")
                node = Node(name, (node, *self._until(")"))) if self._take("(") else Node(".", (node, literal(name)))
        return node

    def _primary(self) -> Node:
        token = self._rest.pop()
        if token in (".", "?"):
            return self._primary()
        if token == "(":
            return self._until(")")[0]
        if token in ("[", "{"):
            return Node("[]", self._until("]")) if token == "[" else Node("{}", self._until("}"))
        if token[-1] in "\"'":
            with warnings.catch_warnings(action="ignore"):
                return literal(ast.literal_eval(token.lstrip("bB")))
        if re.fullmatch(_NUMBER, token):
            return literal(ast.literal_eval(token.rstrip("uU")))
        if token in _CONSTANTS:
            return literal(_CONSTANTS[token])
        return Node(token, self._until(")")) if self._take("(") else Node("name", value=token)

    def _until(self, closing: str) -> tuple[Node, ...]:
        members = []
        while not self._take(closing):
            members.append(self.expression())
            if not self._take(","):
                self._take(":")
        return tuple(members)
