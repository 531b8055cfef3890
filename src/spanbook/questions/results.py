"""The types of the answers. Importing this loads every query."""

from spanbook.queries.check import CheckResult
from spanbook.queries.diffing import Diff
from spanbook.queries.digest import Digest
from spanbook.queries.listings import LogList, RunList, SessionList
from spanbook.queries.overview import Overview
from spanbook.queries.releases.gate import Gate
from spanbook.queries.releases.results import Comparison, Diagnosis
from spanbook.queries.scoring import Scored
from spanbook.queries.show import SpanView, TreeView
from spanbook.queries.stats import Stats
from spanbook.queries.usage import UsageReport
from spanbook.queries.walking import Walk
from spanbook.queries.waterfall import Waterfall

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
