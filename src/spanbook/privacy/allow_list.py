"""The allow-list: how the redactor treats an attribute, by its name."""

from fnmatch import fnmatchcase
from typing import Literal

from spanbook.model import attrs
from spanbook.model.activities import BACKGROUND, OF_RUN, OUTSIDE_RUN, SHARED
from spanbook.privacy.rules import rule_for_key
from spanbook.privacy.secret_names import secrecy

Treatment = Literal[
    "keep", "labels", "numbers", "line", "error", "error_type", "stack", "content", "hash", "by_key", "by_value",
    "user", "drop",
]  # fmt: skip

# What `minimal` keeps: structure, statuses, and what a call cannot be counted once or priced without.
_STRUCTURE = frozenset(
    {
        attrs.SERVICE, attrs.RELEASE, attrs.ENVIRONMENT, attrs.OPERATION, attrs.PROVIDER, attrs.REQUEST_MODEL,
        attrs.RESPONSE_MODEL, attrs.RESPONSE_ID, attrs.FINISH_REASONS, attrs.SERVICE_TIER, attrs.TOOL_CALL_ID,
        attrs.SIDE_EFFECT, attrs.ERROR_CLASS, attrs.GAVE_UP, attrs.RETRY_FALLBACK, attrs.DEPENDS_ON,
        attrs.DECISION, attrs.STOP_REASON, attrs.VERDICT, attrs.PIN, attrs.ASKED_TIER, OF_RUN, OUTSIDE_RUN,
        attrs.PROGRAM_KEEPS, attrs.COLLECTOR_KEEPS, attrs.IMPORT_KEEPS, attrs.SENDS_CONTENT, attrs.FRAMEWORK,
        SHARED, BACKGROUND,
    }
)  # fmt: skip
# Configuration names these, so they may have spaces. Any of the others could be given a model's words.
_DEPLOYMENT = (attrs.SERVICE, attrs.RELEASE, attrs.ENVIRONMENT, attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL, attrs.PIN)

_METADATA = frozenset(
    {
        attrs.SESSION, attrs.AGENT_NAME, attrs.WORKFLOW_NAME, attrs.ROUTE, attrs.TOOL_NAME, attrs.TOOL_REQUESTS,
        attrs.TOOL_ANSWERS, attrs.IDEMPOTENCY_KEY, attrs.TIMEOUT_LAYER, attrs.UNRECOGNISED, attrs.TOOL_SIZES,
        attrs.SLICE, attrs.SCENARIO, attrs.TASK, attrs.PROJECT, attrs.PROMPT_PREFIX,
        "service.namespace", "service.instance.id", "host.name", "host.arch", "os.type", "cloud.provider",
        "cloud.region", "k8s.namespace.name", "k8s.pod.name", "process.runtime.name", "process.runtime.version",
        "telemetry.sdk.language", "telemetry.sdk.name", "telemetry.sdk.version",
        "code.function.name", "code.file.path", "http.request.method", "http.route", "url.scheme",
        "rpc.system", "rpc.service", "rpc.method", "db.system.name", "db.operation.name",
        "gen_ai.agent.id", "gen_ai.agent.version", "gen_ai.tool.type", "gen_ai.output.type",
        "gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.data_source.id", "gen_ai.request.reasoning.level",
        "gen_ai.evaluation.name", "gen_ai.evaluation.score.label", "openai.api.type",
        "anthropic.message.stop_reason", attrs.MCP_METHOD, "mcp.session.id", "mcp.protocol.version",
    }
)  # fmt: skip

