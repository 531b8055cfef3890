"""Find the field or attribute that a typed name stands for, or say which name is nearest."""

from collections.abc import Iterable, Mapping

import msgspec

from spanbook.analysis.fields import FIELDS, LABEL_COLUMNS, LABELS, METRICS
from spanbook.errors import SpanbookError
from spanbook.features.shared.labels import ATTRIBUTE_PREFIX, attribute_path
from spanbook.features.shared.periods import PERIODS
from spanbook.features.shared.scores import SCORE_PREFIX, score_named, score_names
from spanbook.model.wording import did_you_mean
from spanbook.privacy.keys import is_fingerprint
from spanbook.storage.schema import literal
from spanbook.storage.snapshot import Snapshot

_BY_ALIAS = {alias: name for name, field in FIELDS.items() for alias in (field.attribute, *field.aliases) if alias}
# The names of attributes are suggested from this many runs.
_RUNS_LOOKED_AT = 200


def field_named(name: str) -> str:
    """Return the field that holds this attribute, under our name for it or a dialect's, or else the name itself."""
    if name in _BY_ALIAS or "." not in name or score_named(name):
        return _BY_ALIAS.get(name, name)
    from spanbook.ingest.dialects.renames import names_for

    ours = names_for(name)
    return next((column for column, attribute in LABEL_COLUMNS.items() if attribute in ours), name)


def attribute_sql(snapshot: Snapshot, name: str, others: Iterable[str] = ()) -> str:
    """Return the SQL of an attribute of runs. It is an error if no run has it.

    `others` are further names that the caller would have taken.
    """
    sql = f"json_extract_string(attributes, {literal(attribute_path(name))})"
    if snapshot.rows(f"SELECT 1 FROM traces WHERE {sql} IS NOT NULL LIMIT 1"):
        return sql
    if score_named(name) is not None:
        raise SpanbookError(f"a score cannot be used here; `spanbook stats --by {name}` groups runs by it")
    if name in score_names(snapshot):
        raise SpanbookError(f"{name} is a score, so write it as {SCORE_PREFIX}{name}")
    if name in FIELDS:
        raise SpanbookError(f"{name} is only a filter; group or sort by one of {', '.join((*LABELS, *PERIODS))}")
    if name in METRICS:
        raise SpanbookError(f"{name} is a metric, which can be sorted by, but not filtered or grouped by")
    latest = snapshot.rows(f"SELECT attributes FROM runs ORDER BY start_ns DESC, run LIMIT {_RUNS_LOOKED_AT}")
    known = [*others, *LABELS, *PERIODS]
    attributes = sorted({key for (text,) in latest for key in msgspec.json.decode(text or "{}")})
    advice = did_you_mean(
        name.removeprefix(ATTRIBUTE_PREFIX).lower(),
        (*known, *FIELDS, *_BY_ALIAS, *attributes),
        f"use one of {', '.join(known)}, or a kept attribute of a run's own span or its resource",
    )
    raise SpanbookError(f"unknown field {name!r}: no run has such an attribute; {advice}")


def notes_on_fingerprints(groups: Iterable[Mapping[str, str | None]]) -> list[str]:
    """Name the attributes that label some of these groups with a fingerprint, and say how to keep their values."""
    hidden = (name for labels in groups for name, value in labels.items() if is_fingerprint(value))
    return [
        f"{name} was stored as a fingerprint, not as its value. To keep new values, give `--keep {name}` to `serve` "
        "or `import`, or name it in the setting `keep`. A value that is stored both ways has two rows."
        for name in dict.fromkeys(name.removeprefix(ATTRIBUTE_PREFIX) for name in hidden)
    ]
