"""Prints what `prune` and `forget` deleted, and the audit trail."""

from typing import TYPE_CHECKING

from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted, listed

if TYPE_CHECKING:
    from spanbook.features.retention.auditing import Audit
    from spanbook.storage.erasure import Forgotten
    from spanbook.storage.retention import Pruned


def show_pruned(screen: Screen, result: "Pruned") -> None:
    lines = {
        f"the content of {counted(result.content, 'run')}": result.content,
        f"the spans of {counted(result.sampled, 'run')}, by sampling": result.sampled,
        f"the spans of {counted(result.detail, 'run')}, by age": result.detail,
        counted(result.logs, "log"): result.logs,
        f"all of {counted(result.summaries, 'run')}": result.summaries,
        f"the oldest {result.audit_entries:,} of the audit trail's entries": result.audit_entries,
    }
    for text in (text for text, count in lines.items() if count):
        screen.line(f"{'Deleted' if result.applied else 'Would delete'} {text}.")
    if result.doubted_days:
        screen.line(
            ("Held back: ", "red"),
            f"the clock leapt {result.doubted_days:,} days between two uses of this store, which would delete more. "
            "If today's date is right, repeat this with --trust-clock.",
        )
    elif not (any(lines.values()) or result.undated):
        screen.line("Nothing is due. By default everything is kept; see `spanbook prune --help`.")
    if result.undated:
        screen.line(
            ("Kept: ", "yellow"),
            f"{counted(result.undated, 'run')} without a date, of which an age deletes only the content. "
            "`spanbook runs` lists such runs last, and `spanbook forget` removes them.",
        )


def show_forgotten(screen: Screen, result: "Forgotten", run_id: str | None) -> None:
    if result.runs or result.other_traces or result.logs:
        others = f" and {counted(result.other_traces, 'other trace')}" if result.other_traces else ""
        records = f"{counted(result.spans, 'span')}, {counted(result.logs, 'log')}"
        screen.line(
            f"Forgot {counted(result.runs, 'run')}{others} ({records}). If any of that is sent again, it is refused."
        )
    elif result.waiting_scores:
        screen.line(f"Forgot {counted(result.waiting_scores, 'score')} of that run. If it comes, it will be refused.")
    elif not (result.cases or result.shared_deleted or result.shared_kept):
        screen.line("Nothing stored matches.")
    if result.cases:
        screen.line(f"Deleted {counted(result.cases, 'case')} from data sets. Files that you exported still have them.")
    if result.shared_deleted:
        screen.line(f"Deleted the text of {counted(result.shared_deleted, 'piece')} of shared work.")
    if result.shared_kept:
        again = f"run `spanbook forget {run_id} --shared`" if run_id else "repeat this with --shared"
        screen.line(
            ("Kept: ", "red"),
            f"the text of {counted(result.shared_kept, 'piece')} of shared work, which may be theirs or other users'. "
            f"To delete that too, {again}.",
        )
    if result.unsure:
        screen.line(
            ("Not sure: ", "red"),
            f"{counted(len(result.unsure), 'trace')} that may be theirs too, but that nothing shows to be: "
            f"{listed(result.unsure, 6)}. `spanbook forget RUN` removes one, and --json lists them all.",
        )
    if result.aliases:
        screen.line(
            ("Not sure: ", "red"),
            f"their runs also call them {listed(result.aliases, 6)}, as do runs that are still stored. "
            "If that is the same person, repeat this with that name.",
        )
    if result.unsearched:
        screen.line(
            ("Not searched: ", "red"),
            f"{counted(result.unsearched, 'run')} with pseudonyms made under another key. "
            "Give the pseudonym, or repeat this with SPANBOOK_KEY set to the sender's key.",
        )
    if result.other_workspaces:
        names = listed(result.other_workspaces, 8)
        screen.line(f"This searched only the workspace default. Repeat it with --workspace for {names}.")


def show_audit(screen: Screen, result: "Audit") -> None:
    rows = [
        [
            f"{each.number:,}",
            screen.time(each.time),
            each.event,
            each.decision or f"{each.count or ''}",
            each.who or "",
            each.run or "",
        ]
        for each in result.latest
    ]
    if rows:
        screen.table(["entry", "time", "event", "decision or count", "who", "run, keyed"], rows, ["entry"])
    for problem in result.problems:
        screen.line(("Tampered with or damaged: ", "red"), problem)
    if result.ok and result.head is None:
        screen.line("The audit trail is empty.")
    elif result.ok:
        screen.line(("Verified", "green"), f" up to entry {result.pruned + result.entries:,}. Head: {result.head}")
