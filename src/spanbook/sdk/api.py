"""The functions that a traced program calls. docs/sdk.md shows them in use."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

from spanbook.model import attrs
from spanbook.model.records import KINDS, OWN_SCOPE, Kind, make_score
from spanbook.model.w3c import TraceContext, format_headers, parse_headers
from spanbook.sdk import activities, context, process
from spanbook.sdk.calls import ModelCall, ToolBlock, ToolCall
from spanbook.sdk.logs import write_log
from spanbook.sdk.process import if_tracing
from spanbook.sdk.runs import Run, Verifier
from spanbook.sdk.spans import Relations, Span
from spanbook.sdk.wrappers import F

if TYPE_CHECKING:
    import logging

S = TypeVar("S", bound=Span)

Extra = Mapping[str, Any] | None
Links = Iterable[Span | TraceContext | None]
DependsOn = Iterable[Span] | None


def run(
    name: str = "run",
    *,
    slice: str | None = None,
    scenario: str | None = None,
    session: str | None = None,
    user: str | None = None,
    task: str | None = None,
    request: Any = None,
    logical_operations: int | None = None,
    versions: Mapping[str, str] | None = None,
    parent: TraceContext | None = None,
    links: Links = (),
    attributes: Extra = None,
) -> Run:
    """Trace one attempt at a task. It starts a trace, or continues the remote one that `parent` names.

    `request` is what the user asked, and is content. `user` is stored as a pseudonym.
    """
    if _is_decorated(name):
        return _without_brackets(run, name)
    known = {
        attrs.OPERATION: "invoke_agent",
        attrs.AGENT_NAME: name,
        attrs.SLICE: slice,
        attrs.SCENARIO: scenario,
        attrs.SESSION: session,
        attrs.USER: user,
        attrs.TASK: task,
        attrs.REQUEST: request,
        attrs.LOGICAL_OPERATIONS: logical_operations,
        **version_attributes(versions),
    }
    return Run(f"invoke_agent {name}", "run", _merged(known, attributes), _relations(parent, links))


def agent(
    name: str, *, parent: TraceContext | None = None, depends_on: DependsOn = None, attributes: Extra = None
) -> Span:
    """Trace a sub-agent."""
    if _is_decorated(name):
        return _without_brackets(agent, name)
    known = {attrs.OPERATION: "invoke_agent", attrs.AGENT_NAME: name}
    return Span(f"invoke_agent {name}", "agent", _merged(known, attributes), _relations(parent, (), depends_on))


def step(
    name: str | None = None,
    *,
    decision: str | None = None,
    reason: str | None = None,
    depends_on: DependsOn = None,
    attributes: Extra = None,
) -> Span:
    """Trace one turn of the agent's loop. Steps without a name are numbered."""
    if _is_decorated(name):
        return _without_brackets(step, name)
    merged = _merged({attrs.DECISION: decision, attrs.REASON: reason}, attributes)
    return Span(name or "", "step", merged, _relations(depends_on=depends_on))


def span(
    name: str,
    kind: Kind = "other",
    attributes: Extra = None,
    *,
    parent: TraceContext | None = None,
    links: Links = (),
    depends_on: DependsOn = None,
) -> Span:
    """Trace any other work, such as a `retrieval`, a `hook` or a `wait`."""
    if type(name) is not str and _is_decorated(name):
        return _without_brackets(span, name)
    if kind not in KINDS:
        kind = "other"
    if parent is None and depends_on is None and not links:
        return Span(name, kind, attributes)
    return Span(name, kind, attributes, Relations(parent, links, depends_on))


def llm(
    model: str,
    *,
    provider: str | None = None,
    messages: Any = None,
    system: Any = None,
    tools: Any = None,
    depends_on: DependsOn = None,
    attributes: Extra = None,
) -> ModelCall:
    """Trace a model call. `messages`, `system` and `tools` are content."""
    known = {
        attrs.OPERATION: "chat",
        attrs.REQUEST_MODEL: model,
        attrs.PROVIDER: provider,
        attrs.INPUT_MESSAGES: messages,
        attrs.SYSTEM_INSTRUCTIONS: system,
        attrs.TOOL_DEFINITIONS: tools,
    }
    return ModelCall(f"chat {model}", "llm", _merged(known, attributes), _relations(depends_on=depends_on))


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    *,
    side_effect: Literal["read", "write"] | None = None,
    idempotency_key: str | Callable[..., str] | None = None,
    ok: Callable[[Any], bool] | None = None,
    arguments: Any = None,
    call_id: str | None = None,
    depends_on: DependsOn = None,
    attributes: Extra = None,
) -> ToolCall: ...
def tool(
    name: Any = None,
    *,
    side_effect: Literal["read", "write"] | None = None,
    idempotency_key: str | Callable[..., str] | None = None,
    ok: Callable[[Any], bool] | None = None,
    arguments: Any = None,
    call_id: str | None = None,
    depends_on: DependsOn = None,
    attributes: Extra = None,
) -> Any:
    """Trace a tool: decorate its function, or put one call in a `with` block.

    On a function, `ok` judges each result and `idempotency_key` may be a function of the arguments.
    """
    if _is_decorated(name):
        return tool()(cast(Any, name))
    known = {
        attrs.OPERATION: "execute_tool",
        attrs.TOOL_NAME: name,
        attrs.SIDE_EFFECT: side_effect,
        attrs.IDEMPOTENCY_KEY: None if callable(idempotency_key) else idempotency_key,
        attrs.TOOL_ARGUMENTS: arguments,
        attrs.TOOL_CALL_ID: call_id,
    }
    call = ToolBlock(f"execute_tool {name}", "tool", _merged(known, attributes), _relations(depends_on=depends_on))
    call.is_ok, call.make_key = ok, idempotency_key if callable(idempotency_key) else None
    return call


