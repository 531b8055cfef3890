"""What the spend ledger counts, and the runs behind one of its rows."""

from typing import Any

from msgspec import Struct

SPENDING_CALLS = "(kind = 'llm' OR cost_nanos IS NOT NULL)"
SPENDER_LABELS = {
    "project": "project",
    # Under `privacy = minimal`, a run's name is only its kind.
    "agent": "coalesce(nullif(name, 'run'), service, name)",
    "session": "coalesce(session, run)",
}
_CALL_TESTS = {
    "since_ns": "start_ns >= $spent_since_ns",
    "until_ns": "start_ns < $spent_until_ns",
    "model": "kind = 'llm' AND name = $spent_model",
}


class Spending(Struct, kw_only=True, frozen=True):
    """The runs that made such a call. The times are the call's, since a run may spend on several days."""

    since_ns: int | None = None
    until_ns: int | None = None
    model: str | None = None
    project: str | None = None
    agent: str | None = None
    session: str | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        given = {name: value for name in self.__struct_fields__ if (value := getattr(self, name)) is not None}
        of_calls = [SPENDING_CALLS, *(test for name, test in _CALL_TESTS.items() if name in given)]
        tests = [f"{label} = $spent_{name}" for name, label in SPENDER_LABELS.items() if name in given]
        tests.append(f"run IN (SELECT run FROM calls WHERE {' AND '.join(of_calls)})")
        return " AND ".join(tests), {f"spent_{name}": value for name, value in given.items()}
