"""What is read off the text of an expression, since the CEL library does not show its syntax tree."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from statebound import limits
from statebound.values import Json

IN_ORDER = "_in_order_"
"""A method that gives a list as it is, and a map's keys sorted, once it has held their size to the limits."""

STRING = "|".join(
    [rf"[bB]?[rR]{quote}(?s:.*?){quote}" for quote in ('"""', "'''")]
    + [rf"[bB]?{quote}(?s:\\.|[^\\])*?{quote}" for quote in ('"""', "'''")]
    + [rf"[bB]?[rR]{quote}[^{quote}\n]*{quote}" for quote in "\"'"]
    + [rf"[bB]?{quote}(?:\\.|[^\\{quote}\n])*{quote}" for quote in "\"'"]
)
_TOKEN = re.compile(rf"{STRING}|//[^\n]*|`[^`]*`|\w+|\S")
_TEMPLATE_TOKEN = re.compile(rf"{STRING}|\w+|\S")
_PLAIN_STRING = re.compile(r""""[^"\\]*"|'[^'\\]*'""")

_GIVE_LISTS = ("map", "filter")
_COMPREHENSIONS = (*_GIVE_LISTS, "all", "exists", "exists_one")
_BINDERS = (*_COMPREHENSIONS, "optMap", "optFlatMap")


@dataclass
class Use:
    """The members of a variable that an expression names, and whether it may reach others too."""

    members: set[str] = field(default_factory=set)
    whole: bool = False

    def part_of(self, value: Json) -> Json:
        if not isinstance(value, Mapping):
            return value
        return dict(value) if self.whole else {name: value[name] for name in self.members if name in value}


def uses(source: str, variables: tuple[str, ...]) -> dict[str, Use]:
    """How `source` uses each of the variables that it mentions."""
    words = ["", "", *(token[0] for token in _tokens(source)), "", "", "", ""]
    found: dict[str, Use] = {}
    shadowed = set()
    for at, word in enumerate(words):
        if word not in variables or _is_member(words[at - 2], words[at - 1]):
            continue
        if words[at - 1] == "(" and words[at - 2] in _BINDERS:
            shadowed.add(word)
        use = found.setdefault(word, Use())
        if (member := _member(words[at + 1 : at + 5])) is None:
            use.whole = True
        else:
            use.members.add(member)
    # In `input.log.all(event, event.ok)`, `ok` is not a member of the run's `event`.
    return found | {name: Use(whole=True) for name in shadowed}


def in_order(source: str) -> str:
    """Make each comprehension visit a map's keys in sorted order. CEL's own order differs from process to process."""
    tokens = _tokens(source)
    pieces, done = [], 0
    calls: list[str] = []
    just_closed = ""
    for at, token in enumerate(tokens):
        if token[0] == ")":
            just_closed = calls.pop()
        elif token[0] == "(":
            method = tokens[at - 1][0] if at >= 3 and tokens[at - 2][0] == "." else ""
            calls.append(method)
            # What `map` or `filter` gives is in order already. Another `map` could multiply it, so it is measured.
            if method == "map" or (
                method in _COMPREHENSIONS and not (tokens[at - 3][0] == ")" and just_closed in _GIVE_LISTS)
            ):
                pieces += [source[done : tokens[at - 2].start()], f".{IN_ORDER}()"]
                done = tokens[at - 2].start()
    return "".join([*pieces, source[done:]])


def loop_bodies(source: str) -> str:
    """The parts of `source` that a comprehension evaluates once for each item."""
    words = [token[0] for token in _tokens(source)]
    inside, depth = [], 0
    for before, word in pairwise(words):
        if depth or (word == "(" and before in _COMPREHENSIONS):
            inside.append(word)
            depth += {"(": 1, ")": -1}.get(word, 0)
    return " ".join(inside)


def closing_braces(template: str, start: int) -> int | None:
    """Where the `}}` stands that ends the expression at `start`. Braces in its strings and maps are passed over."""
    depth = 0
    for token in _TEMPLATE_TOKEN.finditer(template, start, start + 2 * limits.EXPRESSION_CHARACTERS):
        if depth <= 0 and template.startswith("}}", token.start()):
            return token.start()
        if token[0] in ("'", '"'):
            break
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    return None


def _tokens(source: str) -> list[re.Match[str]]:
    return [token for token in _TOKEN.finditer(source) if not token[0].startswith("//")]


def _is_member(second_last: str, last: str) -> bool:
    """Whether a name after these two words is a member of something. A leading dot, as in `.input`, selects nothing."""
    follows_value = re.search(r"""[\w)\]}"'`]$""", second_last) is not None and second_last != "in"
    return (last == "." and follows_value) or (second_last, last) == (".", "?")


def _member(following: list[str]) -> str | None:
    """The member that the words after a variable select, if they plainly select one."""
    match [following[0], *following[2 if following[1] == "?" else 1 :]]:
        case [".", name, after, *_] if after != "(":
            return name.strip("`")
        case ["[", text, "]", *_] if _PLAIN_STRING.fullmatch(text):
            return text[1:-1]
    return None
