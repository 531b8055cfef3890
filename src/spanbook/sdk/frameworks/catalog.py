"""The frameworks whose structure is recorded. Each one's module is loaded only when the program imports it."""

from functools import partial
from importlib import import_module
from types import ModuleType

from spanbook.sdk.imports import when_imported

# The framework's module, the function in this folder that is given it, its package, and the major version tested.
_HOOKS = (
    ("agno.agent.agent", "agno.hook_agents", "agno", 3),
    ("agno.knowledge.knowledge", "agno.hook_knowledge", "agno", 3),
    ("agno.team.team", "agno.hook_teams", "agno", 3),
    ("agno.tools.function", "agno.hook_tools", "agno", 3),
    ("agno.workflow.workflow", "agno.hook_workflows", "agno", 3),
    ("agents.tool", "openai_agents.hook_approvals", "openai-agents", 0),
    ("agents.tracing.spans", "openai_agents.hook", "openai-agents", 0),
    ("autogen_agentchat.agents", "autogen.hook_agents", "autogen-agentchat", 0),
    ("autogen_agentchat.teams", "autogen.hook_teams", "autogen-agentchat", 0),
    ("autogen_core.tools", "autogen.hook_tools", "autogen-core", 0),
    ("crewai.agents.agent_executor", "crewai.hook_step_limit", "crewai", 1),
    ("crewai.events.event_bus", "crewai.hook", "crewai", 1),
    ("dspy.clients.cache", "dspy.hook_cache", "dspy", 3),
    ("dspy.utils.callback", "dspy.hook", "dspy", 3),
    ("haystack.tracing.tracer", "haystack.hook", "haystack-ai", 3),
    ("langchain_core.tracers.context", "langchain.hook", "langchain-core", 1),
    ("litellm.rust_bridge.runtime", "litellm.hook", "litellm", 1),
    ("llama_index_instrumentation", "llama_index.hook", "llama-index-core", 0),
    ("pydantic_ai.agent", "pydantic_ai.hook", "pydantic-ai-slim", 2),
    ("smolagents.agents", "smolagents.hook", "smolagents", 1),
)


def hook_frameworks() -> None:
    for library, hook, package, major in _HOOKS:
        when_imported(library, partial(_apply, hook, package, major))


def _apply(hook: str, package: str, major: int, library: ModuleType) -> None:
    from importlib.metadata import distributions

    from spanbook.sdk.frameworks.reporter import Reporter

    framework, function = hook.split(".")
    installed = next(iter(distributions(name=package)), None)
    is_tested = installed is not None and installed.version.startswith(f"{major}.")
    getattr(import_module(f"spanbook.sdk.frameworks.{framework}"), function)(library, Reporter(framework, is_tested))
