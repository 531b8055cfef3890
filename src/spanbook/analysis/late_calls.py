"""Merge late calls into the stored ones of a run whose spans are deleted, so that each counts once."""

from bisect import bisect_left
from itertools import islice

from msgspec import structs

from spanbook.analysis.duplicate_ids import best_usage
from spanbook.analysis.outline import Mark, lineage
from spanbook.analysis.rows import CallRow
from spanbook.model.records import CALL_KINDS, END_OF_TIME_NS

# How many calls on each side of a start, and how many ancestors, are searched for a copy.
_NEARBY = 64


def merge_calls(stored: list[CallRow], late: list[CallRow], marks: dict[str, Mark]) -> list[CallRow]:
    """Return all the run's calls. Both lists, and the result, are in order of start."""
    calls = {call.span_id: call for call in stored}
    for new in late:
        nearby = [calls.get(old.span_id, old) for old in _nearby(new, stored)]
        inside = [old for old in nearby if _wraps(new, old, marks)]
        if _is_total(new, inside, marks):
            calls.pop(new.span_id, None)
            continue
        around = [old for old in nearby if _wraps(old, new, marks)]
        for old in around:
            if _is_total(old, [each for each in _nearby(new, late) if _wraps(old, each, marks)], marks):
                calls.pop(old.span_id, None)
        copies = (new, *inside, *around, *(old for old in nearby if _is_copy(old, new, marks)))
        if same := next((calls[each.span_id] for each in copies if each.span_id in calls), None):
            calls[same.span_id] = _combined(same, new, is_inner=same in around)
        else:
            calls[new.span_id] = new
    return sorted(calls.values(), key=lambda call: call.start_ns)


def _nearby(call: CallRow, others: list[CallRow]) -> list[CallRow]:
    position = bisect_left(others, call.start_ns, key=lambda each: each.start_ns)
    return [each for each in others[max(0, position - _NEARBY) : position + _NEARBY] if each.kind == call.kind]


def _is_total(outer: CallRow, inside: list[CallRow], marks: dict[str, Mark]) -> bool:
    """Whether a call only sums up those inside it: it is an agent's or step's span, or wraps several."""
    return len(inside) > 1 if marks[outer.span_id].kind in CALL_KINDS else bool(inside)


def _wraps(outer: CallRow, inner: CallRow, marks: dict[str, Mark]) -> bool:
    """Whether a call lies inside another that describes the same work."""
    wrapper = marks[outer.span_id]
    for mark in islice(lineage(marks, inner.span_id), 1, _NEARBY):
        if mark is wrapper:
            break
        if wrapper.kind in CALL_KINDS and mark.kind != wrapper.kind and mark.kind in ("agent", *CALL_KINDS):
            return False
    else:
        return False
    one_source = _is_one_source(outer, inner, marks)
    if outer.kind == "llm":
        return not (one_source and outer.key and inner.key and outer.key != inner.key)
    return outer.name.endswith(inner.name) and not one_source


def _is_copy(old: CallRow, new: CallRow, marks: dict[str, Mark]) -> bool:
    """Whether two calls side by side are one: they share an id, or two sources saw one prompt at the same time."""
    first, second = sorted((old, new), key=lambda call: call.start_ns)
    overlap = second.start_ns <= first.start_ns + (END_OF_TIME_NS if first.duration_ns is None else first.duration_ns)
    same_prompt = _prompt(old) is not None and _prompt(old) == _prompt(new)
    if old.key is not None and new.key is not None:
        return old.key == new.key and (overlap or (same_prompt and old.output == new.output))
    if not _is_one_source(old, new, marks):
        return overlap and same_prompt
    # Some sources write a stream's usage as a span of no length after its request.
    are_siblings = marks[old.span_id].parent_id == marks[new.span_id].parent_id
    return are_siblings and _prompt(first) is None and not first.failed and second.metered and second.duration_ns == 0


def _is_one_source(first: CallRow, second: CallRow, marks: dict[str, Mark]) -> bool:
    return (marks[first.span_id].scope, first.nearness) == (marks[second.span_id].scope, second.nearness)


def _prompt(call: CallRow) -> int | None:
    return usage.prompt if (usage := call.last_usage) else None


def _combined(old: CallRow, new: CallRow, is_inner: bool) -> CallRow:
    """Merge two rows of one call. A later form of its own span replaces the row; a copy only improves its usage."""
    is_revision = new.span_id == old.span_id and new.nearness >= old.nearness
    if is_revision:
        row = structs.replace(new, redone=old.redone, attempts=max(old.attempts, new.attempts))
    else:
        row = structs.replace(old, nearness=max(old.nearness, new.nearness))
    if old.charges and (not is_revision or new.last_usage is None):
        ranked = (new, old) if (new.nearness, is_inner) > (old.nearness, False) else (old, new)
        usages = [each.last_usage for each in ranked]
        row.charges = (*old.charges[:-1], structs.replace(old.charges[-1], usage=usages[best_usage(usages)]))
    row.key, row.rank = (new.key, new.rank) if old.key is None else (old.key, old.rank)
    return row
