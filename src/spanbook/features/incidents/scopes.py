"""Who or what a series is about: one user, host or tool, say, or all the traffic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from spanbook.analysis.fields import FIELDS
from spanbook.features.incidents.metrics import Table
from spanbook.features.incidents.traffic import Traffic
from spanbook.features.releases.sample import NOT_TRAFFIC
from spanbook.features.shared.labels import ATTRIBUTE_PREFIX, attribute_path
from spanbook.model.records import HOUR
from spanbook.storage.schema import literal

_MOST_ATTRIBUTES = 4
_RUNS_LOOKED_AT = 4000
# Fields and attributes that name who the work is for.
_WHO = re.compile(r"(?i)user|customer|tenant|account|client|org|team|company|workspace")
_RUN_FIELDS = ("user", "service", "environment", "name", "slice", "project")


class Dimension(Struct, frozen=True):
    """A field or attribute that the traffic is split by."""

    name: str
    sql: str
    table: Table = "runs"

    @property
    def names_who(self) -> bool:
        return _WHO.search(self.name) is not None


# A call that fell back is a failure of the host and model that it asked first.
HOST = Dimension("host", "coalesce(first_route, route)", "model_calls")
MODEL = Dimension("model", "coalesce(first_model, name)", "model_calls")
TOOL = Dimension("tool", "name", "tool_calls")
RELEASE, SERVICE = Dimension("release", "release"), Dimension("service", "service")


class Scope(Struct, frozen=True):
    """The runs or calls that have one value."""

    dimension: Dimension
    value: str

    def sql(self, traffic: Traffic, table: Table, since_ns: int | None = None, until_ns: int | None = None) -> str:
        """Return the condition on a table. Another table's rows are in the scope if their run has a row that is."""
        test = f"coalesce({self.dimension.sql} = {literal(self.value)}, false)"
        if table == self.dimension.table or (table, self.dimension.table) == ("scores", "runs"):
            return test
        # A call starts a little after its run.
        rows = traffic.source(self.dimension.table, since_ns and since_ns - HOUR, until_ns and until_ns + HOUR)
        return f"run IN (SELECT run FROM {rows} AND {test})"


def run_dimensions(traffic: Traffic) -> list[Dimension]:
    """List the fields and attributes in which a sample of the runs differ."""
    columns = ", ".join(f'"{name}"' for name in _RUN_FIELDS)
    sample = f"{traffic.source('runs')} AND {traffic.sample(_RUNS_LOOKED_AT)} ORDER BY run LIMIT {2 * _RUNS_LOOKED_AT}"
    rows = traffic.ask(f"SELECT {columns}, attributes FROM {sample}")
    varied = [name for place, name in enumerate(_RUN_FIELDS) if len({row[place] for row in rows}) > 1]
    return [*(Dimension(name, f'"{name}"') for name in varied), *_attributes(row[-1] for row in rows)]


def _attributes(documents: Iterable[str]) -> list[Dimension]:
    """Choose the attributes that name a customer, and then those that the most runs share values of."""
    seen: defaultdict[str, Counter[str | int]] = defaultdict(Counter)
    for document in documents:
        for name, value in msgspec.json.decode(document).items():
            if isinstance(value, str | int) and not name.startswith(NOT_TRAFFIC):
                seen[name][value] += 1
    repeated = {name: sum(count for count in values.values() if count > 2) for name, values in seen.items()}
    useful = [name for name, values in seen.items() if len(values) > 1 and (repeated[name] or _WHO.search(name))]
    useful.sort(key=lambda name: (_WHO.search(name) is None, -repeated[name], name))
    return [
        Dimension(
            ATTRIBUTE_PREFIX + name if name in FIELDS else name,
            f"json_extract_string(attributes, {literal(attribute_path(name))})",
        )
        for name in useful[:_MOST_ATTRIBUTES]
    ]
