"""One harness for each kind of parser. Each takes choices and an empty folder, and raises if it finds a fault."""

from fuzz.replies import judges, sign_ins, status_lines
from fuzz.telemetry_files import (
    agent_databases,
    agent_logs,
    backups,
    exports,
    journal,
    parquet_files,
    recordings,
    span_files,
)
from fuzz.texts import content, messages, searches
from fuzz.traffic import dialects, headers, otlp, streams
from fuzz.user_input import alert_files, case_files, evaluator_files, feedback, questions, settings_files

TARGETS = {
    each.__name__: each
    for each in (
        headers, streams, dialects, otlp, span_files, exports, agent_logs, agent_databases, journal, recordings,
        messages, content, searches, case_files, evaluator_files, alert_files, settings_files, questions, feedback,
        judges, sign_ins, status_lines, parquet_files, backups,
    )
}  # fmt: skip
