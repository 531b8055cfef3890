"""The sentences of a digest, for the terminal and the page."""

from spanbook.features.digest.coding import Coding
from spanbook.features.digest.digest import CallShare, Digest, Reason, Repeat, TimeParts
from spanbook.features.shared import formatting
from spanbook.model.wording import counted, listed

TEMPLATE_NAME = "runs"
_OUTCOMES = {"failed": "failed", "unknown": "outcome unknown", "open": "no result"}


def no_findings(digest: Digest) -> str:
    so_far = " so far" if digest.stop_reason == "running" else ""
    if not (digest.llm_calls or digest.tool_calls or digest.retrievals):
        return f"Nothing to check{so_far}: no model call or tool call was captured."
    checked = f" Checked: {', '.join(digest.checked)}." if digest.checked else ""
    return f"No findings{so_far}{' in what could be checked' if digest.unchecked else ''}.{checked}"


def is_clear(digest: Digest) -> bool:
    """Whether every check that applies was made, and found nothing."""
    return not (digest.findings or digest.unchecked)


def unchecked(digest: Digest) -> str | None:
    if not (digest.findings or digest.llm_calls or digest.tool_calls or digest.retrievals):
        return None  # `no_findings` has said it
    checks = (f"{each.check}{', in part' if each.partly else ''} ({each.why})" for each in digest.unchecked)
    return "; ".join(checks) or None


def tool_outcomes(digest: Digest) -> str:
    counts = {"failed": digest.tool_errors, "of unknown outcome": digest.tool_unknown}
    return ", ".join(f"{count:,} {how}" for how, count in counts.items() if count)


def time_parts(time: TimeParts, whole_ms: float | None) -> list[tuple[str, float, float]]:
    """The name, milliseconds and share of each part that took any time."""
    parts = ((name, getattr(time, f"{part}_ms")) for part, name in formatting.TIME_PARTS.items())
    return [(name, ms, ms / (whole_ms or 1)) for name, ms in parts if ms]


def critical_path(digest: Digest) -> str:
    how = " (inferred from times)" if digest.critical_path_inferred else ""
    path, rest = formatting.duration(digest.critical_path_ms), formatting.duration(digest.unattributed_ms)
    return f"critical path {path}{how}, {rest} unattributed"


def costliest(shares: list[CallShare], most: int) -> list[CallShare]:
    return sorted((each for each in shares if each.usd), key=lambda each: -(each.usd or 0))[:most]


def token_details(digest: Digest) -> list[str]:
    if not digest.llm_calls:
        return ["no model call was recorded"]
    peak = [f"largest prompt {digest.context_peak:,}"] if digest.context_peak else []
    return formatting.token_details(digest.tokens, at_least=digest.at_least_calls > 0) + peak


def cache_savings(digest: Digest) -> str | None:
    saved = digest.cost.cache_savings_usd or 0
    return formatting.without_cache(saved) if saved > 0 else None


def tool_steps(repeats: list[Repeat], ends: int) -> list[tuple[str, str]]:
    """Each step and its outcome. Past `ends` steps from either end, the middle is left out."""
    if len(repeats) <= 2 * ends + 1:
        return list(map(_tool_step, repeats))
    middle = f"… {sum(each.calls for each in repeats[ends:-ends]):,} more …", ""
    return [*map(_tool_step, repeats[:ends]), middle, *map(_tool_step, repeats[-ends:])]


def _tool_step(repeat: Repeat) -> tuple[str, str]:
    outcome = "failed, inferred" if repeat.inferred else _OUTCOMES.get(repeat.outcome)
    remarks = ", ".join(filter(None, (outcome, retries(repeat.retries) if repeat.retries else None)))
    return times(repeat.name, repeat.calls) + (f" ({remarks})" if remarks else ""), repeat.outcome


def last_reasons(reasons: list[Reason], most: int) -> list[tuple[Reason, str]]:
    explained = [each for each in reasons if each.reason] or reasons
    return [(each, ", because ".join(filter(None, (each.decision, each.reason)))) for each in explained[-most:]]


def file_work(coding: Coding) -> list[str]:
    if (files := coding.files) is None:
        return []
    lines = ["none changed by an editing tool"]
    if files.edited:
        names = f" ({listed(coding.changed_files)})" if coding.changed_files else ""
        first = f"the first edit worked on {files.first_edits_ok:,} of {counted(files.edited, 'file')}"
        lines = [f"{files.changed:,} changed{names} · {first}"]
    if files.compactions:
        names = f" ({listed(coding.files_read_again)})" if coding.files_read_again else ""
        lines.append(f"{files.read_again:,} read again after {counted(files.compactions, 'compaction')}{names}")
    return lines


def retries(count: int) -> str:
    return "1 retry" if count == 1 else f"{count:,} retries"


def times(name: str, calls: int) -> str:
    return name if calls == 1 else f"{name} x{calls:,}"
