"""LangGraph's graphs and nodes, and LangChain's tools and retrievers, from a callback handler."""

from _thread import allocate_lock
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from spanbook.sdk.frameworks.reporter import Reporter
from spanbook.sdk.process import if_tracing

_NODE_TAG = "graph:step:"


def hook(tracer_context: Any, reporter: Reporter) -> None:
    base = import_module("langchain_core.callbacks.base").BaseCallbackHandler
    handler = type("SpanbookHandler", (_Callbacks, base), {})(reporter)
    tracer_context.register_configure_hook(ContextVar("spanbook.langchain", default=handler), inheritable=True)


class _Callbacks:
    # In the caller's own thread or task, so that a span is current for the work that it stands for.
    run_inline = True
    ignore_llm = ignore_chat_model = True

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        # The names of chains in progress. Only the start of its first node shows that one is a graph.
        self._chains: dict[Any, str] = {}
        self._lock = allocate_lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A program may copy or pickle its config. The copy gets a handler that does nothing, and is given ours."""
        return type(self).__bases__[1], ()

    @if_tracing
    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: Any, parent_run_id: Any, **run: Any) -> None:
        name, reporter = run.get("name") or "graph", self._reporter
        self._chains[run_id] = name
        if not any(tag.startswith(_NODE_TAG) for tag in run.get("tags") or ()) or name.startswith("__"):
            return
        with self._lock:
            if (graph := self._chains.pop(parent_run_id, None)) is not None:
                # A graph that is streamed gives way to its caller between nodes.
                reporter.begin(parent_run_id, reporter.agent(graph), is_current=False)
        reporter.begin(run_id, reporter.step(name), reporter.find(parent_run_id))

    @if_tracing
    def on_chain_end(self, outputs: Any, *, run_id: Any, **run: Any) -> None:
        self._chains.pop(run_id, None)
        self._reporter.end(run_id)

    @if_tracing
    def on_chain_error(self, error: BaseException, *, run_id: Any, **run: Any) -> None:
        self._chains.pop(run_id, None)
        self._reporter.end(run_id, error)

    @if_tracing
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: Any, inputs: Any = None, **run: Any) -> None:
        arguments = input_str if inputs is None else inputs
        self._reporter.begin(run_id, self._reporter.tool(serialized["name"], arguments, run.get("tool_call_id")))

    @if_tracing
    def on_tool_end(self, output: Any, *, run_id: Any, **run: Any) -> None:
        if call := self._reporter.find_tool(run_id):
            is_message = getattr(output, "type", None) == "tool"
            if is_message and output.status == "error":
                call.result(output.content, ok=False)
            else:
                call.returned(output.content if is_message else output)
        self._reporter.end(run_id)

    @if_tracing
    def on_retriever_start(self, serialized: Any, query: str, *, run_id: Any, **run: Any) -> None:
        self._reporter.begin(run_id, self._reporter.retrieval(run.get("name") or "retriever", query))

    on_retriever_end = on_chain_end
    on_tool_error = on_retriever_error = on_chain_error
