"""DSPy, through a callback that is registered for the process, apart from those that the program configures."""

from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from spanbook.sdk import api, context
from spanbook.sdk.frameworks.reporter import Reporter, enclosing_record, note_step_limit
from spanbook.sdk.process import if_tracing
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.spans import Span

_RETRIEVERS = ("dspy.retrievers.", "dspy.dsp.colbertv2")
# The tool by which ReAct's model gives its answer.
_SUBMIT = "submit"


class _Callback:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # For each agent. Every module that it calls directly is one turn.
        self._turns_left: WeakKeyDictionary[SpanState, int] = WeakKeyDictionary()

    @if_tracing
    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._reporter.begin(call_id, self._span_for(instance, inputs))

    @if_tracing
    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        agent = self._reporter.find(call_id)
        # ReAct forces an answer when its turns run out, but also after a reply that it cannot use.
        is_forced = getattr(outputs, "termination_reason", None) == "forced_submit"
        if is_forced and agent is not None and self._turns_left.get(agent, 0) < 0:
            note_step_limit(agent)
        self._reporter.end(call_id, exception)

    @if_tracing
    def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if not (instance.name == _SUBMIT and instance.func.__module__.startswith("dspy.")):
            self._reporter.begin(call_id, self._reporter.tool(instance.name, inputs.get("kwargs", inputs)))

    @if_tracing
    def on_tool_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if (call := self._reporter.find_tool(call_id)) and exception is None:
            call.returned(outputs)
        self._reporter.end(call_id, exception)

    def _span_for(self, module: Any, inputs: dict[str, Any]) -> Span:
        kind, around = type(module), context.current()
        if any(each.__module__.startswith(_RETRIEVERS) for each in kind.__mro__):
            query = inputs.get("query") or inputs.get("kwargs", {}).get("query") or inputs.get("args")
            return self._reporter.retrieval(kind.__name__, query)
        is_dspys_own = kind.__module__.startswith("dspy.")
        if "tools" in vars(module):
            agent = self._reporter.agent(_signature_name(module) if is_dspys_own else kind.__name__)
            self._turns_left[agent] = inputs.get("kwargs", {}).get("max_iters", getattr(module, "max_iters", 0))
            return agent
        if around is not None and around in self._turns_left:
            self._turns_left[around] -= 1
        if enclosing_record() is None and not is_dspys_own:
            return self._reporter.agent(kind.__name__)
        return self._reporter.step(kind.__name__)


def hook(library: Any, reporter: Reporter) -> None:
    # Their base class ignores the events that ours does not handle.
    callback_type = type("SpanbookCallback", (_Callback, library.BaseCallback), {})
    library.register_callback(callback_type(reporter))


def hook_cache(library: Any, reporter: Reporter) -> None:
    """Record the answers that DSPy's cache gives, which neither the wire nor a callback shows."""
    get = library.Cache.get

    @wraps(get)
    def get_and_note(cache: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        answer = get(cache, request, *args, **kwargs)
        if isinstance(answer, dict) and "_dspy_format" in answer:
            _note_cached_answer(request, answer)
        return answer

    library.Cache.get = get_and_note


@if_tracing
def _note_cached_answer(request: dict[str, Any], answer: dict[str, Any]) -> None:
    with api.llm(answer["response_model"] or request["request"]["model"]) as call:
        call.response(cached=True)


def _signature_name(module: Any) -> str:
    """Name an agent after its signature's class, unless that was made from a string."""
    name = getattr(getattr(module, "signature", None), "__name__", "StringSignature")
    return type(module).__name__ if name == "StringSignature" else name
