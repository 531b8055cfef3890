"""What `doctor` says of alerts: whether rules are followed and checked, and whether their messages arrive."""

import time
from collections import defaultdict
from collections.abc import Iterator

from spanbook.features.alerts.tracking import REMEMBERED_NS, THE_FILE
from spanbook.features.doctor.check import Check, judge
from spanbook.model.records import MINUTE
from spanbook.model.wording import counted, duration, listed
from spanbook.settings import Settings
from spanbook.storage.control import alerts as tables
from spanbook.storage.control.database import read_control

_STALE_NS = 15 * MINUTE


def alert_checks(settings: Settings) -> Iterator[Check]:
    """Yield nothing for a store whose alerts nobody has followed lately."""
    now_ns = time.time_ns()
    with read_control(settings) as control:
        checks = {each.rule: each for each in tables.last_checks(control)}
        undelivered = [*tables.deliveries_in(control, "missed"), *tables.deliveries_in(control, "waiting")]
        firing = len(tables.open_alerts(control))
    if (file := checks.pop(THE_FILE, None)) is None or now_ns - file.time_ns > REMEMBERED_NS:
        return
    age_ns = now_ns - file.time_ns
    detail = f"the rules were last checked {duration(age_ns)} ago, with {counted(firing, 'alert')} firing"
    yield judge("alerts", age_ns < _STALE_NS, detail, "start `spanbook serve --alerts FILE`")
    if file.problem:
        yield Check("alert rules", "failed", f"an edit was refused: {file.problem}", "the old rules stay in force")
    for check in checks.values():
        if check.problem:
            yield Check("alert rules", "not_checked", f"{check.rule} is unknown: {check.problem}")
    failed = defaultdict(list)
    for each in undelivered:
        if each.cause or now_ns - each.queued_ns > _STALE_NS:
            failed[each.receiver, each.state].append(each)
    for (receiver, state), deliveries in failed.items():
        rules = listed(list(dict.fromkeys(each.rule for each in deliveries)))
        fate = "has missed" if state == "missed" else "has not yet got"
        cause = next((each.cause for each in reversed(deliveries) if each.cause), "no server is sending")
        detail = f"{receiver} {fate} {counted(len(deliveries), 'message')}, of {rules}: {cause}"
        yield Check("alert delivery", "failed", detail, "try it with `spanbook alerts FILE --test`")
    if not failed:
        yield Check("alert delivery", "passed", "no message has failed to arrive")
