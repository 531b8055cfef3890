"""Which runs a query covers. With no filter, all of them."""

from typing import Any

from msgspec import Struct


class RunFilter(Struct, kw_only=True, frozen=True):
    name: str | None = None
    service: str | None = None
    release: str | None = None
    environment: str | None = None
    slice: str | None = None
    scenario: str | None = None
    session: str | None = None
    task: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    verdict: str | None = None
    # The user's pseudonym, as it is stored.
    user: str | None = None
    finding: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        """A condition on the `runs` view, and its parameters."""
        given = {name: value for name in self.__struct_fields__ if (value := getattr(self, name)) is not None}
        tests = [_SPECIAL_TESTS.get(name) or f'"{name}" = ${name}' for name in given]
        return " AND ".join(tests) or "true", given


_SPECIAL_TESTS = {
    "finding": "list_contains(codes, $finding)",
    "since_ns": "start_ns >= $since_ns",
    "until_ns": "start_ns < $until_ns",
}
LABEL_FILTERS = tuple(name for name in RunFilter.__struct_fields__ if not name.endswith("_ns"))
