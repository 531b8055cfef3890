"""Build a thread from a log that has one record for each prompt, response and tool result, in order."""

from typing import Any

from spanbook.ingest.coding_agents import faults
from spanbook.ingest.coding_agents.session import Place, Response, Session, Thread, ToolCall, Turn
from spanbook.model.records import StopReason


class Dialogue:
    def __init__(self, session: Session, thread: Thread) -> None:
        self.thread = thread
        self.tools: dict[str, ToolCall] = {}
        # When the model was last given something to answer.
        self.ready_ns = 0
        self._session = session

    def ask(self, key: str, now: int, place: Place, prompt: str | None, *, is_copy: bool = False) -> None:
        self.thread.begin_turn(key, now, place, prompt).is_copy = is_copy
        self.ready_ns = now

    def answer(self, response: Response) -> None:
        turn = self._turn(response.id, response.start_ns, response.place)
        turn.responses.append(response)
        turn.ending = None

    def say(self, response: Response, text: str, reasoning: str) -> None:
        if self._session.with_speech:
            parts = [{"type": "reasoning", "text": reasoning}, {"type": "text", "text": text}]
            message = {"role": "assistant", "content": [part for part in parts if part["text"]]}
            self._session.say(response, response.end_ns or response.start_ns, message)

    def call_tool(self, response: Response, call_id: str, name: str, arguments: Any, place: Place) -> None:
        if not call_id or not name:
            raise ValueError(faults.NAMELESS_CALL)
        start = response.end_ns or response.start_ns
        tool = ToolCall(f"{response.id} {call_id}", call_id, name, arguments, start, place, response.is_copy)
        self.tools[call_id] = tool
        self.thread.turns[-1].tools.append(tool)

    def finish_tool(self, call_id: str, now: int, result: Any, failure: str | None) -> None:
        if call_id not in self.tools:
            raise ValueError(faults.UNASKED_RESULT if call_id else faults.NAMELESS_RESULT)
        self.tools[call_id].finish(now, result, failure)
        self.ready_ns = now

    def end(self, ending: StopReason, now: int) -> None:
        if self.thread.turns:
            self.thread.turns[-1].end(ending, now)

    def fail(self, now: int, message: str, place: Place) -> None:
        self._turn(str(now), now, place).fail(self.ready_ns or now, now, message, place)

    def _turn(self, key: str, now: int, place: Place) -> Turn:
        return self.thread.turns[-1] if self.thread.turns else self.thread.begin_turn(key, now, place)
