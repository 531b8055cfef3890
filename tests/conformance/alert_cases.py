"""Each kind of alert, over an outage that has just begun."""

import time

from support.alerting import OUTAGE, runs
from support.spans import hex_id

from spanbook.features.alerts.context import Context
from spanbook.features.alerts.incidents import suspects_outage
from spanbook.features.alerts.operations import Alerts
from spanbook.features.alerts.rules import NewIncident

WHERE = 'where = { service = "shop" }\n'
RULES = f'{OUTAGE}{WHERE}[[budget]]\nusd = 0\nper = "month"\n{WHERE}[[failure_mode]]\nwindow = "1m"\n{WHERE}'
RULES += f'[[objective]]\nmetric = "success_rate"\nmin = 1\nmin_runs = 1\n{WHERE}'


def alerts_on_an_outage(store):
    spans = runs(40, ago=70, every=2) + runs(5, error="429", verdict="fail", tool_error={"error_type": "KeyError"})
    # The same ids for both engines.
    numbers = {trace: number for number, trace in enumerate(dict.fromkeys(span.trace_id for span in spans))}
    for span in spans:
        span.trace_id = hex_id(f"alerted {numbers[span.trace_id]}", 16)
    store.add(spans)
    with store.read() as snapshot:
        states = Alerts(rules=RULES).answer(snapshot, store.settings)
        context = Context(snapshot, store.settings, None, time.time_ns())
        assert suspects_outage(context, NewIncident(where={"service": "shop"}))
    assert [rule.status for rule in states.rules] == ["firing"] * 4
    return states
