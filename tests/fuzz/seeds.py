"""Sound documents to start from: some of our own, and the corpus's where it is present."""

import json
import tempfile
from functools import cache
from pathlib import Path

import msgspec
from support.agent_logs import Claude, Codex
from support.corpus import CORPUS
from support.otlp import records_in
from support.spans import T0, TRACE, healthy_run, hex_id, otlp_json, retry, tool

from spanbook.model.records import Link, Log, make_score
from spanbook.otlp.encode import as_json, logs_request

# Each try reads all of its seed, so small ones give more tries.
_MOST_RECORDS = 12
_LARGEST_CASE_BYTES = 80_000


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
        return [
            {path.relative_to(folder): values_in(path) for path in paths}
            for folder, listed in found
            if (paths := [path for path in listed if path.name != "expected.json"])
            and sum(path.stat().st_size for path in paths) < _LARGEST_CASE_BYTES
        ]


@cache
def recording():
    return values_in(Path(__file__).parent.parent / "replay/format_1.jsonl")


def values_in(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(each) for each in ([text] if path.suffix == ".json" else text.split("\n")) if each.strip()]
