"""Which runs a query covers. With no filter, all of them."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Any

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.model import attrs
from spanbook.model.records import STOP_REASONS
from spanbook.model.values import as_flag, as_number, storable
from spanbook.queries.spending import SPENDER_LABELS, Spending
from spanbook.settings import Settings, age_ns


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
    # The start of the run's id, or a part of its name, a label, a model or a finding's code.
    search: str | None = None
    telemetry: str | None = None
    # Whether an ablation made the run: `yes` or `no`.
    ablation: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    # The name of each attribute of the run, and the forms in which the wanted value may be stored.
    attributes: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    spent: Spending | None = None

    def sql(self) -> tuple[str, dict[str, Any]]:
        """A condition on the `runs` view, and its parameters."""
        names = (*LABEL_FILTERS, "since_ns", "until_ns")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        tests = [choices[given.pop(name)] for name, choices in _CHOSEN_TESTS.items() if name in given]
        tests += [_SPECIAL_TESTS.get(name) or f'"{name}" = ${name}' for name in given]
        for number, (name, forms) in enumerate(self.attributes or ()):
            values = {f"attribute{number}_{position}": form for position, form in enumerate(forms)}
            given |= values | {f"attribute{number}": attribute_path(name)}
            tests.append(f"json_extract_string(attributes, $attribute{number}) IN (${', $'.join(values)})")
        if self.spent is not None:
            test, parameters = self.spent.sql()
            tests, given = [*tests, test], given | parameters
        return " AND ".join(tests) or "true", given

    def metrics_sql(self) -> tuple[str, dict[str, Any]]:
        """The same, without the runs of ablations."""
        condition, parameters = self.sql()
        return f"pin IS NULL AND {condition}", parameters


TELEMETRY_GAPS = {
    "incomplete": "NOT complete",
    "unmetered": "metered_calls < billable_calls",
    "dropped": "dropped > 0",
    "deleted": "detail <> 'kept'",
}
_CHOSEN_TESTS = {"telemetry": TELEMETRY_GAPS, "ablation": {"yes": "pin IS NOT NULL", "no": "pin IS NULL"}}
_SEARCHED = ("name", "service", "release", "slice", "scenario", "session", "task", "project", "model", "models")
_SEARCH_TESTS = (
    "starts_with(run, $search)",
    *(f'contains(lower("{name}"), lower($search))' for name in _SEARCHED),
    "(len(codes) > 0 AND contains(array_to_string(codes, chr(10)), lower($search)))",
)
_SPECIAL_TESTS = {
    # A comparison chooses the runs without an environment by the empty name.
    "environment": "coalesce(environment, '') = $environment",
    "search": f"({' OR '.join(_SEARCH_TESTS)})",
    "finding": "list_contains(codes, $finding)",
    "since_ns": "start_ns >= $since_ns",
    "until_ns": "start_ns < $until_ns",
}
LABEL_FILTERS = tuple(name for name in RunFilter.__struct_fields__ if not name.endswith(("_ns", "attributes", "spent")))
SPENT_FILTERS = tuple(f"spent_{name}" for name in ("since", "until", "model", *SPENDER_LABELS))
# Those that narrow a comparison. Choosing runs by how they went would hide the very change that is looked for.
SIDE_FILTERS = ("release", "environment", "service", "name", "slice", "scenario", "model")
FILTER_CHOICES = {
    "stop_reason": STOP_REASONS,
    "verdict": ("pass", "fail"),
    **{name: tuple(choices) for name, choices in _CHOSEN_TESTS.items()},
}


def attribute_path(name: str) -> str:
    """Where an attribute of a run or its resource is in the JSON of `attributes`."""
    return '$."' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def parse_filter(
    given: Mapping[str, str | None], settings: Settings, zone: tzinfo | None, where: Iterable[str] = ()
) -> RunFilter:
    """`given` may hold LABEL_FILTERS, SPENT_FILTERS, `since` and `until`. Each of `where` is NAME=VALUE."""
    labels: dict[str, Any] = {name: storable(value) for name in LABEL_FILTERS if (value := given.get(name)) is not None}
    for name, choices in FILTER_CHOICES.items():
        if name in labels and labels[name] not in choices:
            raise SpanbookError(f"unknown {name} {labels[name]!r}; use one of {', '.join(choices)}")
    if "finding" in labels:
        from spanbook.analysis.findings.catalog import BY_CODE

        if labels["finding"] not in BY_CODE:
            raise SpanbookError(f"unknown finding {labels['finding']!r}; the codes are {', '.join(BY_CODE)}")
    for label, name in (("user", attrs.USER), ("session", attrs.SESSION)):
        if label in labels:
            labels[label] = _as_stored(settings, name, labels[label], own=True) or labels[label]
    since_ns, until_ns = parse_period(given.get("since"), given.get("until"), zone)
    attributes = tuple(_attribute_test(storable(text), settings) for text in where) or None
    return RunFilter(
        **labels, since_ns=since_ns, until_ns=until_ns, attributes=attributes, spent=_spending(given, zone)
    )


def parse_period(since: str | None, until: str | None, zone: tzinfo | None) -> tuple[int | None, int | None]:
    since_ns, until_ns = parse_time(since, zone), parse_time(until, zone)
    # Ages are easily swapped, and an empty answer would pass for a quiet week.
    if since_ns is not None and until_ns is not None and since_ns > until_ns:
        raise SpanbookError(f"since {since!r} is later than until {until!r}; swap them")
    return since_ns, until_ns


def parse_time(text: str | None, zone: tzinfo | None) -> int | None:
    """A time without an offset is in `zone`, or else in this machine's."""
    if text is None:
        return None
    if (age := age_ns(text)) is not None:
        return max(0, time.time_ns() - age)
    try:
        moment = datetime.fromisoformat(text)
        seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise SpanbookError(
            f"cannot read the time {text!r}; write it like 2027-01-02, 2027-01-02T09:30 or 12h"
        ) from None
    return min(max(0, round(seconds * 10**6) * 1000), 2**63 - 1)


def _spending(given: Mapping[str, str | None], zone: tzinfo | None) -> Spending | None:
    named: dict[str, Any] = {name.removeprefix("spent_"): given.get(name) for name in SPENT_FILTERS}
    if not any(named.values()):
        return None
    since, until = parse_period(named.pop("since"), named.pop("until"), zone)
    return Spending(since_ns=since, until_ns=until, **named)


def _attribute_test(text: str, settings: Settings) -> tuple[str, tuple[str, ...]]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise SpanbookError(f"cannot read the filter {text!r}; write it as NAME=VALUE")
    # A foreign attribute is stored as a fingerprint, which differs for the text "7" and the number 7.
    number = as_number(value)
    typed = (value, as_flag(value), int(number) if number is not None and number.is_integer() else number)
    stored = (_as_stored(settings, name, each, own=False) for each in typed if each is not None)
    return name, tuple(dict.fromkeys((value, *(each for each in stored if isinstance(each, str)))))


def _as_stored(settings: Settings, name: str, value: object, *, own: bool) -> Any:
    from spanbook.privacy.gate import Gate
    from spanbook.privacy.keys import load_secret

    try:
        return Gate(settings, load_secret(settings)).attributes({name: value}, "", own).get(name)
    except OSError as error:
        raise SpanbookError(f"cannot use the store {settings.home}: {error.strerror}") from error
