"""Small logs in the formats of Claude Code and Codex."""

import json
import time
import uuid
from datetime import UTC, datetime

LONG_AGO = datetime(2026, 10, 19, 9, tzinfo=UTC).timestamp()
SONNET = "claude-sonnet-4-5-20250929"


def just_now():
    return time.time() - 60


class Transcript:
    def __init__(self, path, start):
        self.path, self.now, self.pace = path, start, 1
        path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, line, after=1):
        self.now += after * self.pace
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line | {"timestamp": stamp}, separators=(",", ":")) + "\n")


class Claude(Transcript):
    def __init__(self, root, start=LONG_AGO, session=None, file="{session}.jsonl", cwd="/home/dev/shop", **fields):
        self.session = session or str(uuid.uuid4())
        self.fields = {"sessionId": self.session, "cwd": cwd, "version": "2.1.358"} | fields
        super().__init__(root / "projects/-home-dev-shop" / file.format(session=self.session), start)

    def line(self, kind, after=1, **fields):
        self.write(self.fields | {"type": kind, "uuid": str(uuid.uuid4())} | fields, after)

    def ask(self, content="Fix the build", after=1, **fields):
        self.line("user", after, message={"role": "user", "content": content}, **fields)

    def answer(self, block=None, *, id=None, output=10, stop="end_turn", model=SONNET, usage=None, **fields):
        message = {
            "id": id or f"msg_01{uuid.uuid4().hex}",
            "model": model,
            "content": [block or {"type": "text", "text": "Done."}],
            "stop_reason": stop,
            "usage": {"input_tokens": 100, "output_tokens": output} | (usage or {}),
        }
        self.line("assistant", message=message, **fields)

    def call(self, name, **arguments):
        block = {"type": "tool_use", "id": f"toolu_01{uuid.uuid4().hex}", "name": name, "input": arguments}
        self.answer(block, stop="tool_use")
        return block["id"]

    def result(self, call, text="ok", failed=False, after=1, **fields):
        self.ask([{"type": "tool_result", "tool_use_id": call, "content": text, "is_error": failed}], after, **fields)

    def tool(self, name, text="ok", failed=False, after=1, **arguments):
        self.result(self.call(name, **arguments), text, failed, after)


class Codex(Transcript):
    def __init__(self, root, start=LONG_AGO, folder="sessions/2026/10/19", **about):
        self.session, self.total = str(uuid.uuid4()), 0
        super().__init__(root / folder / f"rollout-2026-10-19T09-00-00-{self.session}.jsonl", start)
        self.line("session_meta", {"id": self.session, "cwd": "/home/dev/shop", "model_provider": "openai"} | about)

    def line(self, kind, payload, after=1):
        self.write({"type": kind, "payload": payload}, after)

    def event(self, kind, after=1, **fields):
        self.line("event_msg", {"type": kind} | fields, after)

    def item(self, kind, **fields):
        self.line("response_item", {"type": kind} | fields)

    def ask(self, text="Fix the build"):
        self.event("task_started")
        self.line("turn_context", {"model": "gpt-5"})
        self.event("user_message", message=text)

    def count(self, output, after=1):
        self.total += output
        last, total = ({"input_tokens": 10 * each, "output_tokens": each} for each in (output, self.total))
        self.event("token_count", after, info={"last_token_usage": last, "total_token_usage": total})

    def answer(self, output=10, record=True):
        self.item("message", role="assistant", content=[{"type": "output_text", "text": "Done."}])
        if record:
            usage = {"input_tokens": 10 * output, "output_tokens": output}
            self.line("token_usage_record", {"response_id": f"resp_01{uuid.uuid4().hex}", "usage": usage})
        self.count(output)
        self.event("task_complete")
