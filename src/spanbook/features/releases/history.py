"""A store's releases, in order."""

from datetime import datetime

from msgspec import Struct

from spanbook.features.shared.figures import known_moment
from spanbook.features.shared.filters import RunFilter
from spanbook.storage.snapshot import Snapshot

_MOST_RELEASES = 200


class Release(Struct):
    name: str
    # The first of those that ran it, and all of them.
    service: str | None
    services: list[str]
    first_run_started: datetime | None
    # The release before it of the same service, which is what to compare it with.
    previous: str | None


def latest_releases(snapshot: Snapshot, where: RunFilter) -> list[Release]:
    """List the releases by their first runs, newest first."""
    condition, parameters = where.metrics_sql()
    rows = snapshot.rows(
        f"""SELECT release, service, min(start_ns) AS first_ns FROM runs WHERE release IS NOT NULL AND {condition}
        GROUP BY release, service ORDER BY first_ns DESC, release, coalesce(service, '') LIMIT {_MOST_RELEASES}""",
        parameters,
    )
    releases: dict[str, Release] = {}
    latest: dict[str | None, str] = {}
    for name, service, first_ns in reversed(rows):
        release = releases.setdefault(name, Release(name, service, [], known_moment(first_ns), None))
        if service:
            release.services.append(service)
        # Of the services that share a version, it takes the first that had a release before it.
        release.previous = release.previous or latest.get(service)
        latest[service] = name
    return list(releases.values())[::-1]
