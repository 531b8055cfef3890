"""A store with something for every operation to say, and one example of each operation."""

import spanbook
from spanbook.model.records import Evaluation, Log, Score
from spanbook.settings import load_settings
from spanbook.storage.store import Store
from support.spans import T0, chat, healthy_run, hex_id, root, span, tool

LOOPING, HEALTHY = "a1" * 16, "b2" * 16
TASKS = '[[task]]\nmetric = "success_rate"\nmin = 0.5\nmin_runs = 2\n'

# An operation's name, its parameters, and the command that must give the same.
EXAMPLES = [
    ("runs", {}, ["runs"]),
    ("runs", {"release": "v2", "sort": "slowest", "limit": 3}, ["runs", "--release=v2", "--sort=slowest", "--limit=3"]),
    (
        "runs",
        {"where": ["app.tier=gold"], "finding": "spinning"},
        ["runs", "--where=app.tier=gold", "--finding=spinning"],
    ),
    ("sessions", {"search": "chat"}, ["sessions", "--search=chat"]),
    ("logs", {"run": LOOPING, "level": "warning"}, ["logs", LOOPING, "--level=warning"]),
    ("logs", {"unlinked": True}, ["logs", "--unlinked"]),
    ("stats", {"by": "release,slice", "objective": "350ms"}, ["stats", "--by=release,slice", "--objective=350ms"]),
    ("stats", {"by": ["model", "day"], "tz": "+12:00"}, ["stats", "--by=model,day", "--tz=+12:00"]),
    ("usage", {"since": "2026-09-21T15:00Z"}, ["usage", "--since=2026-09-21T15:00Z"]),
    ("waste", {"limit": 3}, ["waste", "--limit=3"]),
    ("digest", {"run": "a1a1"}, ["digest", "a1a1"]),
    ("incidents", {"until": "2026-10"}, ["incidents", "--until=2026-10"]),
    ("triage", {"limit": 3}, ["triage", "--limit=3"]),
    ("transcript", {"run": "a1a1"}, ["transcript", "a1a1"]),
    ("transcript", {"session": "chat-2", "limit": 5}, ["transcript", "--session=chat-2", "--limit=5"]),
    ("show", {}, ["show"]),
    ("span", {"run": LOOPING, "span": hex_id("try 1")}, ["show", LOOPING, "--span", hex_id("try 1")]),
    ("check", {}, ["check"]),
    ("check", {"run": HEALTHY}, ["check", HEALTHY]),
    ("replay", {"run": HEALTHY}, ["replay", HEALTHY]),
    ("diff", {"before": HEALTHY, "after": LOOPING}, ["diff", HEALTHY, LOOPING]),
    ("compare", {"base": "v1", "new": "v2"}, ["compare", "v1", "v2"]),
    ("diagnose", {"base": "v1", "new": "v2", "tz": "UTC"}, ["diagnose", "v1", "v2", "--tz=UTC"]),
    ("gate", {"tasks": TASKS, "release": "v1"}, ["gate", "tasks.toml", "--release=v1"]),
    ("alerts", {"rules": TASKS}, ["alerts", "tasks.toml"]),
    ("overview", {"slice": "pay", "tz": "UTC"}, ["overview", "--slice=pay", "--tz=UTC"]),
    ("dataset_list", {}, ["dataset", "list"]),
    ("dataset_show", {"dataset": "sums@1", "limit": 1}, ["dataset", "show", "sums@1", "--limit=1"]),
    ("experiments", {"dataset": "sums"}, ["experiments", "--dataset=sums"]),
    ("prompts", {}, ["prompts"]),
    ("fields", {}, ["fields"]),
    ("evaluators", {"release": "v1"}, ["evaluators", "--release=v1"]),
    ("waterfall", {"run": LOOPING}, ["waterfall", LOOPING]),
]


def fill(home):
    tries = [tool(f"try {n}", n, n + 1, trace=LOOPING, name="find", arguments="#a", result="#r") for n in range(4)]
    records = [
        root(trace=LOOPING, session="chat-1", **{"app.tier": "gold"}),
        *tries,
        *healthy_run(HEALTHY, session="chat-2"),
    ]
    records += [
        Log(time_ns=T0, level="WARN", event="slow", trace_id=LOOPING, span_id=hex_id("root")),
        Log(time_ns=T0 + 1, level="INFO", event="started"),
        Score(hex_id("v1 0", 16), "polite", T0, 1, "pass", author="polite", evaluation=Evaluation("1", 4, 1500)),
    ]
    Store(load_settings(home=str(home))).add(records + release("v1", 1, 200) + release("v2", 2, 500))
    spanbook.open(home).dataset_import("sums", [{"input": "1+1", "expected": 2}, {"input": "2+2", "expected": 4}])
    return home


def release(name, hour, tool_ms, label="pay"):
    spans = []
    for number in range(8):
        at = hour * 3_600_000 + number * 10_000
        common = {"trace": hex_id(f"{name} {number}", 16), "resource": {"service.version": name}}
        end = at + 100 + tool_ms + number
        spans += [
            root(at, end, slice=label, scenario=f"s{number}", verdict="pass", **common),
            span("step", "step", at, end, **common),
            chat("plan", at, at + 100, "step", **common),
            tool("pay", at + 100, end, "step", name=label, **common),
        ]
    return spans
