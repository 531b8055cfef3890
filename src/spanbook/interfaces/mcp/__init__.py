"""The store for coding agents: read-only MCP tools, and the skill that says when to use them."""
