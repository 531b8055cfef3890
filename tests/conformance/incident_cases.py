"""A day of traffic in which several things go wrong at once, so that a scan sends all its queries."""

from support.incident_traffic import World
from support.spans import chat, hex_id, root

from spanbook.features.incidents.finding import find_incidents
from spanbook.features.releases.diagnose import diagnose
from spanbook.features.shared.filters import RunFilter
from spanbook.model.records import Score


def day_of_incidents(store):
    world = World(5, ("refusing_host", "empty_results", "heavy_user", "falling_score"), runs=900, days=1, users=5)
    world.store_in(store)
    with store.read() as snapshot:
        runs = snapshot.rows("SELECT run FROM runs WHERE service = 'support' ORDER BY start_ns DESC LIMIT 3")
    store.add([Score(run, "tone", world.end * 10**9, label="rude") for (run,) in runs])
    with store.read() as snapshot:
        result = find_incidents(snapshot, RunFilter(service="support"), store.settings)
        # This leaves out some runs, and with them their calls.
        narrowed = find_incidents(snapshot, RunFilter(service="support", stop_reason="done"), store.settings)
        start = min(each.start for each in result.incidents).isoformat()
        report = diagnose(snapshot, f"..{start}", f"{start}..", RunFilter(service="support"))
    assert len(result.incidents) >= 3 and "mostly with 429" in report.summary
    return result, narrowed, report.summary


def batch_and_lost_usage(store):
    """A first nightly batch, and later a host that reports no usage."""
    spans = []
    ordinary = [(number * 20_000, f"user-{number % 7}") for number in range(500) if not 150 <= number < 200]
    for at, user in ordinary + [(3_000_001 + number * 5000, "cron") for number in range(200)]:
        host = "ab"[at // 20_000 % 2]
        own = {"trace": hex_id(f"job {at}", 16), "resource": {"service.name": "jobs"}}
        usage = {"input": None, "output": None} if host == "b" and 6_100_000 <= at < 7_900_000 else {}
        spans.append(root(at, at + 900, **own, **{"user.id": user, "app.customer": f"of-{user}"}))
        spans.append(chat("ask", at, at + 500, **own, **{"server.address": host}, **usage))
    store.add(spans)
    with store.read() as snapshot:
        result = find_incidents(snapshot, RunFilter(service="jobs"), store.settings)
    assert [each.where for each in result.incidents] == [{"host": "b"}] and "scheduled job" in result.notes[-1]
    return result
