"""Find the features' modules, operations and pages, so that there is no list of them to keep."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from spanbook.features.shared.operation import Operation

if TYPE_CHECKING:
    from spanbook.features.shared.page import Form, PageRoute

FEATURES = os.path.dirname(os.path.dirname(__file__))


def features_with(module: str) -> list[str]:
    """The names of the features whose folder holds this module."""
    folders = sorted(set(os.listdir(FEATURES)) - {"shared"})
    return [name for name in folders if os.path.exists(os.path.join(FEATURES, name, f"{module}.py"))]


def load(feature: str, module: str) -> ModuleType:
    return import_module(f"spanbook.features.{feature}.{module}")


def operations_of(feature: str) -> list[type[Operation[Any]]]:
    module = load(feature, "operations")
    classes = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    return [each for each in classes if issubclass(each, Operation) and "command" in vars(each)]


@cache
def operations() -> dict[str, type[Operation[Any]]]:
    """Every operation, by its name."""
    return {kind.command: kind for feature in features_with("operations") for kind in operations_of(feature)}


def pages() -> dict[str, "PageRoute"]:
    """Every page, by its path. This loads the queries and the templates' library."""
    return {route.path: route for feature in features_with("pages") for route in load(feature, "pages").PAGES}


def forms() -> dict[str, "Form"]:
    """Every form, by its name."""
    modules = (load(feature, "pages") for feature in features_with("pages"))
    return {form.name: form for module in modules for form in getattr(module, "FORMS", ())}
