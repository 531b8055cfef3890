"""All of the checks, in the order in which they are shown."""

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.features.alerts.health import alert_checks
from spanbook.features.doctor import machine
from spanbook.features.doctor.check import Check
from spanbook.features.doctor.data import analysis, content_room, one_key, stored_data
from spanbook.features.doctor.endpoint import endpoint
from spanbook.features.doctor.planting import planted_secrets
from spanbook.storage.store import Store


class Health(Struct):
    ok: bool
    checks: list[Check]


def doctor(store: Store) -> Health:
    checks = [
        machine.recording(store),
        *planted_secrets(store.settings),
        endpoint(store),
        machine.time_zone(),
        machine.price_age(store),
    ]
    try:
        with store.explained():
            checks += [machine.permissions(store.home), machine.dead_journals(store.home)]
        store.refresh()
        with store.read() as snapshot:
            snapshot.verify()
            checks += stored_data(snapshot)
            checks += analysis(snapshot)
            checks += content_room(snapshot, store.settings)
            if snapshot.most_rows("traces") or snapshot.most_rows("logs"):
                checks.append(one_key(snapshot, store.settings))
    except SpanbookError as error:
        checks.append(Check("store", "failed", str(error), serious=True))
    try:
        checks += alert_checks(store.settings)
    except SpanbookError as error:
        checks.append(Check("alerts", "not_checked", str(error)))
    return Health(not any(check.serious for check in checks), checks)
