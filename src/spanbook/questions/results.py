"""The type of every operation's result. Importing this loads every query.

Those that are named here are also known to type checkers.
"""

from spanbook.features.conversations.transcript import Transcript as Transcript
from spanbook.features.diff.diffing import Diff as Diff
from spanbook.features.digest.digest import Digest as Digest
from spanbook.features.evaluators.summary import EvaluatorList as EvaluatorList
from spanbook.features.incidents.results import Incidents as Incidents
from spanbook.features.integrity.check import CheckResult as CheckResult
from spanbook.features.overview.overview import Overview as Overview
from spanbook.features.releases.gate import Gate as Gate
from spanbook.features.releases.results import Comparison as Comparison
from spanbook.features.releases.results import Diagnosis as Diagnosis
from spanbook.features.replay.walking import Walk as Walk
from spanbook.features.runs.listings import LogList as LogList
from spanbook.features.runs.listings import RunList as RunList
from spanbook.features.runs.listings import SessionList as SessionList
from spanbook.features.scores.scoring import Scored as Scored
from spanbook.features.shared.discovery import operations
from spanbook.features.shared.schemas import result_type
from spanbook.features.stats.stats import Stats as Stats
from spanbook.features.trace.show import SpanView as SpanView
from spanbook.features.trace.show import TreeView as TreeView
from spanbook.features.trace.waterfall import Waterfall as Waterfall
from spanbook.features.triage.results import Triage as Triage
from spanbook.features.usage.usage import UsageReport as UsageReport
from spanbook.features.waste.report import WasteReport as WasteReport

globals().update({each.__name__: each for each in map(result_type, operations().values())})
