"""Every question. One that is listed here has a route, and a place in the OpenAPI description."""

from typing import Any

from spanbook.questions.many_runs import Logs, Overview, Runs, Sessions, Stats, Usage
from spanbook.questions.one_run import Check, Diff, Digest, Replay, Show, Span, Waterfall
from spanbook.questions.question import Question
from spanbook.questions.releases import Compare, Diagnose, Gate

QUESTIONS: tuple[type[Question[Any]], ...] = (
    *(Runs, Sessions, Logs, Stats, Usage, Overview),
    *(Digest, Show, Waterfall, Span, Check, Replay, Diff),
    *(Compare, Diagnose, Gate),
)
