"""The store from Python. This module is part of `import spanbook`, so it loads nothing until it is used."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanbook.book.book import Book


def open(home: str | os.PathLike[str] | None = None, *, prices: str | os.PathLike[str] | None = None) -> "Book":
    """Open the store in the folder `home` or, by default, the one that the command line uses."""
    from spanbook.book.book import Book
    from spanbook.errors import NotFound
    from spanbook.settings import load_settings

    paths = {name: os.fspath(path) for name, path in (("home", home), ("prices", prices)) if path is not None}
    settings = load_settings(**paths)
    # A misspelt folder would otherwise read as a store with no runs.
    if home is not None and not os.path.exists(settings.home):
        raise NotFound(f"there is no store at {settings.home}")
    return Book(settings)
