"""A model's `settings` are passed on as they are, except for those that would void the hard cap or leak a secret."""

import re
from collections.abc import Iterator, Mapping

from statebound.values import Json

_REFUSED = {
    "changes which model answers: name it in `model`": "model models route fallbacks",
    "changes the conversation, which the runtime counts: use a state's `prompt` and `system`": (
        "messages input prompt system instructions conversation previous_response_id thread context_management "
        "compaction cached_content chat_template preset"
    ),
    "changes the tools: list them in a state's `tools`": "tools functions function_call",
    "turns on work at the provider whose cost has no bound: use a tool of your own": (
        "web_search_options search_parameters search_settings enable_search plugins mcp_servers container "
        "data_sources compound_custom connectors"
    ),
    "turns on images, audio or files, whose cost has no bound": (
        "modalities audio image images image_config files documents attachments"
    ),
    "changes how many replies are billed": "n best_of candidate_count n_cmpl prediction",
    "changes how the reply is delivered": "stream stream_options background",
    "changes the output cap: use `max_output_tokens` beside `model`": (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict num_predict"
    ),
    "changes prompt caching, which the runtime sets up and prices": "cache_control",
    "is an option of an SDK, not of the request: give the request's fields directly": "extra_query timeout max_retries",
}
_WHY = {key: why for why, keys in _REFUSED.items() for key in keys.split()}

# Some servers take further request fields inside these.
_ENVELOPES = {"extra_body", "google", "options", "generation_config"}

_SECRET_NAME = re.compile(r"(.*_)?(api_?key|secret|password|authorization|headers|(access|auth|api)_token)|token")
_SECRET_TEXT = re.compile(r"(sk-|gsk_|AIza|Bearer )[\w.-]{20,}")

_AT_LIST_PRICE = {
    "service_tier": ("auto", "default", "flex", "on_demand", "standard", "standard_only"),
    "speed": ("standard",),
    "inference_geo": ("global",),
    "prompt_cache_options": (),
}


def refusals(settings: Mapping[str, Json]) -> Iterator[str]:
    """A message for each setting that cannot be passed on."""
    for key, value in settings.items():
        name = _snake_case(key)
        if _holds_secret({key: value}):
            yield f"the setting `{key}` would put a secret in the journal: name the key's variable in `api_key_env`"
        elif name in _WHY:
            yield f"the setting `{key}` {_WHY[name]}"
        elif name in _ENVELOPES and isinstance(value, Mapping):
            yield from refusals(value)
            for inner in surcharges(value):
                yield f"the setting `{inner}` changes the price: give it directly under `settings`"


def surcharges(settings: Mapping[str, Json]) -> list[str]:
    """The settings that can make a token dearer than its list price."""
    return [key for key, usual in _AT_LIST_PRICE.items() if settings.get(key) not in (None, *usual)]


def _holds_secret(value: Json) -> bool:
    if isinstance(value, Mapping):
        # A name counts only beside text or headers: in a schema, a property may well be called "password".
        return any(
            (_SECRET_NAME.fullmatch(_snake_case(key)) and (isinstance(member, str) or key.endswith("headers")))
            or _holds_secret(member)
            for key, member in value.items()
        )
    if isinstance(value, list | tuple):
        return any(map(_holds_secret, value))
    return isinstance(value, str) and _SECRET_TEXT.match(value) is not None


def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
