"""What the spend ledger counts, and the runs behind one of its rows."""

from typing import Any

from msgspec import Struct

from spanbook.features.shared.labels import label_test, labelled

SPENDING_CALLS = "(kind = 'llm' OR cost_nanos IS NOT NULL)"
SPENDER_LABELS = {
    "project": "project",
    # Under `privacy = minimal`, a run's name is only its kind.
    "agent": "coalesce(nullif(name, 'run'), service, name)",
    "session": f"coalesce({labelled('session')}, run)",
}
# The fees of tools belong to no model.
SPENT_MODEL = "CASE WHEN kind = 'llm' THEN name END"
_TIME_TESTS = {"since_ns": "start_ns >= $spent_since_ns", "until_ns": "start_ns < $spent_until_ns"}


class Spending(Struct, kw_only=True, frozen=True):
    """The runs that made such a call. The times are the call's, since a run may spend on several days."""

    since_ns: int | None = None
    until_ns: int | None = None
    model: str | None = None
    project: str | None = None
    agent: str | None = None
    session: str | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        """A condition on the `runs` view, and its parameters."""
        of_calls, parameters = self.calls_sql()
        tests = [f"run IN (SELECT run FROM calls WHERE {of_calls})"]
        for name, label in SPENDER_LABELS.items():
            if (value := getattr(self, name)) is not None:
                test, given = label_test(label, value, f"spent_{name}")
                tests, parameters = [*tests, test], parameters | given
        return " AND ".join(tests), parameters

    def calls_sql(self) -> tuple[str, dict[str, Any]]:
        """A condition on the `calls` view, of the times and the model alone."""
        times = {name: value for name in _TIME_TESTS if (value := getattr(self, name)) is not None}
        tests = [SPENDING_CALLS, *(_TIME_TESTS[name] for name in times)]
        parameters = {f"spent_{name}": value for name, value in times.items()}
        if self.model is not None:
            test, given = label_test(SPENT_MODEL, self.model, "spent_model")
            tests, parameters = [*tests, test], parameters | given
        return " AND ".join(tests), parameters
