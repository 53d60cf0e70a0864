"""What the three protocols share: making a history acceptable, and reading a reply that cannot be trusted."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol

import msgspec
from msgspec.structs import replace

from statebound import limits
from statebound.errors import InputError
from statebound.kernel.messages import Call, Message, Prompt, Reply, Request, Usage
from statebound.machine.spec import Model
from statebound.values import Json, clean, clean_text, encode

_ILLEGAL_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_NAME_CHARACTERS = 64
_CREDIBLE_TOKENS = range(2**40)

# Claude and DeepSeek refuse a forced tool call while they think, and the newest Claude models always do.
_REFUSES_FORCING = re.compile("claude|deepseek", re.IGNORECASE)


class Dialect(Protocol):
    """One protocol, as a module of pure functions."""

    PATH: str

    def write(self, model: Model, request: Request) -> dict[str, Json]:
        """The body, settings included. A field that is None is not sent."""

    def read(self, body: dict[str, Json]) -> Reply | None:
        """None if the body is no completion."""


def history(messages: Sequence[Message]) -> Iterator[Message]:
    """Leave out empty replies and join neighbouring prompts, since some providers refuse either."""
    spoken = (each for each in messages if not isinstance(each, Reply) or each.calls or each.text.strip())
    for kind, run in groupby(spoken, type):
        if kind is Prompt:
            yield Prompt(not_blank("\n\n".join(prompt.text for prompt in run)))
        else:
            yield from run


def not_blank(text: str) -> str:
    return text if text.strip() else "(empty)"


def legal_name(call: Call) -> str:
    """Providers refuse a history with a name that they would not accept for a tool, though their model wrote it."""
    return _ILLEGAL_IN_NAME.sub("_", call.name[:_NAME_CHARACTERS]) or "unnamed"


def legal_arguments(call: Call) -> str:
    """Likewise for arguments that are no JSON object. The call's result tells the model what was wrong with them."""
    try:
        return call.arguments if isinstance(msgspec.json.decode(call.arguments), dict) else "{}"
    except (msgspec.DecodeError, RecursionError):
        return "{}"


def can_force_call(model: Model) -> bool:
    """Whether the request may demand a tool call. A router or Ollama can stand for any model, so they are not asked."""
    return model.provider not in ("openrouter", "ollama") and not _REFUSES_FORCING.search(model.name)


def fields_of(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def objects_of(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(value: Json) -> str:
    return clean_text(value) if isinstance(value, str) else ""


def call_of(id: Json, name: Json, arguments: Json, native: Json = None) -> Call:
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    return Call(text_of(id), text_of(name), text_of(arguments), native)


def are_counts(*values: Json) -> bool:
    return all(type(value) is int and value in _CREDIBLE_TOKENS for value in values)


def usage_of(input: Json, output: Json, cache_read: Json, cache_write: Json) -> Usage | None:
    counts = (input, output, cache_read, cache_write)
    return Usage(*counts) if are_counts(*counts) and any(counts) else None


def inclusive_usage_of(prompt: Json, output: Json, total: Json, cache_read: Json, cache_write: Json) -> Usage | None:
    """OpenAI's way of counting: the prompt includes the cache. Some servers show reasoning only in the total."""
    total, cache_read, cache_write = total or 0, cache_read or 0, cache_write or 0
    if not are_counts(prompt, output, total, cache_read, cache_write):
        return None
    return usage_of(prompt - cache_read - cache_write, max(output, total - prompt), cache_read, cache_write)


def storable(reply: Reply) -> Reply:
    """Clean what is native. Of a reply past the limits only the usage is kept, since it is billed all the same."""
    too_large = Reply(usage=reply.usage, cut_off=True)
    if len(reply.calls) > limits.CALLS_PER_REPLY:
        return too_large
    try:
        calls = tuple(replace(call, native=clean(call.native)) for call in reply.calls)
        reply = replace(reply, calls=calls, native=clean(reply.native))
    except InputError:
        return too_large
    return reply if len(encode(reply)) <= limits.VALUE_BYTES else too_large
