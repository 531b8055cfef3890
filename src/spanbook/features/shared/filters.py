"""Which runs a query covers. With no filter, all of them."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import NO_VALUE, is_missing, label_test
from spanbook.features.shared.periods import PERIODS, epoch_ns, period_ns
from spanbook.features.shared.spending import SPENDER_LABELS, Spending
from spanbook.model.records import STOP_REASONS
from spanbook.model.values import storable
from spanbook.settings import Settings, age_ns

Condition = tuple[str, dict[str, Any]]


class Match(Struct, frozen=True):
    """One NAME=VALUE. A name may be both a field's and that of a user's own attribute, and then either may match."""

    # As they were typed.
    name: str
    value: str
    # The field that the name stands for, if any, and the value as that field stores it.
    field: str | None = None
    label: str = ""
    # The forms in which an attribute may hold the value, and those that count only if it is not a text.
    forms: tuple[str, ...] = ()
    spellings: tuple[str, ...] = ()

    def sql(self, prefix: str) -> Condition:
        """The names of its parameters start with `prefix`."""
        attribute, path = (
            f"json_extract_string(attributes, ${prefix}_path)",
            {f"{prefix}_path": attribute_path(self.name)},
        )
        tests = []
        if self.field is not None:
            test_of = _call_test if self.field in CALL_FIELDS else _field_test
            # What was stored before a scrub rule came is still as it was typed.
            labels = enumerate(dict.fromkeys((self.label, self.value)))
            tests += [test_of(self.field, label, f"{prefix}_label{number}") for number, label in labels]
        elif self.value == NO_VALUE:
            tests.append((is_missing(attribute), path))
        if forms := {f"{prefix}_form{number}": form for number, form in enumerate((*self.forms, *self.spellings))}:
            test = f"{attribute} IN (${', $'.join(forms)})"
            if self.spellings:
                # The number 1.10 is 1.1, but a version "1.10" is not "1.1".
                exact = ", $".join(list(forms)[: len(self.forms)])
                test = f"({test} AND (NOT contains(attributes, ${prefix}_text) OR {attribute} IN (${exact})))"
                forms[f"{prefix}_text"] = f'{msgspec.json.encode(self.name).decode()}:"'
            tests.append((test, forms | path))
        test, parameters = _joined(" OR ", tests)
        return f"({test})", parameters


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
    has: str | None = None
    # Whether an ablation made the run: `yes` or `no`.
    ablation: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    attributes: tuple[Match, ...] | None = None
    spent: Spending | None = None

    def sql(self) -> Condition:
        """A condition on the `runs` view, and its parameters."""
        names = (*LABEL_FILTERS, "since_ns", "until_ns")
        tests = [_field_test(name, value, name) for name in names if (value := getattr(self, name)) is not None]
        tests += [match.sql(f"match{number}") for number, match in enumerate(self.attributes or ())]
        if self.spent is not None:
            tests.append(self.spent.sql())
        return _joined(" AND ", tests) if tests else ("true", {})

    def metrics_sql(self) -> Condition:
        """The same, without the runs of ablations."""
        condition, parameters = self.sql()
        return f"pin IS NULL AND {condition}", parameters


TELEMETRY_GAPS = {
    "incomplete": "NOT complete",
    "unmetered": "metered_calls < billable_calls",
    "dropped": "dropped > 0",
    "deleted": "detail <> 'kept'",
}
# What a run may have, and so which runs a figure that needs it rests on.
HAS_TESTS = {
    "end": "ended",
    "verdict": "verdict IS NOT NULL",
    "cost": "cost_nanos IS NOT NULL",
    "finding": "len(codes) > 0",
    "guard_hit": "guard_triggers > 0",
}
# The kind of call that each names.
CALL_FIELDS = {"model": "llm", "tool": "tool"}
_CHOSEN_TESTS = {
    "telemetry": TELEMETRY_GAPS,
    "has": HAS_TESTS,
    "ablation": {"yes": "pin IS NOT NULL", "no": "pin IS NULL"},
}
_SEARCHED = ("name", "service", "release", "slice", "scenario", "session", "task", "project", "model", "models")
_SEARCH_TESTS = (
    "starts_with(run, $search)",
    *(f'contains(lower("{name}"), lower($search))' for name in _SEARCHED),
    "(len(codes) > 0 AND contains(array_to_string(codes, chr(10)), lower($search)))",
)
_SPECIAL_TESTS = {
    # In the spend ledger, a run without a session is its own.
    "session": f"(session = $session OR (run = $session AND {is_missing('session')}))",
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
    "verdict": ("pass", "fail", NO_VALUE),
    **{name: tuple(choices) for name, choices in _CHOSEN_TESTS.items()},
}


def _field_test(field: str, value: Any, parameter: str) -> Condition:
    if field in _CHOSEN_TESTS:
        return _CHOSEN_TESTS[field][value], {}
    if field in _SPECIAL_TESTS and (value != NO_VALUE or field in ("search", "finding")):
        return _SPECIAL_TESTS[field].replace(f"${field}", f"${parameter}"), {parameter: value}
    return label_test(SPENDER_LABELS[field] if field == "agent" else f'"{field}"', value, parameter)


def _call_test(field: str, name: str, parameter: str) -> Condition:
    callers = f"SELECT run FROM calls WHERE kind = '{CALL_FIELDS[field]}'"
    if name == NO_VALUE:
        return f"NOT (run IN ({callers}))", {}
    return f"run IN ({callers} AND name = ${parameter})", {parameter: name}


def _joined(operator: str, tests: list[Condition]) -> Condition:
    return operator.join(test for test, _ in tests), {
        name: value for _, given in tests for name, value in given.items()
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
    periods, matches = [parse_period(given.get("since"), given.get("until"), zone)], []
    if "user" in labels:
        labels["user"] = _match("user", labels["user"], settings).label
    if "session" in labels and (session := _match("session", labels["session"], settings)).label != session.value:
        matches.append(Match("session", labels.pop("session"), "session", session.label))
    for text in where:
        name, value = split_match(storable(text))
        if name in PERIODS and (period := period_ns(name, value, zone)):
            periods.append(period)
        else:
            matches.append(_match(name, value, settings))
    return RunFilter(
        **labels,
        since_ns=max((since for since, _ in periods if since is not None), default=None),
        until_ns=min((until for _, until in periods if until is not None), default=None),
        attributes=tuple(matches) or None,
        spent=_spending(given, zone),
    )


def split_match(text: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise SpanbookError(f"cannot read the filter {text!r}; write it as NAME=VALUE")
    return name, value


def parse_period(since: str | None, until: str | None, zone: tzinfo | None) -> tuple[int | None, int | None]:
    """The start, and the first time that is left out. A day or a month as `until` is included whole."""
    whole = _day_or_month(until, zone)
    until_ns = whole[1] if whole else parse_time(until, zone)
    since_ns = parse_time(since, zone)
    # Ages are easily swapped, and an empty answer would pass for a quiet week.
    if since_ns is not None and until_ns is not None and (since_ns >= until_ns if whole else since_ns > until_ns):
        raise SpanbookError(f"since {since!r} is later than until {until!r}; swap them")
    return since_ns, until_ns


def parse_time(text: str | None, zone: tzinfo | None) -> int | None:
    """A time without an offset is in `zone`, or else in this machine's."""
    if text is None:
        return None
    if (age := age_ns(text)) is not None:
        return max(0, time.time_ns() - age)
    if whole := _day_or_month(text, zone):
        return whole[0]
    try:
        moment = datetime.fromisoformat(text)
        return epoch_ns(moment.replace(tzinfo=moment.tzinfo or zone))
    except (ValueError, OverflowError):
        raise SpanbookError(
            f"cannot read the time {text!r}; write it like 2027-01-02, 2027-01-02T09:30 or 12h"
        ) from None


