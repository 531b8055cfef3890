"""List the fields, periods and metrics, each with the parameters that take it."""

from msgspec import Struct

from spanbook.analysis.fields import FIELDS, LABELS, METRICS
from spanbook.features.shared.periods import PERIODS

_EVERY_USE = ["where", "by", "sort"]


class FieldEntry(Struct):
    name: str
    about: str
    # The parameters that take it: `where` filters, `by` groups and `sort` sorts.
    used_in: list[str]
    # The values that it can have, if they are few.
    choices: list[str] = []


class FieldList(Struct):
    fields: list[FieldEntry]


def list_fields() -> FieldList:
    entries = [
        FieldEntry(name, field.about, [*_EVERY_USE] if name in LABELS else ["where"], list(field.choices))
        for name, field in FIELDS.items()
    ]
    entries += [FieldEntry(period, f"the {period} in which it started", [*_EVERY_USE]) for period in PERIODS]
    return FieldList(entries + [FieldEntry(name, metric.about, ["sort"]) for name, metric in METRICS.items()])
