"""Print a digest."""

from spanbook.features.digest import wording
from spanbook.features.digest.coding import Coding
from spanbook.features.digest.digest import Digest, FindingEntry
from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted, shortened

# These keep a digest to one screen. Its JSON has everything.
_FULL_FINDINGS = 3
_SHARES = 3
_SEQUENCE_ENDS = 5
_REASONS = 3
_REQUEST_WIDTH = 160
_COMMAND_WIDTH = 80
_GAP = " · "


def show_digest(screen: Screen, digest: Digest) -> None:
    _status(screen, digest)
    screen.line()
    for number, finding in enumerate(digest.findings):
        _finding(screen, finding, in_full=number < _FULL_FINDINGS and finding.severity != "low")
        if digest.coding is not None and number < _FULL_FINDINGS:
            _evidence(screen, digest.coding, finding.code)
    if not digest.findings:
        screen.line((wording.no_findings(digest), "green" if wording.is_clear(digest) else "yellow"))
    if unchecked := wording.unchecked(digest):
        screen.field(("Unchecked", "yellow"), unchecked)
    screen.notes(digest.notes)
    screen.line()
    _time(screen, digest)
    _money(screen, digest)
    if digest.tool_sequence:
        screen.field("Tools", " > ".join(step for step, _ in wording.tool_steps(digest.tool_sequence, _SEQUENCE_ENDS)))
    if digest.coding is not None:
        _work(screen, digest.coding)
    for number, (each, said) in enumerate(wording.last_reasons(digest.reasons, _REASONS)):
        screen.field("" if number else "Reasons", f"{each.name}: {said}")
    _scores(screen, digest)
    screen.field("Next", digest.findings[0].next if digest.findings else digest.next, "bold", wrap=False)


def _scores(screen: Screen, digest: Digest) -> None:
    by = {name: f" (by {author})" for name, author in digest.score_authors.items()}
    evaluated = {(each.evaluator, each.evaluator) for each in digest.evaluations}
    scores = [
        f"{name} {formatting.value(value)}{by.get(name, '')}"
        for name, value in digest.scores.items()
        if (name, digest.score_authors.get(name)) not in evaluated
    ]
    if scores:
        screen.field("Scores", _GAP.join(scores))
    for name, comment in digest.score_comments.items():
        screen.field("Comment", f"{name}: {shortened(comment, _REQUEST_WIDTH)}")
    for number, each in enumerate(digest.evaluations):
        said = (
            f"{each.evaluator} {each.outcome}",
            each.reason and shortened(each.reason, _REQUEST_WIDTH),
            each.details,
        )
        screen.field("" if number else "Evaluated", _GAP.join(filter(None, said)), "yellow" if each.error else "")


def _status(screen: Screen, digest: Digest) -> None:
    verdict = (f", verdict {digest.verdict}", "green" if digest.verdict == "pass" else "bold red")
    labels = [short_id(digest.run), digest.release and f"release {digest.release}", screen.time(digest.started)]
    screen.line(
        (digest.name, "bold"),
        "  ",
        formatting.stop_reason(digest.stop_reason),
        verdict if digest.verdict else "",
        ("  " + _GAP.join(filter(None, labels)), "dim"),
    )
    outcomes = wording.tool_outcomes(digest)
    figures = [
        digest.model,
        counted(digest.llm_calls, "model call") + (f" ({digest.llm_errors} failed)" if digest.llm_errors else ""),
        counted(digest.tool_calls, "tool call") + (f" ({outcomes})" if outcomes else ""),
        formatting.duration(digest.duration_ms, ended=digest.ended),
        formatting.labelled_cost(digest.cost, digest.tokens),
    ]
    screen.line(_GAP.join(filter(None, figures)))
    if digest.last_heard is not None:
        screen.line((f"Last heard from at {screen.time(digest.last_heard)}.", "dim"))
    if digest.request is not None:
        screen.field("Asked", digest.request)
    elif digest.why_no_text:
        screen.field("Asked", f"not recorded: {digest.why_no_text}", "dim")
    requests = digest.coding.requests if digest.coding else []
    for last in requests[1:]:
        screen.field("Then", shortened(last.text or "", _REQUEST_WIDTH))
    if digest.answer is not None:
        screen.field("Answered", digest.answer)
    if digest.whole_error is not None:
        screen.field("Error", " ".join(digest.whole_error.split()))
    if requests:
        screen.field("Log", formatting.place(requests[0].file, requests[0].line), "dim", wrap=False)


def _finding(screen: Screen, finding: FindingEntry, in_full: bool) -> None:
    screen.field(
        (finding.severity.upper(), formatting.SEVERITY_STYLES[finding.severity]), f"{finding.code}: {finding.fact}"
    )
    if in_full and finding.hypothesis:
        screen.field("", f"Likely: {finding.hypothesis}")
    if in_full:
        screen.field("", f"Ruled out if: {finding.disproof} ({finding.reliability} detector)", "dim")


def _time(screen: Screen, digest: Digest) -> None:
    if (time := digest.time) is None:
        screen.field("Time", f"no breakdown, because {digest.timing_withheld}")
    else:
        parts = wording.time_parts(time, digest.duration_ms)
        shares = [f"{name} {formatting.duration(ms)} ({formatting.percent(share)})" for name, ms, share in parts]
        screen.field("Time", _GAP.join(shares) or "0 ms")
        screen.field("", wording.critical_path(digest))
    if slowest := [each for each in digest.shares if each.duration_ms][:_SHARES]:
        listed = _GAP.join(
            f"{wording.times(each.name, each.calls)} {formatting.duration(each.duration_ms)}" for each in slowest
        )
        screen.field("", f"longest: {listed}")


def _money(screen: Screen, digest: Digest) -> None:
    screen.field("Tokens", _GAP.join(wording.token_details(digest)))
    if costliest := wording.costliest(digest.shares, _SHARES):
        costs = [f"{wording.times(each.name, each.calls)} {formatting.dollars(each.usd)}" for each in costliest]
        screen.field("Cost", _GAP.join(filter(None, (*costs, wording.cache_savings(digest)))))


def _evidence(screen: Screen, coding: Coding, code: str) -> None:
    main_log = coding.requests[0].file if coding.requests else None
    for excerpt in coding.evidence.get(code, []):
        is_in_main_log = excerpt.file == main_log and excerpt.line
        place = f"line {excerpt.line}" if is_in_main_log else formatting.place(excerpt.file, excerpt.line)
        said = f"`{shortened(excerpt.text, _COMMAND_WIDTH)}` " if excerpt.text else ""
        screen.field("", f"{said}({place})" if said else f"At {place}", "cyan", wrap=False)


def _work(screen: Screen, coding: Coding) -> None:
    if commands := [f"`{shortened(each.text, _COMMAND_WIDTH // 2)}`" for each in coding.last_calls if each.text]:
        screen.field("", f"last: {' > '.join(commands)}")
    for number, line in enumerate(wording.file_work(coding)):
        screen.field("" if number else "Files", line)