def guard(name: str, *, depends_on: DependsOn = None, attributes: Extra = None) -> Span:
    """Trace an automatic check. Open it beside the tool that it judges, and call `decide("allow")` or `"deny"`."""
    if _is_decorated(name):
        return _without_brackets(guard, name)
    return Span(f"guard {name}", "guard", attributes, _relations(depends_on=depends_on))


def approval(name: str, *, depends_on: DependsOn = None, attributes: Extra = None) -> Span:
    """Trace a wait for a person. If they decide something, call `decide("approved")` or `"denied"`."""
    if _is_decorated(name):
        return _without_brackets(approval, name)
    return Span(f"approval {name}", "approval", attributes, _relations(depends_on=depends_on))


def verifier(name: str, *, depends_on: DependsOn = None, attributes: Extra = None) -> Verifier:
    """Trace a check of the run's outcome."""
    if _is_decorated(name):
        return _without_brackets(verifier, name)
    return Verifier(f"verify {name}", "verifier", attributes, _relations(depends_on=depends_on))


def current() -> Span:
    """The current span. Outside one, a span that records nothing."""
    return cast("Span | None", context.current()) or Span("", "other", None)


@if_tracing
def log(event: str, /, level: str = "INFO", **fields: Any) -> None:
    """Log an event against the current span. WARN: the system healed itself. ERROR: a person must act."""
    write_log(event, level, fields, None, OWN_SCOPE)


def logging_handler(level: int = 0) -> "logging.Handler":
    """A handler for the `logging` module. Message templates are kept; their arguments are content."""
    from spanbook.sdk.handler import JournalHandler

    return JournalHandler(level)


def span_processor() -> Any:
    """A span processor for OpenTelemetry's SDK, which records its spans and shares one context with it."""
    from spanbook.sdk.otel.processor import JournalProcessor

    return JournalProcessor()


@if_tracing
def score(name: str, value: bool | float | str, *, run: str | None = None, author: str | None = None) -> None:
    """Attach a score or feedback to the current run, or to another. The name `verdict` judges it.

    `author` names the person who gave it. The default is this service.
    """
    tracer, here = process.active, current().context
    if tracer and not (run or here):
        whole = activities.enclosing_run(tracer) or (process.launch and process.launch.run(tracer))
        here = whole.context if whole else None
    run_id = run or (here and here.trace_id)
    if tracer is None or not run_id:
        raise LookupError("a score needs a current run or a run id")
    given = make_score(run_id, name, value, tracer.clock.time_ns())
    # By its span, a callee's verdict on its own work is told from one on the whole trace.
    given.span_id = here.span_id if here and not run else ""
    given.author = str(author or tracer.resource.get(attrs.SERVICE) or "SDK")
    tracer.journal.append(tracer.redactor.record(given))


def inject(headers: MutableMapping[str, str] | None = None) -> MutableMapping[str, str]:
    """Add the current span's W3C headers to `headers`, or to a new dict."""
    headers = {} if headers is None else headers
    if (span := activities.current_span()) is not None and (here := span.context) is not None:
        _update(headers, format_headers(here))
    return headers


def extract(headers: Any) -> TraceContext | None:
    """The remote span that W3C headers name, for `parent` or `links`. None if they are absent or invalid.

    Takes a mapping or pairs, of text or bytes.
    """
    try:
        pairs = headers.items() if hasattr(headers, "items") else headers
        return parse_headers((_header_text(name), _header_text(value)) for name, value in pairs)
    except Exception:
        return None


def version_attributes(versions: Mapping[str, str] | None) -> dict[str, str]:
    given = versions if isinstance(versions, Mapping) else {}
    return {f"{attrs.VERSION_PREFIX}{component}": label for component, label in given.items()}


def _header_text(text: object) -> str:
    return text.decode("latin-1") if isinstance(text, bytes) else str(text)


def _is_decorated(name: object) -> bool:
    """Whether the name is really what a decorator without brackets was put on."""
    return callable(name) or isinstance(name, (classmethod, property, cached_property))


def _without_brackets(kind: Callable[[str], S], function: Any) -> S:
    """Decorate a function that was passed in place of a name, as by `@step` without brackets."""
    return cast(S, kind(getattr(function, "__name__", type(function).__name__))(function))


def _merged(known: dict[str, Any], extra: Extra) -> dict[str, Any]:
    merged = {key: value for key, value in known.items() if value is not None}
    if type(extra) is dict:
        merged.update(extra)
    elif extra is not None:
        _update(merged, extra)
    return merged


@if_tracing
def _update(target: MutableMapping[str, Any], entries: Mapping[str, Any]) -> None:
    for key, value in entries.items():
        target[key] = value


def _relations(parent: TraceContext | None = None, links: Links = (), depends_on: DependsOn = None) -> Relations | None:
    return Relations(parent, links, depends_on) if parent or links or depends_on is not None else None
