"""AutoGen's AgentChat.

Its own spans hold no arguments, results or hand-offs, and need a global provider that is the program's to set. So its
public methods are traced.
"""

from typing import Any

from spanbook.model import attrs
from spanbook.sdk.frameworks.methods import note_result, trace_method
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter, enclosing_record
from spanbook.sdk.process import catch_faults
from spanbook.sdk.spans import Span


def hook_tools(library: Any, reporter: Reporter) -> None:
    def begin_tool(tool: Any, /, args: Any, cancellation_token: Any, call_id: str | None = None) -> Span:
        return reporter.tool(tool.name, dict(args), call_id)

    trace_method(library.BaseTool, "run_json", begin_tool, note_result)
    trace_method(library.BaseStreamTool, "run_json_stream", begin_tool, _note_streamed_result)


def _note_streamed_result(call: FrameworkTool, tool: Any, item: Any) -> None:
    if isinstance(item, tool.return_type()):
        call.returned(tool.return_value_as_string(item))


def hook_teams(teams: Any, reporter: Reporter) -> None:
    trace_method(teams.BaseGroupChat, "run_stream", lambda team, /, *args, **kwargs: reporter.agent(team.name))


def hook_agents(agents: Any, reporter: Reporter) -> None:
    """Trace the turns of each kind of agent, and of those that the program defines later."""
    from autogen_agentchat.base import Response  # type: ignore[import-not-found]

    def begin(agent: Any, /, *args: Any, **kwargs: Any) -> Span | None:
        # Each of the two methods may call the other, or that of a base class.
        around = enclosing_record()
        is_same_turn = around is not None and around.attributes.get(attrs.AGENT_NAME) == agent.name
        return None if is_same_turn else reporter.agent(agent.name)

    def note(turn: Span, agent: Any, item: Any) -> None:
        if isinstance(item, Response):
            if item.chat_message.type == "HandoffMessage":
                reporter.handoff(item.chat_message.target, turn)
            # A caller that has the response may never read the stream to its end.
            turn.end()

    @catch_faults
    def trace_turns(agent_type: Any) -> None:
        for method in ("on_messages", "on_messages_stream"):
            if method in vars(agent_type):
                trace_method(agent_type, method, begin, note)
        for subclass in agent_type.__subclasses__():
            trace_turns(subclass)

    def on_subclass(agent_type: type, /, **kwargs: Any) -> None:
        super(base, agent_type).__init_subclass__(**kwargs)
        trace_turns(agent_type)

    base = agents.BaseChatAgent
    base.__init_subclass__ = classmethod(on_subclass)
    for agent_type in base.__subclasses__():
        trace_turns(agent_type)
