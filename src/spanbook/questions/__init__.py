"""Each question that a program can ask, defined once for the HTTP API, Python and MCP.

Importing them is cheap: a question loads its query only when it is asked.
"""
