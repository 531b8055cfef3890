"""Sound documents to start from: some of our own, and the corpus's where it is present."""

import csv
import io
import json
import tempfile
from functools import cache
from pathlib import Path

import msgspec
from support import exports as samples
from support.agent_logs import Claude, Codex
from support.corpus import CORPUS
from support.evaluating import talk
from support.more_agent_logs import ID, LOGS, MODEL, START_MS, pi_lines
from support.otlp import records_in
from support.spans import T0, TRACE, healthy_run, hex_id, otlp_json, retry, tool

from fuzz.checks import REDACTOR
from spanbook.features.backup.backup import back_up
from spanbook.model.records import Link, Log, make_score
from spanbook.otlp.encode import as_json, logs_request
from spanbook.settings import Settings
from spanbook.storage.store import Store

# Each try reads all of its seed, so small ones give more tries.
_MOST_RECORDS = 12
_LARGEST_CASE_BYTES = 80_000
# What the users of our own coding sessions say.
PROMPTS = ("Fix the build", "Build it")


def own_spans():
    failed = {"status": "error", "message": "no", "events": (retry(1),), "links": (Link(TRACE, hex_id("root")),)}
    return [*healthy_run(), tool("bad", 0, 9, after=["search"], arguments={"q": [1, 0.5, True]}, **failed)]


def own_logs():
    return [Log(T0, "WARN", "slow", {"ms": 5}, TRACE, hex_id("root"), body="text")]


def own_records():
    return msgspec.to_builtins([*own_spans(), *own_logs(), make_score(TRACE, "verdict", "pass", T0)])


@cache
def otlp_requests():
    return [otlp_json(own_spans()), json.loads(as_json(logs_request(own_logs())))]


@cache
def foreign_records():
    """Lists of records as each tracer sent them."""
    folders = sorted([*CORPUS.glob("frameworks/*/"), *CORPUS.glob("coding-agents/*otlp*/")])
    sent = [records_in(folder) for folder in folders]
    parts = [each[first : first + _MOST_RECORDS] for each in sent for first in range(0, len(each), _MOST_RECORDS)[:6]]
    return [own_spans(), *parts]


@cache
def span_files():
    common = {"trace_id": "t", "start": "2026-10-19T09:00:00Z", "ms": 5}
    homemade = [
        common | {"span_id": "1", "kind": "run", "stop_reason": "done"},
        common | {"span_id": "2", "parent_id": "1", "kind": "llm", "model": "m", "usage": {"input_tokens": 1}},
        common | {"span_id": "3", "parent_id": "1", "kind": "tool", "start": 1792400400.5, "error": {"type": "x"}},
        common | {"type": "log", "level": "warn", "message": "slow"},
    ]
    exported = [{"spanbook": 1} | record for record in json.loads(json.dumps(own_records()))]
    return [homemade, exported, *(values_in(path)[:_MOST_RECORDS] for path in sorted(CORPUS.glob("plain-jsonl/*")))]


@cache
def agent_cases():
    """For each session, the values in each of its files."""
    with tempfile.TemporaryDirectory() as name:
        claude, codex = Claude(Path(name, "claude"), session=hex_id("session", 16)), Codex(Path(name, "codex"))
        claude.ask()
        claude.tool("Bash", command="ls")
        claude.answer()
        codex.ask()
        codex.answer()
        folders = [*sorted(Path(name).iterdir()), *sorted(CORPUS.glob("coding-agents/*/"))]
        found = [(folder, sorted(folder.rglob("*.json*"))) for folder in folders if "otlp" not in folder.name]
        newer = [{Path(name.format(ID)): make(ID)} for name, make in LOGS.values()]
        # They come more often than the corpus's, since they are the only seeds of their agents.
        return 4 * newer + [
            {path.relative_to(folder): values_in(path) for path in paths}
            for folder, listed in found
            if (paths := [path for path in listed if path.name != "expected.json"])
            and sum(path.stat().st_size for path in paths) < _LARGEST_CASE_BYTES
        ]


