"""Prints the most suspect runs, the failure modes and the ranking's quality."""

from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Screen
from spanbook.features.triage.results import SUSPECT, Triage, TriagedRun
from spanbook.model.wording import counted

_MODES_SHOWN = 10


def show_triage(screen: Screen, result: Triage) -> None:
    # A list of runs in no order would pass for a ranking.
    shown = [each for each in result.runs if each.suspicion is not None or each.verdict == "fail"]
    for each in shown:
        _show_run(screen, each)
    if shown:
        screen.line((f"{len(shown):,} of {counted(result.total, 'run')}. A suspicion is not a verdict.", "dim"))
        screen.line()
    if result.modes:
        rows = [
            [mode.kind, mode.tool or "", f"{mode.runs:,}", " ".join(map(short_id, mode.examples))]
            for mode in result.modes[:_MODES_SHOWN]
        ]
        screen.table(["Mode", "Tool", "Runs", "Examples"], rows, right=["Runs"])
        screen.line()
    agents = result.quality.agents
    for quality in agents or [result.quality]:
        screen.field("Quality", f"{quality.agent}: {quality.summary}" if agents[1:] else quality.summary)
    screen.notes(result.notes)


def _show_run(screen: Screen, run: TriagedRun) -> None:
    suspicion = "-" if run.suspicion is None else f"{run.suspicion:.2f}"
    facts = [short_id(run.run), run.scenario, run.kind, run.verdict and f"verdict {run.verdict}"]
    screen.field((suspicion, "red" if (run.suspicion or 0) >= SUSPECT else "bold"), " · ".join(filter(None, facts)))
    screen.field("", run.why)
    if run.span:
        message = "" if run.message is None else f", in message {run.message}"
        screen.field("", f"The first action that differs is span {run.span}{message}.", "dim")
    screen.line()
