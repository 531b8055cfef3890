"""The names that home-made tracers give to fields, kinds and outcomes.

A name is looked up in lower case without its punctuation, so `parent_id`, `parentId` and `Parent-ID` are one.
"""

import re
from functools import lru_cache

from spanbook.model import attrs
from spanbook.model.records import KINDS, STOP_REASONS


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _meanings(names_by_meaning: dict[str, str]) -> dict[str, str]:
    return {squash(name): meaning for meaning, names in names_by_meaning.items() for name in names.split()}


# Fields of the record itself. Where a record has several names for one, the first listed wins.
FIELD_NAMES = {
    "trace": "trace_id trace run_id",
    "span": "span_id span id",
    "parent": "parent_span_id parent_id parent parent_span",
    "name": "name span_name operation_name operation op",
    "kind": "kind span_kind span_type type",
    "start": "start_time_unix_nano start_time start started_at start_at start_ts start_ns start_ms start_time_ms "
    "started begin timestamp ts time",
    "end": "end_time_unix_nano end_time end ended_at end_at end_ts end_ns end_ms end_time_ms finished_at ended",
    "duration_ms": "duration_ms ms elapsed_ms latency_ms dur_ms took_ms",
    "duration_s": "duration_s duration_sec duration_secs duration_seconds elapsed_s elapsed_seconds seconds",
    "duration_us": "duration_us duration_micros",
    "duration_ns": "duration_ns",
    "duration": "duration elapsed latency",
    "status": "status status_code outcome",
    "level": "level severity levelname",
    "event": "event event_name",
    "body": "message msg body",
    "events": "events",
    "links": "links",
    "resource": "resource",
}
FIELDS = _meanings(FIELD_NAMES)
FIELD_RANKS = {name: rank for rank, name in enumerate(FIELDS)}
# Objects whose entries count as the record's own.
NESTS = frozenset({"attributes", "attrs", "fields", "metadata", "meta", "tags", "data", "extra", "properties"})

# `ok`, `failed` and `error` are read by the reader itself, and `usage` holds a provider's object.
ATTRIBUTES = _meanings(
    {
        attrs.REQUEST_MODEL: "model model_name model_id llm.model llm.model_name request_model",
        attrs.PROVIDER: "provider llm.provider",
        attrs.RESPONSE_ID: "response_id",
        attrs.INPUT_TOKENS: "input_tokens prompt_tokens tokens_in in_tokens tokens_input tokens_prompt "
        "usage.input_tokens usage.prompt_tokens llm.input_tokens llm.prompt_tokens",
        attrs.OUTPUT_TOKENS: "output_tokens completion_tokens tokens_out out_tokens tokens_output "
        "tokens_completion usage.output_tokens usage.completion_tokens llm.output_tokens llm.completion_tokens",
        attrs.CACHE_READ_TOKENS: "cached_tokens cache_read_tokens cached_input_tokens",
        attrs.CACHE_WRITE_TOKENS: "cache_write_tokens cache_creation_tokens",
        attrs.REASONING_TOKENS: "reasoning_tokens thinking_tokens",
        # Anthropic's own names, whose input count leaves them out.
        "cache_read_input_tokens": "cache_read_input_tokens",
        "cache_creation_input_tokens": "cache_creation_input_tokens",
        attrs.TOOL_NAME: "tool tool_name",
        attrs.TOOL_CALL_ID: "tool_call_id",
        attrs.TOOL_ARGUMENTS: "args arguments tool_args tool_arguments tool_input",
        attrs.TOOL_RESULT: "result tool_result tool_output",
        attrs.SIDE_EFFECT: "side_effect tool.side_effect",
        attrs.IDEMPOTENCY_KEY: "idempotency_key tool.idempotency_key",
        attrs.ATTEMPT: "attempt",
        attrs.DEPENDS_ON: "depends_on",
        attrs.ERROR_TYPE: "error_type",
        attrs.DECISION: "decision",
        attrs.STOP_REASON: "stop_reason exit_status exit_reason",
        attrs.VERDICT: "verdict",
        attrs.SLICE: "slice",
        attrs.SCENARIO: "scenario",
        attrs.SESSION: "session session_id conversation_id",
        attrs.USER: "user_id",
        attrs.REQUEST: "question",
        attrs.SERVICE: "service service_name",
        attrs.RELEASE: "release service_version",
        attrs.ENVIRONMENT: "environment",
        "ok": "ok tool.ok success tool.success",
        "failed": "is_error tool.is_error failed has_error errored",
        "exit_code": "exit_code returncode",
        "error": "error error_message exception err error_msg error_info exception_message",
        "usage": "usage token_usage usage_metadata tokens",
    }
)

KIND_WORDS = {kind: kind for kind in KINDS} | _meanings(
    {
        "llm": "chat generation model model_call llm_call completion text_completion generate_content inference "
        "embedding embeddings chat_completion chat_model llm_request model_request",
        "tool": "execute_tool tool_call tool_use function function_call tool_execution tool_run",
        "agent": "invoke_agent invoke_workflow workflow task subagent agent_run root session",
        "step": "turn iteration",
        "retrieval": "retriever retrieve",
        "guard": "guardrail",
        "approval": "human",
        "verifier": "evaluator verify",
        "wait": "queue backoff sleep",
    }
)

STOP_WORDS = {squash(reason): reason for reason in STOP_REASONS} | _meanings(
    {
        "done": "end_turn stop completed complete finished success ok final_answer",
        "error": "failed failure exception",
        "interrupted": "cancelled canceled user_interrupt",
        "aborted": "timeout timed_out killed",
        "max_steps": "max_turns max_iterations step_limit",
        "budget_exhausted": "budget budget_exceeded",
    }
)
