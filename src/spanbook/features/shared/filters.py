"""Which runs a query covers. With no filter, all of them."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, defstruct, structs

from spanbook.analysis.fields import FIELDS, FLAGS, LABELS, NO_VALUE, NOT_EXPERIMENT, Predicate
from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import ATTRIBUTE_PREFIX, Condition, attribute_path, is_missing, joined, label_test
from spanbook.features.shared.periods import PERIODS, epoch_ns, period_ns
from spanbook.features.shared.score_filter import score_test
from spanbook.features.shared.scores import score_named
from spanbook.features.shared.spending import Spending
from spanbook.model.attrs import EXPERIMENT_ENVIRONMENT
from spanbook.model.records import EARLIEST_TIME_NS
from spanbook.model.values import storable
from spanbook.settings import Settings, age_ns

if TYPE_CHECKING:
    from spanbook.features.search.finding import Search
    from spanbook.storage.snapshot import Snapshot

LABEL_FILTERS = tuple(FLAGS)
# Those that narrow a comparison.
SIDE_FILTERS = tuple(name for name, field in FLAGS.items() if not field.is_outcome)
# Those that a form takes as text.
TYPED_FILTERS = tuple(name for name in LABELS if name in FLAGS and not FLAGS[name].choices)
TYPED_FILTERS += ("score",)
SPENT_FILTERS = tuple(f"spent_{name}" for name in ("since", "until", *LABELS))
FILTER_CHOICES = {name: field.choices for name, field in FLAGS.items() if field.choices}
# Ids, which are often pasted with a space or a line break around them.
_PASTED = ("search", "session", "user", "scenario", "task")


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
        """Return a condition on the `runs` view. The names of its parameters start with `prefix`."""
        attribute, path = (
            f"json_extract_string(attributes, ${prefix}_path)",
            {f"{prefix}_path": attribute_path(self.name)},
        )
        tests = []
        if self.field is not None:
            # What was stored before a scrub rule came is still as it was typed.
            labels = enumerate(dict.fromkeys((self.label, self.value)))
            tests += [_field_test(self.field, label, f"{prefix}_label{number}") for number, label in labels]
        elif self.value == NO_VALUE:
            tests.append((is_missing(attribute), path))
        if forms := {f"{prefix}_form{number}": form for number, form in enumerate((*self.forms, *self.spellings))}:
            test = f"{attribute} IN (${', $'.join(forms)})"
            if self.spellings:
                # The number 1.10 is 1.1, but a version "1.10" is not "1.1".
                exact = ", $".join(list(forms)[: len(self.forms)])
                test = f"({test} AND (NOT contains(attributes, ${prefix}_text) OR {attribute} IN (${exact})))"
                forms[f"{prefix}_text"] = f'{msgspec.json.encode(self.name.removeprefix(ATTRIBUTE_PREFIX)).decode()}:"'
            tests.append((test, forms | path))
        test, parameters = joined(" OR ", tests)
        return f"({test})", parameters


_Labels: Any = defstruct("_Labels", [(name, str | None, None) for name in FLAGS], kw_only=True, frozen=True)


class RunFilter(_Labels, kw_only=True, frozen=True):  # type: ignore[misc, call-arg]
    """Selects runs. Each of FLAGS, such as `release`, is an attribute: the value as stored, or None for any."""

    since_ns: int | None = None
    until_ns: int | None = None
    attributes: tuple[Match, ...] | None = None
    spent: Spending | None = None
    # The text of `search`, looked up.
    found: "Search | None" = None

    def labels(self) -> dict[str, str]:
        return {name: value for name in FLAGS if (value := getattr(self, name)) is not None}

    def sql(self) -> Condition:
        """Return a condition on the `runs` view, and its parameters."""
        # Only in `--where` does `model` mean any model that the run called.
        tests = [
            label_test(name, value, name) if name == "model" else _field_test(name, value, name)
            for name, value in self.labels().items()
            if name != "search"
        ]
        if self.search is not None:
            assert self.found is not None, "`parse_filter` looks a search up"
            tests.append(self.found.condition)
        times = (("since_ns", ">=", self.since_ns), ("until_ns", "<", self.until_ns))
        tests += [(f"start_ns {sign} ${name}", {name: value}) for name, sign, value in times if value is not None]
        if self.until_ns is not None:
            tests.append((f"start_ns >= {EARLIEST_TIME_NS}", {}))
        tests += [match.sql(f"match{number}") for number, match in enumerate(self.attributes or ())]
        if self.spent is not None:
            tests.append(self.spent.sql())
        return joined(" AND ", tests) if tests else ("true", {})

    def metrics_sql(self) -> Condition:
        """Return the condition of `sql`, but only for the runs that `measured_sql` keeps."""
        condition, parameters = self.sql()
        return f"{self.measured_sql()} AND {condition}", parameters

    def measured_sql(self) -> str:
        """Return the condition that leaves out ablations and experiments. It takes the parameters of `sql`.

        Experiments are kept if the filter asks for them, or names a release that has no other runs.
        """
        asked = {*self.labels().items(), *((match.field, match.value) for match in self.attributes or ())}
        if asked & {("environment", EXPERIMENT_ENVIRONMENT), ("experiment", "yes")}:
            return "pin IS NULL"
        ordinary = f"pin IS NULL AND {NOT_EXPERIMENT}"
        if self.release in (None, NO_VALUE):
            return ordinary
        deployed = f"SELECT count(*) FROM runs WHERE release = $release AND {ordinary}"
        return f"pin IS NULL AND ({NOT_EXPERIMENT} OR ({deployed}) = 0)"


def _field_test(name: str, value: str, parameter: str) -> Condition:
    field = FIELDS[name]
    if name == "score":
        return score_test(value, parameter)
    if (name, value) == ("finding", "waste"):
        from spanbook.analysis.waste.items import waste_finding_sql

        return waste_finding_sql(), {}
    if isinstance(field, Predicate):
        if field.conditions:
            return field.conditions[value], {}
        return field.sql.replace("$value", f"${parameter}"), {parameter: value}
    test, parameters = label_test(field.sql, value, parameter)
    if field.call_kind:
        callers = f"SELECT run FROM calls WHERE kind = '{field.call_kind}'"
        # Every call has a name, so a run lacks one only if it made no such call.
        if value == NO_VALUE and field.sql == "name":
            return f"NOT (run IN ({callers}))", {}
        if field.before_fallback and value != NO_VALUE:
            test = f"({test} OR {label_test(field.before_fallback, value, parameter)[0]})"
        return f"run IN ({callers} AND {test})", parameters
    if name == "session" and value != NO_VALUE:
        # In `usage`, a run without a session is its own.
        return f"({test} OR (run = ${parameter} AND {is_missing(field.sql)}))", parameters
    return test, parameters


def parse_filter(
    given: Mapping[str, Any], snapshot: "Snapshot", settings: Settings, zone: tzinfo | None, where: Iterable[str] = ()
) -> RunFilter:
    """Read a filter from LABEL_FILTERS, SPENT_FILTERS, `since`, `until` and `unjudged`, and look its search up.

    Each of `where` is NAME=VALUE.
    """
    labels: dict[str, Any] = {name: storable(value) for name in LABEL_FILTERS if (value := given.get(name)) is not None}
    labels |= {name: labels[name].strip() for name in _PASTED if name in labels}
    check_choices(labels)
    periods, matches = [parse_period(given.get("since"), given.get("until"), zone)], []
    if "user" in labels:
        labels["user"] = _match("user", labels["user"], settings).label
    if "session" in labels and (session := _match("session", labels["session"], settings)).label != session.value:
        matches.append(Match("session", labels.pop("session"), "session", session.label))
    if str(given.get("unjudged")).lower() in ("true", "1"):
        matches.append(Match("unjudged", "yes", "unjudged", "yes"))
    for text in where:
        name, value = split_match(storable(text))
        if name in PERIODS and (period := period_ns(name, value, zone)):
            periods.append(period)
        elif score_named(text.strip()) is not None:
            matches.append(Match("score", value, "score", value))
        elif name == "search":
            labels["search"] = f"{labels.get('search', '')} {value}".strip()
        else:
            matches.append(_match(name, value, settings))
    search = labels.pop("search", None)
    run_filter = RunFilter(
        **labels,
        since_ns=max((since for since, _ in periods if since is not None), default=None),
        until_ns=min((until for _, until in periods if until is not None), default=None),
        attributes=tuple(matches) or None,
        spent=_spending(given, zone),
    )
    if not search:
        return run_filter
    from spanbook.features.search.finding import Search

    return structs.replace(run_filter, search=search, found=Search(search, snapshot, settings, run_filter.sql()))


def check_choices(labels: Mapping[str, str]) -> None:
    """Refuse a value that its field can never have."""
    for name, choices in FILTER_CHOICES.items():
        if name in labels and labels[name] not in choices:
            raise SpanbookError(f"unknown {name} {labels[name]!r}; use one of {', '.join(choices)}")
    if "finding" in labels:
        from spanbook.analysis.findings.catalog import CODES

        if labels["finding"] not in CODES:
            raise SpanbookError(f"unknown finding {labels['finding']!r}; the codes are {', '.join(CODES)}")


def split_match(text: str) -> tuple[str, str]:
    if (test := score_named(text.strip())) is not None and any(sign in test for sign in "<>="):
        return "score", test
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise SpanbookError(f"cannot read the filter {text!r}; write it as NAME=VALUE")
    return name, value


def parse_period(since: str | None, until: str | None, zone: tzinfo | None) -> tuple[int | None, int | None]:
    """Return the start, and the first time that is left out. A day or a month as `until` is included whole."""
    whole = _day_or_month(until, zone)
    until_ns = whole[1] if whole else parse_time(until, zone)
    since_ns = parse_time(since, zone)
    # Ages are easily swapped, and an empty answer would pass for a quiet week.
    if since_ns is not None and until_ns is not None and (since_ns >= until_ns if whole else since_ns > until_ns):
        raise SpanbookError(f"since {since!r} is later than until {until!r}; swap them")
    return since_ns, until_ns


def parse_time(text: str | None, zone: tzinfo | None) -> int | None:
    """Read a time or an age. Without an offset, it is in `zone`, or else in this machine's."""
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
    named = {name.removeprefix("spent_"): value for name in SPENT_FILTERS if (value := given.get(name))}
    if not named:
        return None
    since, until = parse_period(named.pop("since", None), named.pop("until", None), zone)
    return Spending(since_ns=since, until_ns=until, labels=tuple(named.items()))


def _match(name: str, value: str, settings: Settings) -> Match:
    from spanbook.features.shared.field_lookup import field_named
    from spanbook.features.shared.matching import StoredForms, json_spellings

    found = FIELDS.get(field_named(name))
    is_other_choice = isinstance(found, Predicate) and found.conditions and value not in found.conditions
    field = None if found is None or is_other_choice else found.name
    if value == NO_VALUE:
        return Match(name, value, field, value)
    stored = StoredForms(settings)
    forms = stored.of_attribute(name.removeprefix(ATTRIBUTE_PREFIX), value)
    spellings = tuple(each for each in json_spellings(value) if each not in forms)
    return Match(name, value, field, stored.of_label(field or "", value), forms, spellings)
