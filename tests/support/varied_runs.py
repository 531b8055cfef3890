"""Runs whose labels, values and times are awkward to select again, and what each was made with."""

from datetime import UTC, datetime
from random import Random

from support.spans import T0, chat, hex_id, root, span, tool

# New York's clocks go back an hour after this midnight, and a month begins.
MIDNIGHT_MS = int(datetime(2026, 11, 1, 4, tzinfo=UTC).timestamp()) * 1000 - T0 // 10**6
HOUR_MS = 3_600_000
ZONES = ("America/New_York", "Asia/Kathmandu", "America/Havana")
_SLICES = (None, "-", "a&b=c d+e", "退款/%41", "1", "1.0", *(f"slow {number}" for number in range(5)))


def varied_runs(count=60, seed=0):
    """The spans, and a dict for each run."""
    draw, spans, runs = Random(seed).choice, [], []
    for number in range(count):
        run = {
            "id": hex_id(f"{seed} {number}", 16),
            "start": MIDNIGHT_MS + draw((-30, -1, 0, 1, 2, 14.25, 25, 49)) * HOUR_MS - draw((0, 0.001)),
            "slice": draw(_SLICES),
            "release": draw((None, "1", "1.10", "v 2")),
            "environment": draw((None, "prod")),
            "project": draw((None, "/work/shop", "C:\\My Code")),
            "session": draw((None, None, "s1", "s 2", "ann@example.org")),
            "verdict": draw((None, "pass", "fail")),
            "stop_reason": draw(("done", "done", "error", "max_steps")),
            "models": draw(((), ("gpt-4o",), ("gpt-4o", "gpt-4o-mini"), ("gpt-4o-mini",), ("home-grown",))),
            "tool": draw((None, "search", "pay")),
            "guard": draw((None, "allow", "block")),
            "pin": draw((None,) * 9 + ("model",)),
            "ended": draw((True,) * 9 + (False,)),
        }
        runs.append(run)
        spans += _spans_of(run, draw)
    return spans, runs


def _spans_of(run, draw):
    resource = {"service.name": "shop", "service.version": run["release"]}
    resource["deployment.environment.name"] = run["environment"]
    shared = {"trace": run["id"], "resource": {name: value for name, value in resource.items() if value}}
    labels = {name: run[name] for name in ("slice", "project", "session", "verdict", "stop_reason", "pin")}
    own = {"app.tier": draw((None, "", "gold", 7, 0.5, True, False, ["a", 1])), "other.tier": draw((None, "gold", 7))}
    start = run["start"]
    spans = [root(start, start + 900 if run["ended"] else None, name=draw(("plan", "act")), **labels, **own, **shared)]
    for step, model in enumerate(run["models"]):
        spans.append(chat(model, start + step, start + step + 1, model=model, input=900 - step * 800, **shared))
    if run["tool"]:
        spans.append(tool(run["tool"], start + 5, start + 6, **shared))
    if run["guard"]:
        spans.append(span("guard", "guard", start + 7, start + 8, decision=run["guard"], **shared))
    return spans
