"""`spanbook statusline`: one line for the foot of Claude Code."""