@cache
def agent_databases():
    """For each database, its place and the rows of its tables."""
    session = {"id": "ses_1", "parent_id": None, "slug": "s", "directory": "/shop", "version": "2.0.3"}
    session |= {"time_created": START_MS, "time_updated": START_MS}
    timed = {"time": {"created": START_MS, "completed": START_MS + 900}}
    state = {"status": "completed", "input": {"command": "make"}, "content": [], "metadata": {"exit": 2}}
    tool_part = {"type": "tool", "id": "c", "callID": "c", "name": "shell", "tool": "bash", "state": state} | timed
    tokens = {"input": 10, "output": 5, "reasoning": 0, "cache": {"read": 100, "write": 0}}
    answer = {"tokens": tokens, "cost": 0.1, "finish": "stop"} | timed
    newer = [
        ("user", {"text": PROMPTS[1]} | timed),
        ("assistant", answer | {"model": {"id": MODEL, "providerID": "anthropic"}, "content": [tool_part]}),
        ("idle", {"outcome": "succeeded"} | timed),
    ]

    def rows(*each_ones_own):
        common = {"session_id": "ses_1", "time_updated": START_MS}
        return [common | {"id": f"msg_{n}", "seq": n} | own for n, own in enumerate(each_ones_own)]

    opencode_2 = {"session_v2": [session], "session_message": rows(*({"type": t, "data": d} for t, d in newer))}
    opencode = {
        "session": [session],
        "message": rows({"data": {"role": "user"} | timed}, {"data": answer | {"role": "assistant", "modelID": MODEL}}),
        "part": rows(
            {"message_id": "msg_0", "data": {"type": "text", "text": PROMPTS[1]}},
            {"message_id": "msg_1", "data": tool_part},
        ),
    }
    events = rows(
        *({"session_id": ID, "created_at": START_MS, "event_json": line, "event_zstd": None} for line in pi_lines())
    )
    return [
        (".local/share/opencode/opencode.db", opencode_2),
        (".local/share/opencode/opencode.db", opencode),
        (".local/share/kilo/kilo.db", opencode),
        (".openclaw/agents/main/agent/openclaw-agent.sqlite", {"transcript_events": events}),
    ]


@cache
def exports():
    """The name of each file, and its JSON values or its rows of cells."""

    def values(name, given):
        if name.endswith(".csv"):
            return list(csv.reader(io.StringIO(given)))
        return list(map(json.loads, given.splitlines())) if isinstance(given, str) else [given]

    more = {"swe.traj": samples.swe_agent(), "talks.jsonl": json.dumps(talk("a", samples.PRIVATE, ["find"], reward=1))}
    return [(name, values(name, given)) for name, given in (samples.FILES | more).items()]


@cache
def export_tables():
    tables = samples.langfuse(), samples.langsmith(), samples.phoenix(), samples.mlflow()["data"]["spans"]
    return [list(rows) for rows in tables]


@cache
def backup():
    """The bytes of each file of a backup that has any."""
    with tempfile.TemporaryDirectory() as name:
        settings, copy = Settings(home=f"{name}/home"), Path(name, "copy")
        Store(settings).add([*map(REDACTOR.record, [*own_spans(), *own_logs()])])
        back_up(settings, str(copy), lambda done, whole: None)
        paths = sorted(path for path in copy.rglob("*") if path.is_file() and path.stat().st_size)
        return {path.relative_to(copy): path.read_bytes() for path in paths}


@cache
def conversations():
    """Messages as each provider and convention writes them."""
    text, arguments = {"type": "text", "text": "Where is A1?"}, {"order": "A1"}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    return [
        samples.CHAT,
        [
            {"role": "user", "content": [text, image]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Look."}, text]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [text]}]},
        ],
        [
            {"role": "model", "parts": [{"text": "Hm."}, {"functionCall": {"name": "find", "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": arguments}}]},
        ],
        [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
            {"type": "function_call", "call_id": "c", "name": "find", "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": "c", "output": "Sent."},
        ],
        [
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "find", "arguments": arguments}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "Sent."}]},
        ],
        [
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": arguments}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": arguments}]}}]},
        ],
        [{"lc": 1, "type": "constructor", "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Hello"}}],
    ]


@cache
def recording():
    return values_in(Path(__file__).parent.parent / "replay/format_1.jsonl")


def values_in(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(each) for each in ([text] if path.suffix == ".json" else text.split("\n")) if each.strip()]
