"""Prints the demo."""

import shlex

from msgspec import Struct

from spanbook.features.digest.digest import Digest
from spanbook.features.digest.terminal import show_digest
from spanbook.features.releases.gate import Gate
from spanbook.features.releases.gate_terminal import show_gate
from spanbook.features.releases.results import Diagnosis
from spanbook.features.releases.terminal import show_diagnosis
from spanbook.features.shared.terminal import Screen
from spanbook.features.triage.results import Triage
from spanbook.features.triage.terminal import show_triage


class DemoResult(Struct):
    home: str
    digests: dict[str, Digest]
    diagnosis: Diagnosis
    gates: dict[str, Gate]
    reports: list[str]
    triage: Triage


def show_runs(screen: Screen, digests: dict[str, Digest]) -> None:
    screen.line("A support agent handles two refunds. Its model is scripted, with invented prices and token counts;")
    screen.line("the recording and the analysis are real.")
    for title, digest in digests.items():
        _heading(screen, title)
        show_digest(screen, digest)
    _heading(screen, "A release that feels slow")
    screen.line("Three releases of the agent run the same scenarios, on a clock that skips the waiting.")
    screen.line("Spanbook compares the first two, and runs the second again with each factor put back.")
    screen.line()


def show_incident(screen: Screen, result: DemoResult) -> None:
    show_diagnosis(screen, result.diagnosis, result.reports)
    for release, gate in result.gates.items():
        _heading(screen, f"The tasks from that diagnosis, on the release {release}")
        show_gate(screen, gate)
    _heading(screen, "A run that raised no error, and did the wrong thing")
    screen.line("The agent gets one request eight times. Every run ends as done, and none has a verdict.")
    screen.line()
    show_triage(screen, result.triage)
    screen.line()
    screen.line("All of it is in a temporary store: ", (f"spanbook runs --home {shlex.quote(result.home)}", "bold"))
    screen.line("To look around it in a browser:    ", (f"spanbook serve --home {shlex.quote(result.home)}", "bold"))


def _heading(screen: Screen, title: str) -> None:
    screen.line()
    screen.line((f"── {title} ".ljust(min(screen.width, 100), "─"), "bold cyan"))
