"""An event as a message for Slack's incoming webhooks.

Whatever a model, a tool or a customer wrote goes in `plain_text`, escaped, so it cannot mention, link or format.
"""

import html
import re

from statebound.values import Json, as_text

_SECTION_CHARACTERS = 3000
_REASONS_NAMED = 5


def message(event: dict[str, Json]) -> dict[str, Json] | None:
    """None for a wait that is for a program, whose callback address must not reach a channel."""
    if event["type"] == "run.waiting" and event["data"]["wait"]["kind"] != "approval":
        return None
    headline, lines = _wording(event["type"], event["data"])
    body = {"type": "plain_text", "text": _escaped("\n".join((headline, *lines))), "emoji": False}
    link = {"type": "mrkdwn", "text": f"<{_escaped(event['data']['url'])}|Open in Statebound>"}
    return {
        "text": _escaped(headline),
        "blocks": [{"type": "section", "text": body}, {"type": "section", "text": link}],
        "unfurl_links": False,
    }


def _wording(kind: str, data: dict[str, Json]) -> tuple[str, list[str]]:
    """The headline is read as markup in Slack's own notifications, so it holds only the machine file's words."""
    name = data["machine"]
    if kind == "run.waiting":
        wait = data["wait"]
        asked = f"Call: {wait['tool']} {as_text(wait['args'])}" if "tool" in wait else wait.get("prompt", "")
        return f"{name} needs an approval", [f"Job: {data['job']}", f"Expires: {wait['expires_at']}", asked]
    if kind == "run.ended":
        lines = [f"Job: {data['job']}", f"Reason: {data['reason'] or 'none given'}", data["recommended_action"]]
        return f"{name} ended in {data['outcome']}", lines
    counted = (
        f"{data['not_done']} of {data['ended']} runs did not reach done in {data['window_seconds'] // 60} minutes."
    )
    if kind == "alert.resolved":
        return f"{name} is back under its alert rate", [counted]
    reasons = [f"{each['runs']} × {each['outcome']}: {each['reason']}" for each in data["reasons"][:_REASONS_NAMED]]
    return f"Too many runs of {name} are not reaching done", [counted, *reasons]


def _escaped(text: str) -> str:
    """Slack refuses a whole message if one section is too long."""
    escaped = html.escape(text, quote=False)
    if len(escaped) <= _SECTION_CHARACTERS:
        return escaped
    return re.sub(r"&\w*$", "", escaped[: _SECTION_CHARACTERS - 1]) + "…"
