from spanbook.cli.screen import Screen
from spanbook.cli.views import words
from spanbook.cli.views.coding import show_evidence, show_requests, show_work
from spanbook.model.wording import counted
from spanbook.queries.digest import Digest, FindingEntry, Repeat
from spanbook.queries.lookup import short_id

# These keep a digest to one screen. Its JSON has everything.
_FULL_FINDINGS = 3
_SHARES = 3
_SEQUENCE_ENDS = 5
_REASONS = 3
_NOT_RECORDED = "not recorded (SPANBOOK_RECORD=1 keeps prompts and results, scrubbed)"
_PRUNED = "not kept: retention has deleted any content that was recorded"
_GAP = " · "


def show_digest(screen: Screen, digest: Digest) -> None:
    _status(screen, digest)
    screen.line()
    for number, finding in enumerate(digest.findings):
        _finding(screen, finding, in_full=number < _FULL_FINDINGS and finding.severity != "low")
        if digest.coding is not None:
            show_evidence(screen, digest.coding, finding.code, in_full=number < _FULL_FINDINGS)
    if not digest.findings:
        screen.line(("No findings so far." if digest.stop_reason == "running" else "No findings.", "green"))
    for note in digest.notes:
        screen.field(("Note", "yellow"), note)
    screen.line()
    _time(screen, digest)
    _money(screen, digest)
    if digest.tool_sequence:
        screen.field("Tools", _sequence(digest.tool_sequence))
    if digest.coding is not None:
        show_work(screen, digest.coding)
    explained = [each for each in digest.reasons if each.reason] or digest.reasons
    for number, each in enumerate(explained[-_REASONS:]):
        said = ", because ".join(filter(None, (each.decision, each.reason)))
        screen.field("" if number else "Reasons", f"{each.name}: {said}")
    if digest.scores:
        screen.field("Scores", _GAP.join(f"{name} {words.value(value)}" for name, value in digest.scores.items()))
    screen.field("Next", digest.findings[0].next if digest.findings else digest.next, "bold", wrap=False)


def _status(screen: Screen, digest: Digest) -> None:
    verdict = (f", verdict {digest.verdict}", "green" if digest.verdict == "pass" else "bold red")
    labels = [
        short_id(digest.run),
        digest.release and f"release {digest.release}",
        screen.time(digest.started),
    ]
    screen.line(
        (digest.name, "bold"),
        "  ",
        words.stop_reason(digest.stop_reason),
        verdict if digest.verdict else "",
        ("  " + _GAP.join(filter(None, labels)), "dim"),
    )
    figures = [
        digest.model,
        counted(digest.llm_calls, "model call") + (f" ({digest.llm_errors} failed)" if digest.llm_errors else ""),
        counted(digest.tool_calls, "tool call") + (f" ({digest.tool_errors} failed)" if digest.tool_errors else ""),
        words.duration(digest.duration_ms, ended=digest.ended),
        "cost unknown" if digest.cost.usd is None else words.cost(digest.cost, digest.tokens),
    ]
    screen.line(_GAP.join(filter(None, figures)))
    if digest.coding is not None:
        show_requests(screen, digest.coding, digest.request)
    elif digest.request is not None:
        screen.field("Asked", digest.request)
    elif digest.detail in ("kept", "bare"):
        screen.field("Asked", _PRUNED if digest.content_pruned else _NOT_RECORDED, "dim")


def _finding(screen: Screen, finding: FindingEntry, in_full: bool) -> None:
    screen.field((finding.severity.upper(), words.SEVERITY_STYLES[finding.severity]), f"{finding.code}: {finding.fact}")
    if in_full and finding.hypothesis:
        screen.field("", f"Likely: {finding.hypothesis}")
    if in_full:
        screen.field("", f"Ruled out if: {finding.disproof} ({finding.reliability} detector)", "dim")


def _time(screen: Screen, digest: Digest) -> None:
    if (time := digest.time) is None:
        screen.field("Time", f"no breakdown, because {digest.timing_withheld}")
    else:
        parts = {
            "model": time.model_ms,
            "tools": time.tools_ms,
            "waiting for a person": time.person_ms,
            "queue or back-off": time.waiting_ms,
            "unexplained": time.unexplained_ms,
        }
        whole = digest.duration_ms or 1
        shares = [f"{name} {words.duration(ms)} ({words.percent(ms / whole)})" for name, ms in parts.items() if ms]
        screen.field("Time", _GAP.join(shares) or "0 ms")
        how = " (inferred from times)" if digest.critical_path_inferred else ""
        path, rest = words.duration(digest.critical_path_ms), words.duration(digest.unattributed_ms)
        screen.field("", f"critical path {path}{how}, {rest} unattributed")
    if slowest := [each for each in digest.shares if each.duration_ms][:_SHARES]:
        listed = _GAP.join(f"{_times(each.name, each.calls)} {words.duration(each.duration_ms)}" for each in slowest)
        screen.field("", f"longest: {listed}")


def _money(screen: Screen, digest: Digest) -> None:
    tokens = digest.tokens
    if not digest.llm_calls:
        screen.field("Tokens", "no model call was recorded")
    else:
        details = [
            words.token_flow(tokens, at_least=digest.at_least_calls > 0),
            tokens.cache_read and tokens.cache_hit_rate and f"{words.percent(tokens.cache_hit_rate)} read from cache",
            tokens.cache_write and f"{tokens.cache_write:,} written to cache",
            tokens.reasoning and f"{tokens.reasoning:,} reasoning",
            digest.context_peak and f"largest prompt {digest.context_peak:,}",
        ]
        screen.field("Tokens", _GAP.join(each for each in details if isinstance(each, str)))
    dearest = sorted((each for each in digest.shares if each.usd), key=lambda each: -(each.usd or 0))[:_SHARES]
    if dearest:
        costs = [f"{_times(each.name, each.calls)} {words.dollars(each.usd)}" for each in dearest]
        if (saved := digest.cost.cache_savings_usd or 0) > 0:
            costs.append(f"without the cache it would have been {words.dollars(saved)} more")
        screen.field("Cost", _GAP.join(costs))


def _sequence(repeats: list[Repeat]) -> str:
    steps = []
    for each in repeats:
        retried = each.retries and ("1 retry" if each.retries == 1 else f"{each.retries:,} retries")
        outcome = {"failed": "failed", "open": "no result"}.get(each.outcome)
        remarks = ", ".join(remark for remark in (outcome, retried) if isinstance(remark, str))
        steps.append(_times(each.name, each.calls) + (f" ({remarks})" if remarks else ""))
    if len(steps) > 2 * _SEQUENCE_ENDS + 1:
        hidden = sum(each.calls for each in repeats[_SEQUENCE_ENDS:-_SEQUENCE_ENDS])
        steps[_SEQUENCE_ENDS:-_SEQUENCE_ENDS] = [f"… {hidden:,} more …"]
    return " > ".join(steps)


def _times(name: str, calls: int) -> str:
    return name if calls == 1 else f"{name} x{calls:,}"
