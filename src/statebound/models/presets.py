"""The providers that a machine can name. Another one is one more row."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Api: TypeAlias = Literal["chat", "responses", "messages"]


@dataclass(frozen=True, slots=True)
class Preset:
    """`prices` is the provider's id in genai-prices. `url_env` moves the address, as in the provider's SDK."""

    url: str | None
    key_env: str | None
    api: Api
    output_cap_field: Literal["max_tokens", "max_completion_tokens"]
    prices: str | None
    url_env: str | None = None


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "responses", "max_completion_tokens", "openai", "OPENAI_BASE_URL"
    ),
    "anthropic": Preset(
        "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "messages", "max_tokens", "anthropic", "ANTHROPIC_BASE_URL"
    ),
    "azure": Preset(None, "AZURE_OPENAI_API_KEY", "chat", "max_completion_tokens", "azure", "AZURE_OPENAI_ENDPOINT"),
    "deepseek": Preset("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "chat", "max_tokens", "deepseek"),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "chat", "max_tokens", "google"
    ),
    "groq": Preset("https://api.groq.com/openai/v1", "GROQ_API_KEY", "chat", "max_completion_tokens", "groq"),
    "mistral": Preset("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "chat", "max_tokens", "mistral"),
    "ollama": Preset("http://localhost:11434/v1", None, "chat", "max_tokens", None),
    "openrouter": Preset("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "chat", "max_tokens", "openrouter"),
}
