"""Which failed calls may have been billed, and which are worth another try."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal

from statebound.models.wire import fields_of, objects_of, text_of
from statebound.values import Json

_OUT_OF_CREDIT = ("insufficient_quota", "billing_hard_limit_reached", "enforced_spend_limit_reached")


def kind_of(status: int, text: str) -> Literal["lost", "retry", "auth", "stop"]:
    """Sort an answer that is no completion."""
    if status in (401, 403):
        return "auth"
    if status == 429 and any(code in text for code in _OUT_OF_CREDIT):
        return "stop"
    # 498 is Groq out of spare capacity. Its tool_use_failed is a malformed call, which the model may not repeat.
    if status in (409, 425, 429, 498, 503, 529) or (status == 400 and '"tool_use_failed"' in text):
        return "retry"
    return "stop" if 300 <= status < 500 and status != 408 else "lost"


def words_of(body: Json) -> str:
    """The provider's own message and code, if the body has one of the usual shapes."""
    outer = next(iter(objects_of(body)), fields_of(body))  # Gemini wraps its errors in a list.
    error = fields_of(outer.get("error")) or outer
    message = text_of(error.get("message")) or text_of(error.get("error")) or text_of(error.get("detail"))
    code = text_of(error.get("code")) or text_of(error.get("type"))
    upstream = text_of(fields_of(error.get("metadata")).get("raw"))  # OpenRouter's own message says little.
    return message and " ".join(filter(None, (message, code and f"({code})", upstream)))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the provider asks for, whether as a number or as a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return None
