"""A day of traffic in which several things go wrong at once, so that a scan sends all its queries."""

from support.incident_traffic import World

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
