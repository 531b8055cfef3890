"""Whatever shape a field takes, reading a log neither crashes nor breaks the trace."""

import json
import random

import pytest

from spanbook.analysis.run import Run
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.ingest.coding_agents.session import ToolCall
from spanbook.ingest.coding_agents.spans import SessionSpans
from spanbook.ingest.coding_agents.work import subject_of
from spanbook.model.records import Span
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings

ODD = [None, 0, -1, 1e300, 10**30, True, "", "text", [], [1], [{}], {}, {"a": []}, "1970-01-01T00:00:00Z"]
CASES = [
    "claude-compact", "claude-subagent", "claude-retry", "codex-subagent", "codex-v0.120-subagent", "codex-apierr",
    "gemini-subagent", "gemini-v0.36-clean", "opencode-v1.1-clean",
]  # fmt: skip


def damaged(value, draw):
    if draw.random() < 0.015:
        return draw.choice(ODD)
    if isinstance(value, dict):
        return {key: damaged(item, draw) for key, item in value.items()}
    return [damaged(item, draw) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", CASES)
def test_fields_of_any_shape(name, cases, tmp_path):
    draw, redactor = random.Random(name), Redactor(Settings(home=str(tmp_path)), "a key")
    for _ in range(10):
        for path in (cases / name).rglob("*.json*"):
            values = [path.read_text()] if path.suffix == ".json" else path.read_text().splitlines()
            copy = tmp_path / path.relative_to(cases / name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text("".join(json.dumps(damaged(json.loads(value), draw)) + "\n" for value in values))
        (scan := Scan({})).add(str(tmp_path))
        for (agent, session_id), logs in group_sessions(scan.files).items():
            recording = SessionSpans(read_session(agent, session_id, logs))
            tools = [each for each in recording.sources.values() if isinstance(each, ToolCall)]
            assert all(isinstance(subject_of(tool), str) for tool in tools)
            if spans := [record for record in map(redactor.record, recording.records) if isinstance(record, Span)]:
                assert {problem.code for problem in Run(session_id, spans, (), 2**62).problems} <= {"negative_usage"}
