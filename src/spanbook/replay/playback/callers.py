"""Tell which library is asking for something, from the stack."""

import sys
from traceback import walk_stack


def is_called_by(*callers: str) -> bool:
    """Whether one of these is running: a package, a module, or a function named as `module.function`."""
    prefixes = tuple(f"{caller}." for caller in callers)
    running = (f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}." for frame, _ in walk_stack(sys._getframe()))
    return any(name.startswith(prefixes) for name in running)
