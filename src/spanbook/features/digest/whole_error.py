"""The whole text of a run's last error, where it was recorded."""

from spanbook.features.shared.detail import recorded_content
from spanbook.features.shared.lookup import Found
from spanbook.model import attrs
from spanbook.storage.snapshot import Snapshot


def last_whole_error(snapshot: Snapshot, found: Found) -> str | None:
    run_id = found.row.run
    if not snapshot.content.has(run_id):
        return None
    latest = found.tables.rows(
        f"""SELECT attributes ->> '$."{attrs.ERROR_TEXT}"' AS whole FROM spans
        WHERE {found.condition} AND (status = 'error' OR message != '')
        ORDER BY coalesce(end_ns, start_ns) DESC, whole IS NULL, span_id LIMIT 1"""
    )
    if not latest or (fingerprint := latest[0][0]) is None:
        return None
    whole = recorded_content(snapshot, {run_id: {fingerprint}})[run_id].get(fingerprint)
    return None if whole is None else str(whole)
