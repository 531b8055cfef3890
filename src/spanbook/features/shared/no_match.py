"""Why a filter keeps no run. These queries are asked only after an answer has come out empty."""

from collections.abc import Iterator

from msgspec import Struct, structs

from spanbook.analysis.fields import FIELDS, LABELS, NO_VALUE
from spanbook.features.shared.field_lookup import attribute_sql
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import Match, RunFilter
from spanbook.features.shared.labels import labelled
from spanbook.features.shared.lookup import no_runs_message
from spanbook.features.shared.matching import REDACTED
from spanbook.features.shared.periods import START
from spanbook.features.shared.spending import SPENDING_CALLS, Spending
from spanbook.model.wording import counted, listed, shortened
from spanbook.privacy.keys import is_fingerprint
from spanbook.storage.snapshot import Snapshot

LEFT_OUT = "the metrics leave out those of ablations, and those of experiments without `--environment experiment`"
_EXAMPLES = 5
_VALUE_CHARACTERS = 60


class _Condition(Struct):
    words: str
    # The filter that has only this condition.
    alone: RunFilter
    # The field that it is about, if it is about one.
    field: str = ""


def notes_on_empty(snapshot: Snapshot, where: RunFilter, otherwise: str = "") -> list[str]:
    """Say which filter keeps no run. `otherwise` says what the runs lack, should some match after all."""
    if where == RunFilter():
        return []
    if otherwise and (runs := count_runs(snapshot, where)):
        return [f"The filters keep {counted(runs, 'run')}, but {otherwise}."]
    if not count_runs(snapshot, RunFilter()):
        reason = no_runs_message(snapshot)
        return [f"{reason[0].upper()}{reason[1:]}."]
    if (search := where.found) is not None:
        where = structs.replace(where, search=None, found=None)
        if count_runs(snapshot, where):
            return search.notes_on_empty(snapshot, where.sql())
    conditions = list(_conditions(where))
    reasons = [_reason(snapshot, each) for each in conditions if not count_runs(snapshot, each.alone)]
    together = "; ".join(each.words for each in conditions)
    return reasons or [f"Each filter keeps some runs, but no run has all of these: {together}."]


def notes_on_model(snapshot: Snapshot, where: RunFilter, kept: int) -> list[str]:
    """Say how many runs called the model, but are left out because it is not their main one."""
    if where.model in (None, NO_VALUE):
        return []
    called = Match("model", where.model, "model", where.model)
    wider = structs.replace(where, model=None, attributes=(*(where.attributes or ()), called))
    if (others := count_runs(snapshot, wider) - kept) <= 0:
        return []
    return [
        f"Left out: {counted(others, 'run')} that called this model but had another main model. "
        f"`--where model={where.model}` keeps them too."
    ]


def check_attributes(snapshot: Snapshot, where: RunFilter) -> None:
    """Refuse `NAME=-` for an unknown name, which would keep every run. Other values are caught by keeping none."""
    for match in where.attributes or ():
        if match.field is None and match.value == NO_VALUE:
            attribute_sql(snapshot, match.name)


def count_runs(snapshot: Snapshot, where: RunFilter) -> int:
    condition, parameters = where.sql()
    return int(snapshot.rows(f"SELECT count(*) FROM runs WHERE {condition}", parameters)[0][0])


def _conditions(where: RunFilter) -> Iterator[_Condition]:
    for name, value in where.labels().items():
        said = "main model" if name == "model" else name.replace("_", " ")
        yield _Condition(f"{said} {_quoted(value)}", RunFilter(**{name: value}), name)
    for match in where.attributes or ():
        yield _Condition(f"{match.name} {_quoted(match.value)}", RunFilter(attributes=(match,)), match.field or "")
    if (where.since_ns, where.until_ns) != (None, None):
        alone = RunFilter(since_ns=where.since_ns, until_ns=where.until_ns)
        yield _Condition(f"a start {_period(where.since_ns, where.until_ns)}", alone, "period")
    if (spent := where.spent) is None:
        return
    if (spent.since_ns, spent.until_ns) != (None, None):
        alone = RunFilter(spent=Spending(since_ns=spent.since_ns, until_ns=spent.until_ns))
        yield _Condition(f"a model call {_period(spent.since_ns, spent.until_ns)}", alone, "period")
    for name, value in spent.labels:
        yield _Condition(f"{name} {_quoted(value)}", RunFilter(spent=Spending(labels=((name, value),))), name)


def _reason(snapshot: Snapshot, condition: _Condition) -> str:
    alone, field = condition.alone, condition.field
    if field == "period":
        return _about_period(snapshot, condition)
    if field == "score":
        names = _commonest(snapshot, "name", "scores")
        return f"No run has {condition.words}. {_examples(names) if names else 'None has any score.'}"
    said = f"No run has {condition.words}."
    if alone.attributes and not field:
        return _about_attribute(snapshot, alone.attributes[0].name, said)
    if (label := LABELS.get(field)) is None:
        return said
    values = _commonest(snapshot, label.sql, f"calls WHERE kind = '{label.call_kind}'" if label.call_kind else "runs")
    return f"{said} {_examples(values)}" if values else f"{said} None has any {field.replace('_', ' ')}."


def _about_period(snapshot: Snapshot, condition: _Condition) -> str:
    period = condition.alone.spent or condition.alone
    if period.since_ns is not None and period.until_ns is not None and period.since_ns >= period.until_ns:
        return "The period is empty: it ends no later than it starts. An `until` with a time leaves that time out."
    source, noun = (f"calls WHERE {SPENDING_CALLS}", "calls") if condition.alone.spent else ("runs", "runs")
    [(first, last)] = snapshot.rows(f"SELECT min({START}), max({START}) FROM {source}")
    extent = "" if first is None else f" The store's {noun} started between {_time(first)} and {_time(last)}."
    return f"No run has {condition.words}.{extent}"


def _about_attribute(snapshot: Snapshot, name: str, said: str) -> str:
    if name in FIELDS:
        return f"{said} It is one of {', '.join(FIELDS[name].choices)}."
    if not (values := _commonest(snapshot, attribute_sql(snapshot, name), "runs")):
        return said
    if all(value.startswith(REDACTED) for value in values):
        return f"The values of {_quoted(name)} were not kept, because they look like secrets."
    if readable := [value for value in values if not is_fingerprint(value)]:
        return f"{said} {_examples(readable)}"
    return f"{said} Its values are stored as fingerprints, so only a whole value, in the same case, can match."


def _commonest(snapshot: Snapshot, label: str, source: str) -> list[str]:
    rows = snapshot.rows(
        f"""SELECT found, count(*) AS n FROM (SELECT {labelled(label)} AS found FROM {source}) AS labels
        WHERE found IS NOT NULL GROUP BY found ORDER BY n DESC, found LIMIT {_EXAMPLES + 1}"""
    )
    return [value for value, _ in rows]


def _examples(values: list[str]) -> str:
    named = listed([_quoted(value) for value in values[:_EXAMPLES]], _EXAMPLES)
    return f"The commonest are {named}." if values[_EXAMPLES:] else f"The store has {named}."


def _quoted(value: str) -> str:
    return repr(shortened(value, _VALUE_CHARACTERS))


def _period(since_ns: int | None, until_ns: int | None) -> str:
    ends = (("from", since_ns), ("before", until_ns))
    return " and ".join(f"{word} {_time(time_ns)}" for word, time_ns in ends if time_ns is not None)


def _time(time_ns: int) -> str:
    return moment(time_ns).isoformat(timespec="seconds")
