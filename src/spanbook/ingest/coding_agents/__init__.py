"""The session logs of coding agents. One reader for each agent gives a `Session`, which then becomes spans."""

from spanbook.model.attrs import SOURCE_PREFIX

# In a store that has imported any, this file says which.
AGENT_LOGS_FILE = "agent-logs.json"
# The origin of a run that was read from each agent's logs.
AGENTS = (
    "claude-code",
    "codex",
    "gemini-cli",
    "opencode",
    "copilot-cli",
    "pi",
    "qwen-code",
    "kilo-code",
    "openclaw",
    "kimi-code",
)
CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, COPILOT_CLI, PI, QWEN_CODE, KILO_CODE, OPENCLAW, KIMI_CODE = AGENTS
# The attributes of such a run that count what it did to files.
WORK_FIGURES = tuple(
    SOURCE_PREFIX + name
    for name in ("files_edited", "first_edits_ok", "files_changed", "compactions", "files_read_again")
)
