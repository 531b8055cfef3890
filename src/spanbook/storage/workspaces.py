"""List the workspaces. Each is a store of its own, which `in_workspace` gives the settings of."""

import os
from collections.abc import Iterator

from spanbook.errors import NotFound
from spanbook.model.wording import listed
from spanbook.settings import DEFAULT_WORKSPACE, Settings, in_workspace, is_workspace_name, workspaces_folder


def workspace_names(settings: Settings) -> list[str]:
    """Name the workspaces that have a key or a folder, `default` first."""
    # Imported late, since most commands never open the control database.
    from spanbook.storage.control.keys import workspaces_with_keys

    folder = workspaces_folder(settings)
    found = {each.name for each in os.scandir(folder) if each.is_dir()} if os.path.isdir(folder) else set()
    names = set(filter(is_workspace_name, found)) | workspaces_with_keys(settings)
    return [DEFAULT_WORKSPACE, *sorted(names - {DEFAULT_WORKSPACE})]


def each_workspace(server: Settings) -> Iterator[Settings]:
    """Give the settings of every workspace, from those of `default`."""
    return (in_workspace(server, name) for name in workspace_names(server))


def check_workspace(settings: Settings) -> None:
    """Refuse a workspace that was never made, since a misspelt one would look empty."""
    if settings.workspace == DEFAULT_WORKSPACE or os.path.isdir(settings.home):
        return
    if settings.workspace not in (names := workspace_names(settings)):
        raise NotFound(
            f"there is no workspace {settings.workspace!r}, only {listed(names, 8)}; `spanbook keys create` makes one"
        )
