"""What `spanbook demo` shows: two runs explained, then a bad release detected, diagnosed and caught by `gate`."""

import os
import sys
from datetime import tzinfo

import spanbook
from spanbook.features.demo.agent import SupportAgent
from spanbook.features.demo.model import PRICES
from spanbook.features.demo.releases import RELEASES, run_scenarios
from spanbook.features.demo.shop import Shop
from spanbook.features.releases.gate import Gate, gate
from spanbook.features.releases.results import Diagnosis
from spanbook.features.shared.filters import RunFilter
from spanbook.features.triage.results import Triage
from spanbook.settings import DEFAULT_WORKSPACE, NO_ENDPOINT, Settings
from spanbook.storage.store import Store

_SCENES = {"A good run": ("1042", False), "A bad run": ("1057", True)}
_REPEATS, _MISTAKEN = 8, 5


def play(home: str) -> tuple[Store, dict[str, str]]:
    """Record each scene into `home`. Returns the store, and each run's id by its title."""
    prices = os.path.join(home, "prices.toml")
    with open(prices, "w", encoding="utf-8") as file:
        file.write(PRICES)
    spanbook.init(
        "support-demo",
        release="demo",
        home=home,
        workspace=DEFAULT_WORKSPACE,
        record=True,
        privacy="standard",
        endpoint=NO_ENDPOINT,
        strict=True,
    )
    try:
        runs = {
            title: SupportAgent(Shop(bad_day)).handle(f"Please refund order #{order}. I am sam@example.com.", order)
            for title, (order, bad_day) in _SCENES.items()
        }
    finally:
        spanbook.shutdown()
    store = Store(Settings(home=home, prices=prices))
    store.refresh()
    return store, {title: str(run_id) for title, run_id in runs.items()}


def play_incident(store: Store, zone: tzinfo | None) -> tuple[Diagnosis, dict[str, Gate]]:
    """Run the releases. Returns the diagnosis of the bad one, and the gate of each after the first."""
    # Imported here, so that the digests are on the screen before numpy has loaded.
    from spanbook.features.releases.diagnose import diagnose
    from spanbook.features.releases.rerun import Rerun

    stable, bad, _ = RELEASES
    for release in RELEASES:
        run_scenarios(release, store.home)
    store.refresh()
    rerun = Rerun([sys.executable, "-P", "-m", run_scenarios.__module__, bad], store.settings)
    with store.read() as snapshot:
        diagnosis = diagnose(snapshot, stable, bad, RunFilter(), zone, rerun)
        gates = {
            release: gate(snapshot, diagnosis.tasks, RunFilter(release=release), store.settings)
            for release in list(RELEASES)[1:]
        }
    return diagnosis, gates


def play_silent_mistake(store: Store) -> Triage:
    """Handle one request several times, with a model that once misreads it, and rank those runs."""
    from spanbook.features.triage.triage import triage

    spanbook.init(
        "support-demo",
        release="demo",
        home=store.home,
        workspace=DEFAULT_WORKSPACE,
        record="content",
        privacy="standard",
        endpoint=NO_ENDPOINT,
    )
    try:
        for number in range(_REPEATS):
            agent = SupportAgent(Shop(sleep=_no_wait), _no_wait, misreads=number == _MISTAKEN)
            agent.handle_unchecked("Please refund order #1063. I am keeping #1036.", scenario="two-orders")
    finally:
        spanbook.shutdown()
    store.refresh()
    with store.read() as snapshot:
        return triage(snapshot, RunFilter(scenario="two-orders"), store.settings, limit=2)


def _no_wait(seconds: float) -> None:
    """Stand in for `time.sleep`."""
