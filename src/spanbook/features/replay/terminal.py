"""Prints the steps of a run, and the result of a replay."""

from typing import TYPE_CHECKING

from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part, Screen
from spanbook.model.wording import counted

if TYPE_CHECKING:
    from spanbook.features.replay.live import LiveReplay
    from spanbook.features.replay.walking import Step, Walk
    from spanbook.replay.playback.parent import Replay

_STEP_STYLES = {"ok": "green", "unknown": "yellow"}
_STATUS_STYLES = {"replayed": "bold green", "incomplete": "bold yellow", "diverged": "bold red"}
_WHY_LIVE = {
    "changed_request": "which differs from the recorded one",
    "unrecorded_call": "which the recording has no answer for",
    "chosen": "as asked",
    "replaced": "whose model or system prompt was replaced",
}
_SOURCES = {
    "recording": "from the recording",
    "content": "from recorded content",
    "log": "from the agent's own log",
    "fingerprint": "from its fingerprint",
    "status": "from its status alone",
    "missing": "no result",
}


def show_walk(screen: Screen, walk: "Walk") -> None:
    for step in walk.steps:
        indent = "  " * min(step.depth, formatting.MAX_INDENT)
        screen.line(indent, (step.name, "" if step.source else "bold"), *_remarks(step))
        if step.result or step.reason:
            screen.line((f"{indent}    {step.result or step.reason}", "dim"))
    screen.line()
    calls = counted(sum(step.source is not None for step in walk.steps), "call")
    ending = f", to its stop ({walk.stop_reason})" if walk.stop_reason and not walk.missing else ""
    screen.line(_status(walk.status), f"  {calls}{_of_run(walk.run)}{ending}. Nothing was run.")
    for gap in walk.missing:
        screen.field("Missing", gap.detail)
    if walk.has_recording:
        screen.field("Next", "add `-- python agent.py` to run code against its recording", "dim")
    else:
        screen.field("Replay", f"no code can run against it, since {walk.why_no_recording}", "dim")


def show_replay(screen: Screen, result: "Replay") -> None:
    _show_headline(screen, result, "")
    _show_lines(screen, result.stop.lines() if result.stop else [])


def show_live_replay(screen: Screen, result: "LiveReplay", is_changing: bool) -> None:
    """Print the diff, and then what was done for real. `is_changing` says that a model or prompt was given."""
    from spanbook.features.diff.terminal import show_diff

    if (live := result.live) is None:
        return
    if result.diff is not None:
        show_diff(screen, result.diff, everything=False)
        screen.line()
    cost = formatting.labelled_cost(result.cost, result.tokens) if result.cost and result.tokens else "cost unknown"
    _show_headline(screen, result, f", and {counted(live.model_calls_live, 'model call')} made live ({cost})")
    if (went_live := live.went_live) is not None:
        screen.line(f"It went live at model call {went_live.call}, {_WHY_LIVE[went_live.reason]}.")
        _show_lines(screen, [line for difference in went_live.differences for line in difference.lines()])
    elif result.stop is None:
        screen.line("No model call differed from the recording. To ask the model all the same, add --from-call 1.")
    if is_changing and result.stop is None:
        screen.line(f"The model or system prompt was replaced in {counted(live.calls_changed, 'call')}.")
    if live.ran_live:
        screen.line(("Run for real: ", "yellow"), _with_counts(live.ran_live))
    if live.sent_placeholders:
        screen.line(("The model was sent made-up values in place of those that were scrubbed.", "yellow"))
    _show_lines(screen, result.stop.lines() if result.stop else [])
    if result.new_run is not None:
        screen.field("New run", short_id(result.new_run))


def _show_headline(screen: Screen, result: "Replay", more: str) -> None:
    served = f"{result.calls_served:,} of {counted(result.calls_recorded, 'call')}{_of_run(result.run)} served"
    exited = f"; the program exited with {result.exit_code}" if result.exit_code else ""
    screen.line(_status(result.status), f"  {served}{more}{exited}.")
    if result.unmarked_tools:
        screen.line(("Unmarked tools ran again: ", "bold yellow"), _with_counts(result.unmarked_tools))
    if result.unseen_tools:
        screen.line(("Unmarked tools may have run again: ", "bold yellow"), ", ".join(result.unseen_tools))
    if result.unmarked_tools or result.unseen_tools:
        screen.line(("Put @spanbook.tool on a tool's function and record again, and a replay will not run it.", "dim"))


def _with_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({counted(count, 'time')})" for name, count in counts.items())


def _show_lines(screen: Screen, lines: list[str]) -> None:
    for line in lines:
        screen.line((line, {"- ": "red", "+ ": "green"}.get(line[:2], "")))


def _status(status: str) -> Part:
    return status, _STATUS_STYLES[status]


def _of_run(run: str | None) -> str:
    return f" of run {short_id(run)}" if run else ""


def _remarks(step: "Step") -> list[Part]:
    source = step.source and _SOURCES[step.source] + (", seen in the next prompt" if step.inferred else "")
    remarks = [
        (step.decision, "cyan"),
        (step.status if step.source or step.status != "ok" else None, _STEP_STYLES.get(step.status, "red")),
        ((step.attempts or 0) > 1 and f"{step.attempts} attempts", "yellow"),
        (source, "dim"),
    ]
    return [(f"  {text}", style) for text, style in remarks if text]
