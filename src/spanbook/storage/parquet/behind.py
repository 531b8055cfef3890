"""The SQL that brings appended spans, and the mark of a summary that lacks them, into the views."""

from collections.abc import Collection

from spanbook.storage.snapshot import one_of

# As `merge_spans` does: the latest form of each span, and the fullest of the forms that differ only in detail.
_STAGE = "revision DESC, end_ns IS NOT NULL DESC, abandoned DESC"
_IS_LATEST = f"""rank() OVER (PARTITION BY run, span_id ORDER BY {_STAGE}) = 1 AND row_number() OVER (
    PARTITION BY run, span_id, parent_id, start_ns, end_ns, name ORDER BY {_STAGE}, strlen(attributes::VARCHAR) DESC
) = 1"""


def with_appended(spans: str, appended: str, behind: Collection[str]) -> str:
    """Add the appended spans of the runs that are behind. One may replace a stored span, or repeat it."""
    is_behind = one_of("run", behind)
    return f"""SELECT * FROM ({spans}) WHERE NOT {is_behind}
        UNION ALL SELECT * FROM ({spans} UNION ALL {appended}) WHERE {is_behind} QUALIFY {_IS_LATEST}"""


def marked(rows: str, table: str, behind: Collection[str]) -> str:
    """Give the rows of the runs that are behind one more gap, which makes every total of them a lower bound."""
    flags = ", is_behind AS behind, complete AND NOT is_behind AS complete" if table == "runs" else ""
    return f"""SELECT * EXCLUDE (is_behind) REPLACE (gaps + is_behind::BIGINT AS gaps{flags})
        FROM (SELECT *, {one_of("run", behind)} AS is_behind FROM ({rows}))"""
