"""Whether one CEL condition implies another, where that shows in its text. A "no" means only that it does not show."""

import re

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|&&|\|\||[?()\[\]{}]""")
_HARD_TO_SPLIT = re.compile(r"""\\|//|'''|\"\"\"|`""")
_THRESHOLD = re.compile(r"([A-Za-z_][\w.]*)\s*([<>])(=?)\s*(-?[0-9]{1,15}(?:\.[0-9]+)?)")


def implies(premise: str, conclusion: str) -> bool:
    """True if `conclusion` surely holds whenever `premise` does."""
    return all(
        any(all(any(_follows(fact, goal) for fact in facts) for goal in goals) for goals in _alternatives(conclusion))
        for facts in _alternatives(premise)
    )


def _alternatives(source: str) -> list[list[str]]:
    """`a && b || c` as `[[a, b], [c]]`. What is in brackets stays whole."""
    if _HARD_TO_SPLIT.search(source):
        return [[source]]
    alternatives: list[list[str]] = [[]]
    depth = start = 0
    for token in _TOKEN.finditer(source):
        text = token[0]
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        if depth == 0 and text == "?":
            return [[source]]
        if depth == 0 and text in ("&&", "||"):
            alternatives[-1].append(source[start : token.start()].strip())
            start = token.end()
            if text == "||":
                alternatives.append([])
    alternatives[-1].append(source[start:].strip())
    return alternatives


def _follows(fact: str, goal: str) -> bool:
    if fact in (goal, "false") or goal == "true":
        return True
    known, wanted = _THRESHOLD.fullmatch(fact), _THRESHOLD.fullmatch(goal)
    if not known or not wanted or known.group(1, 2) != wanted.group(1, 2):
        return False
    sign = 1 if known[2] == ">" else -1
    return (sign * float(known[4]), not known[3]) >= (sign * float(wanted[4]), not wanted[3])
