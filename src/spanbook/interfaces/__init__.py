"""The command line, HTTP server, pages and MCP server. They carry the features' operations."""
