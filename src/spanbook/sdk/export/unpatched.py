"""The standard library as it was before gevent or eventlet patched it.

Delivery runs on a thread of the system, with blocking calls. A greenlet would wait for the program to yield, would be
copied by a fork, and would be of another kind than a thread that was started before the patching.
"""

import sys
from types import ModuleType
from typing import Any


def unpatched(module: ModuleType, name: str) -> Any:
    """Return a module's original attribute, or None if this system has no such thing."""
    saved_by_gevent = getattr(sys.modules.get("gevent.monkey"), "saved", {}).get(module.__name__, {})
    copied_by_eventlet = sys.modules.get(f"__original_module_{module.__name__}")
    return saved_by_gevent.get(name) or getattr(copied_by_eventlet or module, name, None)
