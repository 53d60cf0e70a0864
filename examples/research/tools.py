"""The staff handbook of an imaginary company."""

import re

from statebound import ToolError

HANDBOOK = [
    "[H-1] Working abroad: you may work from another country for up to 30 days a year, if your manager agrees.",
    "[H-2] Travel costs: we pay for travel to customers and to our offices, and for no other travel.",
    "[H-3] Equipment: your laptop is insured at home and abroad. Report a loss within two days.",
    "[H-4] Holidays: you have 28 days a year, and may carry five of them over.",
]


def search(topic: str) -> list[str]:
    """Find the passages on a topic, the best match first."""
    words = re.findall(r"\w{4,}", topic.lower())
    hits = {passage: sum(word in passage.lower() for word in words) for passage in HANDBOOK}
    if not any(hits.values()):
        raise ToolError(f"the handbook says nothing of {topic}", reason="not_found")
    return sorted((passage for passage in hits if hits[passage]), key=lambda passage: -hits[passage])
