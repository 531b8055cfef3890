"""The base of what is put in place of a response's body, so that it still passes for the original."""

from typing import Any

from spanbook.sdk.capture.exchange import Exchange


class Proxy:
    """Wraps an object: it has the original's attributes, and `isinstance` sees the original's class too."""

    _wrapped: Any
    _exchange: Exchange

    def __init__(self, wrapped: Any, exchange: Exchange) -> None:
        vars(self).update(_wrapped=wrapped, _exchange=exchange)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._wrapped.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_wrapped"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._wrapped, name, value)
