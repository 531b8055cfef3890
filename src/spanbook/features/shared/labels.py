"""The SQL for a label, such that a group and the filter for it agree on which runs have none."""

# How a missing value is printed, and so how it is asked for. An empty text and this one count as missing.
NO_VALUE = "-"
_MISSING = f"('', '{NO_VALUE}')"


def labelled(sql: str) -> str:
    """The label, or null if it is missing."""
    return f"CASE WHEN {sql} NOT IN {_MISSING} THEN {sql} END"


def is_missing(sql: str) -> str:
    return f"coalesce({sql}, '') IN {_MISSING}"


def label_test(sql: str, value: str, parameter: str) -> tuple[str, dict[str, str]]:
    """The condition that a label has this value, and its parameters."""
    return (is_missing(sql), {}) if value == NO_VALUE else (f"{sql} = ${parameter}", {parameter: value})