# Counts, times and flags. Text under one of these names is not what the name promises, and is content.
_NUMBERS = frozenset(
    {
        attrs.TTFT_SECONDS, attrs.COMPACTED, attrs.HTTP_STATUS, attrs.CACHED_LOCALLY, attrs.CONTEXT_WINDOW,
        attrs.FOUND_NOTHING, attrs.MARKS_EMPTY, attrs.BY_LANGCHAIN,
        attrs.NEARNESS, attrs.TOOL_OK, attrs.EXPECTED_FAILURE, attrs.ATTEMPT, attrs.RETRY_DELAY_MS,
        attrs.RETRY_BUDGET_MS, attrs.LOGICAL_OPERATIONS, attrs.SLEPT_MS, attrs.TTFB_SECONDS,
        attrs.GENERATION_SECONDS, attrs.COPY, attrs.HELPER, attrs.INFERRED, attrs.LOOP_BLOCKED_MS,
        attrs.CUT_SHORT, attrs.EXIT_CODE, attrs.STREAM, attrs.END_ONLY, attrs.PROMPT_OPENS,
        attrs.SAMPLE_WEIGHT, attrs.SAMPLED_OUT, attrs.TOOL_CONVERSATION, attrs.TOOL_FORCED,
        attrs.SYSTEM_BYTES, attrs.CONTEXT_BYTES, attrs.PROMPT_CONTINUES, attrs.ERROR_LITERAL,
        attrs.FAILURE_INFERRED, attrs.OUTCOME_UNKNOWN, attrs.UNNUMBERED_ATTEMPT, attrs.READ_ONLY,
        "server.port", "process.pid", "code.line.number", "exception.escaped", "operation.cost",
        "gen_ai.evaluation.score.value", "gen_ai.request.max_tokens",
        "gen_ai.request.temperature", "gen_ai.request.top_p", "gen_ai.request.top_k", "gen_ai.request.seed",
        "gen_ai.request.frequency_penalty", "gen_ai.request.presence_penalty", "gen_ai.request.choice.count",
    }
)  # fmt: skip
_NUMBER_PREFIXES = (
    "gen_ai.usage.", "gen_ai.aggregated_usage.", "anthropic.usage.", "spanbook.usage.", "spanbook.budget.",
    "llm.token_count.", "llm.cost.", "ai.usage.", "ai.settings.", "pydantic_ai.cache.", "pydantic_ai.tool.retry.",
    "codex.usage.", "codex.turn.token_usage.",
)  # fmt: skip

# Content whoever sets it, and whatever `keep` says.
_CONTENT = frozenset(
    {
        attrs.INPUT_MESSAGES, attrs.OUTPUT_MESSAGES, attrs.SYSTEM_INSTRUCTIONS, attrs.TOOL_DEFINITIONS,
        attrs.TOOL_ARGUMENTS, attrs.TOOL_RESULT, attrs.REQUEST, attrs.ERROR_TEXT, "input.value", "output.value",
        "langfuse.observation.input", "langfuse.observation.output", "langfuse.trace.input", "langfuse.trace.output",
        "traceloop.entity.input", "traceloop.entity.output", "mlflow.spanInputs", "mlflow.spanOutputs", "ai.prompt",
        "ai.response.text", "ai.response.reasoning", "ai.response.object", "ai.response.toolCalls",
        "pydantic_ai.all_messages", "logfire.msg",
    }
)  # fmt: skip
_CONTENT_PREFIXES = (
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.retrieval.",
    "llm.input_messages",
    "llm.output_messages",
    "llm.prompts",
    "llm.choices",
    "retrieval.documents",
    "reranker.input_documents",
    "reranker.output_documents",
    "embedding.embeddings",
)

_SPECIAL: dict[str, Treatment] = {
    attrs.EXCEPTION_MESSAGE: "error",
    "error.message": "error",
    attrs.ERROR_TYPE: "error_type",
    attrs.EXCEPTION_TYPE: "error_type",
    attrs.REASON: "line",
    attrs.ARGUMENT_HASHES: "hash",
    attrs.COMMAND_HASH: "hash",
    attrs.REQUEST_HASH: "hash",
    attrs.STACK: "stack",
    attrs.USER: "user",
    "enduser.id": "user",
    "user.name": "user",
    "user.full_name": "user",
}


def is_known_content(key: str) -> bool:
    return key in _CONTENT or (key.startswith(_CONTENT_PREFIXES) and key not in _METADATA)


def treatment(key: str, *, own: bool, minimal: bool, keep: tuple[str, ...]) -> Treatment:
    """How to treat an attribute. `own` says that the user set it through Spanbook's SDK."""
    if key in _STRUCTURE:
        return "labels" if minimal and key not in _DEPLOYMENT else "keep"
    if key in _NUMBERS or key.startswith(_NUMBER_PREFIXES):
        return "numbers"
    if minimal:
        # Its presence is a status: without it, a safe retry of a write would look unsafe.
        return "user" if key == attrs.IDEMPOTENCY_KEY else "drop"
    if key in _SPECIAL:
        return _SPECIAL[key]
    if key in _METADATA or key.startswith((attrs.VERSION_PREFIX, attrs.SOURCE_PREFIX)):
        return "keep"
    if is_known_content(key):
        return "content"
    if rule_for_key(key):
        return "by_key"
    if not own and not any(fnmatchcase(key, pattern) for pattern in keep):
        return "content"
    return "by_value" if secrecy(key) else "keep"
