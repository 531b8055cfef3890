"""Prints the steps of a run, and the result of a replay."""

from typing import TYPE_CHECKING

from spanbook.features.shared.formatting import MAX_INDENT
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Part, Screen
from spanbook.model.wording import counted

if TYPE_CHECKING:
    from spanbook.features.replay.walking import Step, Walk
    from spanbook.replay.playback.parent import Replay

_STEP_STYLES = {"ok": "green", "unknown": "yellow"}
_STATUS_STYLES = {"replayed": "bold green", "incomplete": "bold yellow", "diverged": "bold red"}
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
        indent = "  " * min(step.depth, MAX_INDENT)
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
    served = f"{result.calls_served:,} of {counted(result.calls_recorded, 'call')}{_of_run(result.run)} served"
    exited = f"; the program exited with {result.exit_code}" if result.exit_code else ""
    screen.line(_status(result.status), f"  {served}{exited}.")
    if result.unmarked_tools:
        ran = ", ".join(f"{name} ({counted(count, 'time')})" for name, count in result.unmarked_tools.items())
        screen.line(("Unmarked tools ran again: ", "bold yellow"), ran)
    if result.unseen_tools:
        screen.line(("Unmarked tools may have run again: ", "bold yellow"), ", ".join(result.unseen_tools))
    if result.unmarked_tools or result.unseen_tools:
        screen.line(("Put @spanbook.tool on a tool's function and record again, and a replay will not run it.", "dim"))
    for line in result.stop.lines() if result.stop else ():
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
