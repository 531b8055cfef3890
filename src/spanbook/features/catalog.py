"""Every question. One that is listed here has a route, and a place in the OpenAPI description."""

from typing import Any

from spanbook.features.digest.operations import Check, Diff, Digest, Replay, Show, Span, Waterfall
from spanbook.features.releases.operations import Compare, Diagnose, Gate
from spanbook.features.runs.operations import Logs, Overview, Runs, Sessions, Stats, Usage
from spanbook.features.shared.operation import Question

QUESTIONS: tuple[type[Question[Any]], ...] = (
    *(Runs, Sessions, Logs, Stats, Usage, Overview),
    *(Digest, Show, Waterfall, Span, Check, Replay, Diff),
    *(Compare, Diagnose, Gate),
)
