"""Tokens and cost. Each call counts on the day that it was made, whenever its run began."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from msgspec import Struct, structs

from spanbook.analysis.rows import Spend
from spanbook.errors import SpanbookError
from spanbook.features.shared.detail import behind_note
from spanbook.features.shared.field_lookup import attribute_sql, field_named, notes_on_fingerprints
from spanbook.features.shared.figures import SPEND_SUMS, Cost, Tokens, spend_from, summed_cost, tokens_of
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.labels import labelled
from spanbook.features.shared.no_match import check_attributes, notes_on_empty
from spanbook.features.shared.periods import PERIODS, START, Calendar
from spanbook.features.shared.sorting import sort_groups
from spanbook.features.shared.spending import CALL_LABELS, SPENDER_LABELS, SPENDING_CALLS, Spending
from spanbook.features.usage.blocks import BLOCK, Block, block_sql, describe_block
from spanbook.features.usage.unseen import OMISSIONS, agents_with_omissions, unread_logs
from spanbook.model.wording import counted
from spanbook.pricing.usage import add_known
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.totals import QUARTER_NS, counts_where, one_by_one

# Each takes about 3 KB on its way to a table.
MOST_GROUPS = 100_000
SEE_UNREADABLE = "; see `spanbook runs --finding unreadable_source`"
_COUNTS = {
    "llm_calls": "kind = 'llm'",
    "billable": "kind = 'llm' AND billable",
    "whole": "metered",
    "at_least": "at_least AND uncached_input IS NOT NULL AND output IS NOT NULL",
}


class UsageGroup(Struct, omit_defaults=True):
    by: dict[str, str | None]
    llm_calls: int
    tokens: Tokens
    cost: Cost
    # Calls whose counts are only a lower bound, and calls with none.
    at_least_calls: int
    unmetered_calls: int
    block: Block | None = None


class UsageReport(Struct):
    # In order of time, and otherwise the costliest first.
    groups: list[UsageGroup]
    total: UsageGroup
    # What the figures leave out, or why nothing matches.
    notes: list[str]
    # Runs that stand for others, which their senders sampled out and which are not counted.
    sampled_runs: int = 0


def usage(
    snapshot: Snapshot, by: Sequence[str], where: RunFilter, zone: tzinfo | None, sort: str | None = None
) -> UsageReport:
    """Add up the spend of each group. The times and the fields of calls in `where` select calls, and the rest runs."""
    check_attributes(snapshot, where)
    by = list(dict.fromkeys(by))
    fields = {f"k{number}": name if name == BLOCK else field_named(name) for number, name in enumerate(by)}
    periods = [key for key, field in fields.items() if field in (*PERIODS, BLOCK)]
    first, last = _extent(snapshot) if periods else (0, 0)
    calendar = Calendar(first, last, zone)
    keys, labels = [], ["run"]
    for key, field in fields.items():
        if field in PERIODS:
            keys.append(f"{calendar.sql(field, 'start_ns')} AS {key}")
        elif field == BLOCK:
            keys.append(f"{block_sql(snapshot, where.labels().get('service'))} AS {key}")
        elif field in CALL_LABELS:
            keys.append(f"{CALL_LABELS[field]} AS {key}")
        else:
            keys.append(key)
            labels.append(f"{labelled(SPENDER_LABELS.get(field) or attribute_sql(snapshot, field))} AS {key}")
    omitting = {f"of_agent{number}": agent for number, agent in enumerate(agents_with_omissions(snapshot))}
    if omitting:
        labels.append("origin")
    counts = _COUNTS | {key: f"origin = '{agent}'" for key, agent in omitting.items()}
    runs, spending = split_filter(where)
    (of_runs, parameters), (of_calls, call_parameters) = runs.sql(), spending.calls_sql()
    needs_runs = of_runs != "true" or labels[1:]
    if needs_runs or not calendar.is_aligned_to(QUARTER_NS):
        source = one_by_one("calls")
    else:
        source = snapshot.totals("calls", spending.cuts_ns())
    calls = f"(SELECT * FROM ({source}) AS totals WHERE {of_calls}) AS spent"
    if needs_runs:
        calls += f" JOIN (SELECT {', '.join(labels)} FROM traces WHERE {of_runs}) AS labels USING (run)"
    order = [*periods, "cost_nanos DESC", *fields]
    sums = f"{SPEND_SUMS}, {counts_where(counts)}"
    if BLOCK in by:
        sums += ", min(start_ns) AS first_call_ns, max(last_ns) AS last_call_ns"
    grouping = f"GROUP BY {', '.join(fields)}" if by else "HAVING count(*) > 0"
    parameters |= call_parameters
    grouped = f"SELECT {', '.join([*keys, sums])} FROM {calls} {grouping}"
    ordered = f"SELECT * FROM ({grouped}) AS sums ORDER BY {', '.join(order)} LIMIT {MOST_GROUPS + 1}"
    if len(rows := snapshot.dicts(ordered, parameters)) > MOST_GROUPS:
        raise SpanbookError(
            f"{', '.join(by)} gives over {MOST_GROUPS:,} groups; filter, group by less, or see `spanbook sessions`"
        )
    for row in rows:
        row["gaps"] += sum(row[key] for key in omitting)
    omissions = [OMISSIONS[agent] for key, agent in omitting.items() if any(row[key] for row in rows)]
    if unread := unread_logs(snapshot, where):
        omissions.append(f"{counted(unread, 'log')} of a coding agent could not be read")
    named = list(zip(by, fields.items(), strict=True))
    groups = [_group(row, {name: _label(calendar, field, row[key]) for name, (key, field) in named}) for row in rows]
    if BLOCK in by:
        for group, row in zip(groups, rows, strict=True):
            if (start_ns := row[f"k{by.index(BLOCK)}"]) is not None:
                group.block = describe_block(calendar, start_ns, row, group.tokens, group.cost)
    # A run that lost all of its calls has no row above.
    lacking = _, _, sampled, _, _ = _lacking_runs(snapshot, runs, spending)
    total = _group(_add_up(rows) | {"gaps": sum(lacking) + len(omissions)}, {})
    notes = notes_on_fingerprints(group.by for group in groups) + _notes(total, *lacking)
    notes += [f"{omission}, so spend is at least what is shown." for omission in omissions]
    if not groups and snapshot.rows(f"SELECT 1 FROM calls WHERE {SPENDING_CALLS} LIMIT 1"):
        asked = runs if spending == Spending() else structs.replace(runs, spent=spending)
        notes = notes_on_empty(snapshot, asked, "none made a model call") + notes
    return UsageReport(sort_groups(groups, sort), total, notes, sampled)


def split_filter(where: RunFilter) -> tuple[RunFilter, Spending]:
    """Split a filter into the part that selects runs, and the part that selects their calls."""
    of_calls, matches = {name: value for name, value in where.labels().items() if name in CALL_LABELS}, []
    for match in where.attributes or ():
        if match.field not in CALL_LABELS or of_calls.setdefault(match.field, match.label) != match.label:
            matches.append(match)
    cleared = dict.fromkeys(("since_ns", "until_ns", *of_calls))
    runs = structs.replace(where, **cleared, attributes=tuple(matches) or None)
    return runs, Spending(since_ns=where.since_ns, until_ns=where.until_ns, labels=tuple(of_calls.items()))


def _extent(snapshot: Snapshot) -> tuple[int, int]:
    """Find when the first and the last dated call began."""
    [(first, last)] = snapshot.rows(f"SELECT min({START}), max(last_ns) FROM ({snapshot.totals('calls')}) AS totals")
    return (0, 0) if first is None else (first, last)


def _label(calendar: Calendar, field: str, key: Any) -> str | None:
    if key is None:
        return None
    if field == BLOCK:
        return calendar.label("hour", key)
    return calendar.label(field, key) if field in PERIODS else str(key)


def _add_up(rows: list[dict[str, Any]]) -> dict[str, Any]:
    sums: dict[str, Any] = dict.fromkeys(Spend.__struct_fields__)
    sums |= dict.fromkeys(_COUNTS, 0)
    for row in rows:
        sums = {name: add_known(value, row[name]) for name, value in sums.items()}
    return sums


def _group(row: dict[str, Any], by: dict[str, str | None]) -> UsageGroup:
    spend = spend_from(row)
    tokens = tokens_of(spend, row["whole"], row["billable"])
    unmetered = max(0, row["billable"] - row["whole"] - row["at_least"])
    return UsageGroup(by, row["llm_calls"], tokens, summed_cost(spend, tokens), row["at_least"], unmetered)


def _lacking_runs(snapshot: Snapshot, runs: RunFilter, spending: Spending) -> tuple[int, ...]:
    """Count the runs that were read only in part, that lost records otherwise, that are only a sample, or are behind.

    Last, count the senders' reports, since the period began, that a delivery queue dropped records.
    """
    source = snapshot.totals("traces", spending.cuts_ns()) if runs == RunFilter() else one_by_one("traces")
    condition, parameters = structs.replace(runs, until_ns=spending.until_ns).sql()
    if spending.since_ns is not None:
        condition += f" AND (behind OR last_ns >= {spending.since_ns:d})"
    unreadable = "list_contains(codes, 'unreadable_source')"
    lost = f"gaps > behind::BIGINT AND NOT {unreadable}"
    lacks = counts_where({"unreadable": unreadable, "lost": lost, "sampled": "weight <> 1", "lagging": "behind"})
    [(*counts, behind)] = snapshot.rows(f"SELECT {lacks} FROM ({source}) AS totals WHERE {condition}", parameters)
    since = f"time_ns >= {spending.since_ns or 0:d}"
    [(drops,)] = snapshot.rows(f"SELECT count(*) FROM logs WHERE event = 'spanbook.delivery.dropped' AND {since}")
    # On a shared store, a new run has no row yet that could be filtered.
    return (*counts, snapshot.runs_behind if snapshot.is_shared else behind, drops)


def _notes(total: UsageGroup, unreadable: int, lost: int, sampled: int, behind: int, drops: int) -> list[str]:
    notes = {
        behind_note(counted(behind, "run")): behind,
        "A sender's delivery queue was full and dropped records, so whole runs may be missing.": drops,
        f"Records are missing from {counted(lost, 'run')}, so spend is at least what is shown.": lost,
        f"Part of {counted(unreadable, 'run')} could not be read, so spend may be missing{SEE_UNREADABLE}.": unreadable,
        f"The final count was never written for {counted(total.at_least_calls, 'call')}, "
        "so output and cost are at least what is shown.": total.at_least_calls,
        f"Usage is missing from {counted(total.unmetered_calls, 'call')}.": total.unmetered_calls,
        f"Senders kept only a sample, and this counts just the {counted(sampled, 'run')} of it that arrived; "
        "`spanbook stats` estimates the whole.": sampled,
    }
    return [note for note, count in notes.items() if count]
