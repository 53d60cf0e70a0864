"""Whether one CEL condition implies another, where that shows in its text. A "no" means only that it does not show."""

import re
from functools import lru_cache

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|&&|\|\||[?()\[\]{}]""")
_HARD_TO_SPLIT = re.compile(r"""\\|//|'''|\"\"\"|`""")
_THRESHOLD = re.compile(r"([A-Za-z_][\w.]*)\s*([<>])(=?)\s*(-?[0-9]{1,15}(?:\.[0-9]+)?)")


@lru_cache(maxsize=4096)
def implies(premise: str, conclusion: str) -> bool:
    """True if `conclusion` surely holds whenever `premise` does."""
    (joined_facts, facts), (joined_goals, goals) = _operands(premise), _operands(conclusion)
    if facts == goals and joined_facts == joined_goals:
        return True
    if joined_facts == "||":
        return all(implies(fact, conclusion) for fact in facts)
    if joined_goals == "&&":
        return all(implies(premise, goal) for goal in goals)
    if joined_goals == "||" and any(implies(premise, goal) for goal in goals):
        return True
    if joined_facts == "&&":
        return any(implies(fact, conclusion) for fact in facts)
    return joined_goals is None and _follows(facts[0], goals[0])


@lru_cache(maxsize=4096)
def _operands(source: str) -> tuple[str | None, tuple[str, ...]]:
    """The outermost `||` or `&&` and what it joins, or else None and the whole, less any parentheses around it."""
    source = source.strip()
    outer, depth = [], 0
    for token in () if _HARD_TO_SPLIT.search(source) else _TOKEN.finditer(source):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0:
            outer.append(token)
    if source.startswith("(") and outer and outer[0].end() == len(source):
        return _operands(source[1:-1])
    texts = {token[0] for token in outer}
    if "?" in texts or not texts & {"||", "&&"}:
        return None, (source,)
    operator = "||" if "||" in texts else "&&"
    cuts = [0, *(at for token in outer if token[0] == operator for at in token.span()), len(source)]
    return operator, tuple(source[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True))


def _follows(fact: str, goal: str) -> bool:
    if fact in (goal, "false") or goal == "true":
        return True
    known, wanted = _THRESHOLD.fullmatch(fact), _THRESHOLD.fullmatch(goal)
    if not known or not wanted or known.group(1, 2) != wanted.group(1, 2):
        return False
    sign = 1 if known[2] == ">" else -1
    return (sign * float(known[4]), not known[3]) >= (sign * float(wanted[4]), not wanted[3])
