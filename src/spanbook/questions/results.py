"""The type of every operation's result. Importing this loads every query.

Those that are named here are also known to type checkers.
"""

from spanbook.features.diff.diffing import Diff
from spanbook.features.digest.digest import Digest
from spanbook.features.integrity.check import CheckResult
from spanbook.features.overview.overview import Overview
from spanbook.features.releases.gate import Gate
from spanbook.features.releases.results import Comparison, Diagnosis
from spanbook.features.replay.walking import Walk
from spanbook.features.runs.listings import LogList, RunList, SessionList
from spanbook.features.scores.scoring import Scored
from spanbook.features.shared.discovery import operations
from spanbook.features.shared.schemas import result_type
from spanbook.features.stats.stats import Stats
from spanbook.features.trace.show import SpanView, TreeView
from spanbook.features.trace.waterfall import Waterfall
from spanbook.features.usage.usage import UsageReport

globals().update({each.__name__: each for each in map(result_type, operations().values())})

__all__ = [
    "CheckResult",
    "Comparison",
    "Diagnosis",
    "Diff",
    "Digest",
    "Gate",
    "LogList",
    "Overview",
    "RunList",
    "Scored",
    "SessionList",
    "SpanView",
    "Stats",
    "TreeView",
    "UsageReport",
    "Walk",
    "Waterfall",
]
