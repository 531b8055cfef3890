"""Treat DSPy's cache of answers as an input, so that a replay does not depend on what is on the disk."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from spanbook.sdk import interceptor

DSPY_CACHE = "dspy.cache"
# The parts of a key that say what was asked. The others are the client's settings, such as its host and its key.
_QUESTION = ("request", "rollout_id", "positional_arg_")


def patch_dspy_cache(module: Any, reader: Any) -> None:
    """Record whether each look-up hit, as a value that `reader` read, and each hit's answer as a tool's result."""
    create, get, put = module.Cache.__init__, module.Cache.get, module.Cache.put

    @wraps(create)
    def create_without_disk(cache: Any, enable_disk_cache: bool, *args: Any, **kwargs: Any) -> None:
        create(cache, enable_disk_cache and not interceptor.is_playing_back(), *args, **kwargs)

    @wraps(get)
    def get_as_input(cache: Any, request: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        current = interceptor.current
        answer = None if interceptor.is_playing_back() else get(cache, request, *args, **kwargs)
        if current is None or not current.read(DSPY_CACHE, reader, answer is not None):
            return answer
        question = {name: value for name, value in request.items() if name.startswith(_QUESTION)}
        serve: Callable[[], Any] = current.tool(lambda: answer, lambda args, kwargs: (DSPY_CACHE, question))
        return serve()

    @wraps(put)
    def put_unless_played(*args: Any, **kwargs: Any) -> None:
        if not interceptor.is_playing_back():
            put(*args, **kwargs)

    module.Cache.__init__, module.Cache.get, module.Cache.put = create_without_disk, get_as_input, put_unless_played
