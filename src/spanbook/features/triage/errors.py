"""The errors of runs, each reduced to a template that is the same whenever that error happens."""

import re
from collections import defaultdict
from functools import lru_cache

from spanbook.features.search.finding import ERROR_TYPE
from spanbook.features.shared.filters import RunFilter
from spanbook.features.triage.candidates import MOST_RUNS
from spanbook.model import attrs
from spanbook.model.records import CALL_KINDS
from spanbook.model.tool_errors import ERROR_MESSAGE
from spanbook.model.wording import shortened
from spanbook.privacy.error_text import LEFT_OUT
from spanbook.storage.schema import HAS_SPANS
from spanbook.storage.snapshot import Snapshot

TOOL_ERROR, MODEL_ERROR, RUN_ERROR = "tool_error", "model_error", "run_error"

# The kind of error, its tool if it has one, and its template.
Error = tuple[str, str | None, str]

# A tool that reports its failure in its result has no error status.
_REPORTS_FAILURE = f"""kind = 'tool' AND json_extract_string(attributes, '$."{attrs.TOOL_OK}"') = 'false'"""
_MESSAGE = f"""coalesce(nullif(message, ''), json_extract_string(attributes, '$."{ERROR_MESSAGE}"'), '')"""

_TEMPLATE_CHARACTERS = 200
# A number that says which error it is, and not which instance of it.
_CODE = (
    r"(?i:\b(?:errno|winerror|code|status|signal|http|error|ora)\W{1,3}\d+)"
    r"|\b(?:returned|responded|with|got) [45]\d\d\b"
    r"|\b[45]\d\d(?=:? \(?[A-Z][a-z])|^[45]\d\d(?=$|:| \W)"
)
# The redactor's markers, and numbers that are not part of a name such as gpt-4o.
_VARYING = r"\[(?:cut|[a-z_]+:[\w:]+)\]|(?<![\w.-])\d+(?:[.,]\d+)*"
_PART = re.compile(f"(?P<code>{_CODE})|{_VARYING}")
_GAPS = re.compile(r"\[…\](?:[ ,.:;/'=-]*\[…\])+")


@lru_cache(maxsize=4096)
def template_of(error_type: str | None, message: str) -> str:
    """Join an error's class and message, with `[…]` for what varies. Redaction has removed most of that already."""
    name = "" if error_type in (None, "_OTHER") else str(error_type).rpartition(".")[2]
    text = _GAPS.sub(LEFT_OUT, _PART.sub(lambda part: part["code"] or LEFT_OUT, message.strip()))
    if name:
        # Some tracers put the class before the message, and some do not.
        text = re.sub(rf"^[\w.]*{re.escape(name)}(?:: |$)", "", text)
    return shortened(": ".join(filter(None, (name, text))), _TEMPLATE_CHARACTERS)


def find_errors(snapshot: Snapshot, where: RunFilter) -> dict[Error, set[str]]:
    """Find the runs that had each error: a call that failed for good, or another error that ended the run."""
    condition, parameters = where.metrics_sql()
    troubled = "(tool_errors > 0 OR llm_errors > 0 OR retrievals > 0 OR stop_reason = 'error')"
    chosen = f"FROM runs WHERE {condition} AND {HAS_SPANS} AND {troubled} ORDER BY start_ns DESC, run LIMIT {MOST_RUNS}"
    if not (stop_reasons := dict(snapshot.rows(f"SELECT run, stop_reason {chosen}", parameters))):
        return {}
    of_chosen = f"run IN (SELECT run {chosen})"
    failed_spans = snapshot.rows(
        f"""SELECT run, span_id, kind, {ERROR_TYPE}, {_MESSAGE} FROM spans
        WHERE (status = 'error' OR ({_REPORTS_FAILURE})) AND {of_chosen}
        ORDER BY coalesce(end_ns, 0), start_ns DESC, run, span_id""",
        parameters,
    )
    failed_calls = snapshot.rows(
        f"SELECT run, span_id, kind, name FROM calls WHERE failed AND NOT expected_failure AND {of_chosen}", parameters
    )
    templates, last_errors = {}, {}
    for run, span, kind, error_type, message in failed_spans:
        templates[run, span] = template = template_of(error_type, message)
        if template and kind not in CALL_KINDS:
            last_errors[run] = template

    errors: dict[Error, set[str]] = defaultdict(set)
    of_calls = defaultdict(set)
    for run, span, kind, name in failed_calls:
        template = templates.get((run, span), "")
        errors[(MODEL_ERROR, None, template) if kind == "llm" else (TOOL_ERROR, name, template)].add(run)
        of_calls[run].add(template)
    for run in (run for run, reason in stop_reasons.items() if reason == "error"):
        template = last_errors.get(run, "")
        # A call's error that went on to end the run is one error.
        if template not in of_calls[run] and (template or not of_calls[run]):
            errors[RUN_ERROR, None, template].add(run)
    return errors
