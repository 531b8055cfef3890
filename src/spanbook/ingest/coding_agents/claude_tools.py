"""The MCP servers whose tools Claude Code offered to the model."""

from collections import Counter

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder


class _Shape(Struct):
    tools: list[Raw] = []


class _Tool(Struct):
    name: str = ""
    # Such a definition is not in the prompt until the model searches for it.
    defer_loading: bool = False


_SHAPE, _TOOL = Decoder(_Shape), Decoder(_Tool)


def server_of(tool_name: str) -> str | None:
    return tool_name.split("__")[1] if tool_name.startswith("mcp__") else None


def offered_servers(shape: Raw) -> dict[str, int] | None:
    """The length of each server's tool definitions in a request. None if it had no tools, or cannot be read."""
    lengths: Counter[str] = Counter()
    try:
        definitions = _SHAPE.decode(shape).tools
        for definition in definitions:
            tool = _TOOL.decode(definition)
            if (server := server_of(tool.name)) and not tool.defer_loading:
                lengths[server] += len(definition)
    except DecodeError:
        return None
    return dict(lengths) if definitions else None