def _day_or_month(text: str | None, zone: tzinfo | None) -> tuple[int, int] | None:
    return None if text is None else period_ns("day", text, zone) or period_ns("month", text, zone)


def _spending(given: Mapping[str, str | None], zone: tzinfo | None) -> Spending | None:
    named: dict[str, Any] = {name.removeprefix("spent_"): given.get(name) for name in SPENT_FILTERS}
    if not any(named.values()):
        return None
    since, until = parse_period(named.pop("since"), named.pop("until"), zone)
    return Spending(since_ns=since, until_ns=until, **named)


def _match(name: str, value: str, settings: Settings) -> Match:
    from spanbook.analysis.fields import LABEL_COLUMNS
    from spanbook.features.shared.matching import StoredForms, field_named, json_spellings

    field = field_named(name)
    is_field = field in (*LABEL_FILTERS, *LABEL_COLUMNS, *SPENDER_LABELS, *CALL_FIELDS)
    if field in _CHOSEN_TESTS:
        is_field = value in _CHOSEN_TESTS[field]
    if value == NO_VALUE:
        return Match(name, value, field if is_field else None, value)
    stored = StoredForms(settings)
    forms = stored.of_attribute(name, value)
    spellings = tuple(each for each in json_spellings(value) if each not in forms)
    return Match(name, value, field if is_field else None, stored.of_label(field, value), forms, spellings)
