"""The SQL for a label, such that a group and the filter for it agree on which runs have none."""

from typing import Any

from spanbook.analysis.fields import NO_VALUE as NO_VALUE

# SQL, and the values of its parameters.
Condition = tuple[str, dict[str, Any]]
# It names a user's own attribute, even where a field has the same name.
ATTRIBUTE_PREFIX = "attributes."
_MISSING = f"('', '{NO_VALUE}')"


def labelled(sql: str) -> str:
    """Return the label, or null if it is missing."""
    return f"CASE WHEN {sql} NOT IN {_MISSING} THEN {sql} END"


def is_missing(sql: str) -> str:
    return f"coalesce({sql}, '') IN {_MISSING}"


def label_test(sql: str, value: str, parameter: str) -> Condition:
    """Return the condition that a label has this value, and its parameters."""
    return (is_missing(sql), {}) if value == NO_VALUE else (f"{sql} = ${parameter}", {parameter: value})


def joined(operator: str, tests: list[Condition]) -> Condition:
    parameters = {name: value for _, given in tests for name, value in given.items()}
    return operator.join(test for test, _ in tests), parameters


def attribute_path(name: str) -> str:
    """Return where an attribute of a run or its resource is in the JSON of `attributes`."""
    return '$."' + name.removeprefix(ATTRIBUTE_PREFIX).replace("\\", "\\\\").replace('"', '\\"') + '"'
