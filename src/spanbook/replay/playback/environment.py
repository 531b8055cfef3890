"""The surroundings of a replay, in which a program needs no key and leaves nothing in the user's store."""

import msgspec

from spanbook.settings import NO_ENDPOINT, Settings, in_folder

# Clients refuse to start without a key. These also replace real ones, so that nothing unguarded can spend.
_KEYS = (
    "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY",
    "DEEPSEEK_API_KEY", "OPENROUTER_API_KEY", "GROQ_API_KEY", "MISTRAL_API_KEY", "XAI_API_KEY",
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
)  # fmt: skip

# A replay is no run for other tracing services.
NO_OTHER_TRACING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}
# LiteLLM fetches its price list in native code, which the sandbox does not see. Older versions know only the second.
NO_DOWNLOADS = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
ENVIRONMENT = dict.fromkeys(_KEYS, "spanbook-replay") | NO_OTHER_TRACING | NO_DOWNLOADS


def in_scratch(settings: Settings, home: str) -> Settings:
    """Point settings at a scratch store, so that spans never reach the user's store or collector."""
    return msgspec.structs.replace(in_folder(settings, home), record=False, endpoint=NO_ENDPOINT)
