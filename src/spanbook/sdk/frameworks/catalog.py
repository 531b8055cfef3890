"""The frameworks whose structure is recorded. Each one's module is loaded only when the program imports it."""

from functools import partial
from importlib import import_module
from types import ModuleType

from spanbook.sdk.imports import when_imported

# Our module, the framework's module that its `hook` is given, the package, and the major version that is tested.
_FRAMEWORKS = (
    ("agno", "agno.agent.agent", "agno", 3),
    ("agno", "agno.knowledge.knowledge", "agno", 3),
    ("agno", "agno.team.team", "agno", 3),
    ("agno", "agno.tools.function", "agno", 3),
    ("agno", "agno.workflow.workflow", "agno", 3),
    ("autogen", "autogen_agentchat.agents", "autogen-agentchat", 0),
    ("autogen", "autogen_agentchat.teams", "autogen-agentchat", 0),
    ("autogen", "autogen_core.tools", "autogen-core", 0),
    ("crewai", "crewai.events.event_bus", "crewai", 1),
    ("dspy", "dspy.clients.cache", "dspy", 3),
    ("dspy", "dspy.utils.callback", "dspy", 3),
    ("haystack", "haystack.tracing.tracer", "haystack-ai", 3),
    ("langchain", "langchain_core.tracers.context", "langchain-core", 1),
    ("litellm", "litellm.rust_bridge.runtime", "litellm", 1),
    ("llama_index", "llama_index_instrumentation", "llama-index-core", 0),
    ("openai_agents", "agents.tracing.spans", "openai-agents", 0),
    ("pydantic_ai", "pydantic_ai.agent", "pydantic-ai-slim", 2),
    ("smolagents", "smolagents.agents", "smolagents", 1),
)


def hook_frameworks() -> None:
    for name, library, package, major in _FRAMEWORKS:
        when_imported(library, partial(_hook, name, package, major))


def _hook(name: str, package: str, major: int, library: ModuleType) -> None:
    from importlib.metadata import distributions

    from spanbook.sdk.frameworks.reporter import Reporter

    installed = next(iter(distributions(name=package)), None)
    is_known = installed is not None and installed.version.startswith(f"{major}.")
    import_module(f"spanbook.sdk.frameworks.{name}").hook(library, Reporter(name, is_known))
