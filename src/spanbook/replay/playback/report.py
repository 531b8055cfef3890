"""How a replay of code ended."""

from typing import Any, Literal

from msgspec import Struct

from spanbook.replay.format.calls import Call
from spanbook.settings import Settings

Status = Literal["diverged", "incomplete"]


class Difference(Struct):
    # Where in the request, as in `body.messages[1].content`. A side that has nothing there is None.
    path: str
    recorded: str | None
    replayed: str | None

    def lines(self) -> list[str]:
        sides = (("-", self.recorded), ("+", self.replayed))
        return ["", f"  {self.path}", *(f"{sign} {text}" for sign, text in sides if text is not None)]


class Stop(Struct):
    """Why a replay did not reach the end of its recording."""

    status: Status
    # changed_request, unrecorded_call, changed_order, unused_input, side_effect, program_failed,
    # recording_ends, unusable_input or cannot_change.
    cause: str
    message: str
    # The recorded call that it is about, in words, and that call's span.
    place: str | None = None
    span: str | None = None
    differences: list[Difference] = []
    advice: str | None = None

    def lines(self) -> list[str]:
        lines = [self.message, *([f"at {self.place}"] if self.place else [])]
        lines += [line for difference in self.differences for line in difference.lines()]
        return lines + (["", self.advice] if self.advice else [])


def stop_at(call: Call, cause: str, message: str, status: Status = "diverged", advice: str | None = None) -> Stop:
    return Stop(status, cause, message, call.place, call.ask.span or None, advice=advice)


class WentLive(Struct):
    """The first model call of a live replay that was not served."""

    # Its number among the model calls, from 1. Each attempt counts.
    call: int
    # changed_request, unrecorded_call, chosen (by its number) or replaced (its model or system prompt).
    reason: str
    place: str | None
    differences: list[Difference] = []


class LiveResult(Struct):
    """What a live replay did for real."""

    new_runs: list[str] = []
    went_live: WentLive | None = None
    model_calls_live: int = 0
    # Those of them that got another model or system prompt.
    calls_changed: int = 0
    # How often each tool ran, and each method was sent to each host, that the recording could not serve.
    ran_live: dict[str, int] = {}
    # Whether a real model was sent a made-up value in place of one that was scrubbed.
    sent_placeholders: bool = False


class Outcome(Struct):
    """What one process made of a recording."""

    calls_served: int
    tool_blocks_run: int
    stop: Stop | None
    unmarked_tools: dict[str, int] = {}
    unseen_tools: list[str] = []
    live: LiveResult | None = None


class ReplayStopped(BaseException):
    """Raised in the program when a replay stops. It is no Exception, which frameworks retry or swallow."""


# The parent and its children talk through these files in a private folder. The launcher's start-up looks for the first.
PLAN_FILE = "replay.json"
RECORDING_FILE = "recording.jsonl"
OUTCOMES_FILE = "outcomes.jsonl"


class Plan(Struct):
    settings: Settings
    writable: list[str]
    # The `LiveOptions` of a live replay.
    live: dict[str, Any] | None = None
