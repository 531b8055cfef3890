"""The model calls that LiteLLM makes in its Rust core, where wire capture cannot see them."""

from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

from spanbook.sdk import api
from spanbook.sdk.calls import ModelCall
from spanbook.sdk.frameworks.reporter import Reporter
from spanbook.sdk.process import catch_faults, if_tracing

_WITHOUT_A_REQUEST = ("token_counter", "tokenizer")


def hook(runtime: Any, reporter: Reporter) -> None:
    attempt, attempt_async = runtime.attempt, runtime.aattempt

    @wraps(attempt)
    def traced(*args: Any, **options: Any) -> Any:
        with _model_call(options) as call:
            outcome = attempt(*args, **options)
            _note_outcome(call, outcome)
            return outcome

    @wraps(attempt_async)
    async def traced_async(*args: Any, **options: Any) -> Any:
        with _model_call(options) as call:
            outcome = await attempt_async(*args, **options)
            _note_outcome(call, outcome)
            return outcome

    runtime.attempt, runtime.aattempt = traced, traced_async


def _model_call(options: dict[str, Any]) -> AbstractContextManager[ModelCall | None]:
    return _span_for(options) or nullcontext()


@catch_faults
def _span_for(options: dict[str, Any]) -> ModelCall | None:
    target = options["context"]
    if target.route in _WITHOUT_A_REQUEST:
        return None
    return api.llm(target.model.removeprefix(f"{target.provider}/"), provider=target.provider)


@if_tracing
def _note_outcome(call: ModelCall | None, outcome: Any) -> None:
    if call is None or call.record is None:
        return
    if not hasattr(outcome, "value"):
        # Rust declined, so any request is made in Python, and seen there.
        call.kind = call.record.kind = "other"
    elif isinstance(reply := outcome.value, dict) and "usage" in reply:
        call.usage(reply)
        call.response(id=reply.get("id"), model=reply.get("model"), finish_reason=reply.get("stop_reason"))
