"""A path may begin with its workspace, as `/w/shop/runs` does, so that a link or a second tab stays in it."""

import re

# What is the same in every workspace, or names its own.
SHARED_PATHS = ("/w/", "/static/", "/signin", "/signout")
_WITH_WORKSPACE = re.compile(r"/w/([a-z0-9_-]{1,40})(/.*)?", re.DOTALL)


def split_workspace(path: str) -> tuple[str | None, str]:
    match = _WITH_WORKSPACE.fullmatch(path)
    # For a slash at the end, Starlette would redirect to a path without the workspace.
    return (match[1], (match[2] or "").rstrip("/") or "/") if match else (None, path)


def path_in(workspace: str, path: str = "") -> str:
    return f"/w/{workspace}{path}"
