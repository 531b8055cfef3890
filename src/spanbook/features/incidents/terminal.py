"""Prints incidents."""

import shlex

from spanbook.features.incidents import wording
from spanbook.features.incidents.results import Incident, Incidents
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Screen


def show_incidents(screen: Screen, result: Incidents) -> None:
    screen.line((result.summary, "yellow" if result.status == "unknown" else "bold"))
    for incident in result.incidents:
        screen.line()
        screen.field(("ENDED", "yellow") if incident.end else ("ONGOING", "bold red"), incident.summary, "bold")
        until = f" to {screen.time(incident.end, 'minutes')}" if incident.end else ""
        screen.field("When", f"From {screen.time(incident.start, 'minutes')}{until} · incident {incident.id}")
        if incident.runs:
            screen.field("Extent", wording.extent(incident))
        if effects := wording.effects(incident):
            screen.field("Also", effects)
        if incident.examples:
            screen.field("Examples", " ".join(map(short_id, incident.examples)))
        if command := _next_command(screen, incident):
            screen.field("Next", shlex.join(command), wrap=False)
    if result.notes:
        screen.line()
    screen.notes(result.notes)


def _next_command(screen: Screen, incident: Incident) -> list[str]:
    if sides := incident.diagnose:
        command = ["spanbook", "diagnose", sides.base, sides.new]
        return [*command, f"--service={sides.service}"] if sides.service else command
    if not incident.runs:
        return ["spanbook", "doctor"]
    times = {"since": incident.start, "until": incident.end}
    period = [f"--{name}={screen.time(time).replace(' ', 'T')}" for name, time in times.items() if time]
    return ["spanbook", "runs", *(f"--{name}={value}" for name, value in wording.filters(incident)), *period]
