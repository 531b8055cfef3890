"""What each kind of rule is checked with."""

from collections.abc import Sequence
from datetime import tzinfo
from urllib.parse import urlencode

from msgspec import Struct

from spanbook.features.alerts.results import Alert
from spanbook.features.alerts.rules import Rule
from spanbook.features.releases.tasks import scope_of
from spanbook.features.shared.filters import RunFilter
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


class Context(Struct):
    snapshot: Snapshot
    settings: Settings
    zone: tzinfo
    now_ns: int
    # The rule's alerts that are open.
    firing: Sequence[Alert] = ()

    def scope(self, rule: Rule) -> RunFilter:
        return scope_of(rule.where, self.snapshot, self.settings)


def page_of(path: str, where: dict[str, str], **parameters: str) -> str:
    """Link to a page with a filter."""
    pairs = [*(("where", f"{name}={value}") for name, value in where.items()), *parameters.items()]
    return f"{path}?{urlencode(pairs, safe=':,')}" if pairs else path
