"""Pieces of messages. Whatever they quote is cut short, so that no file or value can flood one."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_LISTED = 20


def shortened(text: str, most: int = 60) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:most])
    return shown + "…" if len(text) > most else shown


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def listed(names: Iterable[str]) -> str:
    first = [shortened(name) for name in islice(names, _LISTED + 1)]
    return ", ".join(first[:_LISTED]) + (", …" if len(first) > _LISTED else "")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append, with its leading space, or "" if nothing is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    near = get_close_matches(name[:80].casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[near[0]])}?" if near else ""
