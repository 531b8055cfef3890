"""Trace the calls of an object that is not a function, such as a class or an `lru_cache`, and leave it what it is."""

import inspect
from collections.abc import Callable
from operator import getitem
from types import MethodType
from typing import Any


def traced_object(original: Any, traced_call: Callable[..., Any]) -> Any:
    """A proxy for `original` whose calls go to `traced_call`."""
    return (_AsyncProxy if inspect.iscoroutinefunction(traced_call) else _Proxy)(original, traced_call)


# The proxy's own, with which `functools.wraps`, pickle and the class statement are served.
_OWN_NAMES = frozenset({"__call__", "__mro_entries__", "__reduce_ex__", "__wrapped__"})


class _Proxy:
    __slots__ = ("__weakref__", "__wrapped__", "_traced_call")

    __wrapped__: Any

    def __init__(self, original: Any, traced_call: Callable[..., Any]) -> None:
        object.__setattr__(self, "__wrapped__", original)
        object.__setattr__(self, "_traced_call", traced_call)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return object.__getattribute__(self, "_traced_call")(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        # Not `__getattr__`, which would leave `__class__`, `__doc__` and `__module__` ours.
        return object.__getattribute__(self, name) if name in _OWN_NAMES else getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return MethodType(self, instance) if binds else self

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle by name, as a function is. An object without one is pickled untraced."""
        return getattr(self.__wrapped__, "__qualname__", None) or (getitem, ([self.__wrapped__], 0))

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self.__wrapped__)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[Any, ...]:
        return (self.__wrapped__,)


class _AsyncProxy(_Proxy):
    __slots__ = ()

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return await object.__getattribute__(self, "_traced_call")(*args, **kwargs)
