"""`usage --logs`: the bill straight from the coding agents' logs, with nothing stored."""

import tempfile

from msgspec import structs

from spanbook.features.shared.periods import PERIODS
from spanbook.features.usage.blocks import BLOCK
from spanbook.features.usage.operations import Usage, usage_fields
from spanbook.features.usage.usage import SEE_UNREADABLE, UsageReport
from spanbook.ingest.import_result import ImportResult
from spanbook.ingest.log_bill import add_model_calls
from spanbook.storage.store import Progress, Store

# What is known of a session without its tools and its analysis.
_LABELS = frozenset({"agent", "model", "name", "project", "provider", "release", "service", "session"})
_GROUPS = _LABELS | {*PERIODS, BLOCK}
_PARAMETERS = _LABELS | {"by", "sort", "since", "until", "tz"}


def usage_from_logs(query: Usage, store: Store, progress: Progress) -> tuple[UsageReport, ImportResult]:
    """Answer as an empty store would after `import`. The user's store gives only its settings and prices."""
    with tempfile.TemporaryDirectory(prefix="spanbook-") as home:
        scratch = store.scratch(home)
        scratch.settings = structs.replace(scratch.settings, record=False)
        if _needs_only_model_calls(query, scratch):
            result = add_model_calls(scratch, progress)
        else:
            from spanbook.ingest.importing import import_paths

            result = import_paths(scratch, [], None, progress)
        report = query.apply(scratch)
    # No run is left to look up. The command names the files instead.
    report.notes = [note.replace(SEE_UNREADABLE, "") for note in report.notes]
    return report, result


def _needs_only_model_calls(query: Usage, store: Store) -> bool:
    given = {name for name, value in structs.asdict(query).items() if value}
    has_tool_fees = store.prices is not None and store.prices.tools
    is_plain = store.settings.privacy != "minimal" and not has_tool_fees
    return is_plain and given <= _PARAMETERS and _GROUPS.issuperset(usage_fields(query.by))
