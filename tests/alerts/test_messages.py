"""Alerts fire once and resolve once, and reach each kind of receiver."""

import json
import threading
import time
from pathlib import Path

import pytest
from standardwebhooks import Webhook
from support.alerting import OUTAGE, SECRET, Inbox, rule_file, runs

from spanbook.errors import Unavailable
from spanbook.features.alerts import delivery, tracking, watcher
from spanbook.features.alerts.health import alert_checks
from spanbook.features.alerts.watcher import Watcher
from spanbook.model.records import SECOND
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.settings import load_settings

FIRED, RESOLVED = ("outage", "firing"), ("outage", "resolved")
BY_CUSTOMER = '[[budget]]\nusd = 0\nper = "day"\nby = "app.customer"\n'


class Watch:
    """A server's job, on a clock that the test moves."""

    def __init__(self, monkeypatch):
        self.now_ns = time.time_ns()
        monkeypatch.setattr(time, "time_ns", lambda: self.now_ns)
        monkeypatch.setattr(watcher, "_REST_PER_CHECK", 0)

    def start(self, *parts):
        self.watcher = Watcher(rule_file(*parts) if parts else "alerts.toml", load_settings(), "http://spanbook.test")

    def edit(self, *parts):
        rule_file(*parts)
        self.watcher.reload()
        self.watcher.reload()

    def after(self, seconds, spans=lambda: ()):
        self.now_ns += seconds * SECOND
        self.watcher._store.add(spans())
        self.watcher.check_due(self.now_ns)
        settings = self.watcher.settings
        for name in {each.receiver for each in delivery.waiting_deliveries(settings)}:
            delivery.deliver(settings, name, self.watcher.file.receivers.get(name), threading.Event())


@pytest.fixture
def watch(monkeypatch):
    return Watch(monkeypatch)


def failing():
    return runs(3, error="429")


def healthy():
    return runs(30)


def doctor(name):
    return [(each.status, each.detail) for each in alert_checks(load_settings()) if each.name == name]


@pytest.mark.slow
def test_an_alert_fires_once_and_resolves_once_through_restarts(watch, inbox, each_control):
    watch.start(OUTAGE, inbox.as_receiver())
    watch.after(0, failing)
    watch.start()
    watch.after(15, failing)
    assert inbox.told() == [FIRED]
    # With no runs its state is unknown, which is not over.
    watch.after(600)
    assert inbox.told() == [FIRED]
    for _ in range(3):
        watch.start()
        watch.after(15, healthy)
    assert inbox.told() == [FIRED, RESOLVED]
    watch.after(600, failing)
    first, resolved, again = inbox.messages()
    assert first["id"] == resolved["id"] != again["id"]
    assert first["link"].startswith("http://spanbook.test/?since=")


@pytest.mark.slow
def test_a_value_that_hovers_at_its_limit_is_one_alert(watch, inbox):
    watch.start(OUTAGE.replace("1m", "10s"), inbox.as_receiver())
    for spans in (failing, healthy) * 4:
        watch.after(15, spans)
    assert inbox.told() == [FIRED]


def test_a_webhook_is_signed_as_standard_webhooks_say(watch, inbox):
    watch.start(OUTAGE + 'labels = { severity = "page" }', inbox.as_receiver())
    watch.after(0, failing)
    [(headers, body)] = inbox.taken
    payload = Webhook(SECRET).verify(body, headers)
    assert (payload["type"], payload["data"]["labels"]) == ("alert.firing", {"severity": "page"})


@pytest.mark.slow
def test_a_receiver_that_is_away_gets_its_messages_later_and_in_order(watch, inbox, each_control):
    with Inbox() as other:
        watch.start(OUTAGE, inbox.as_receiver(), other.as_receiver(name="other"))
        inbox.status = 503
        watch.after(0, failing)
        watch.after(1)
        assert len(inbox.refused) == 1
        watch.after(120, healthy)
        assert other.told() == [FIRED, RESOLVED]
    assert doctor("alert delivery") == [
        ("failed", "webhook has not yet got 1 message, of outage: it answered HTTP 503")
    ]
    inbox.status = 200
    watch.start()
    watch.after(60, healthy)
    assert inbox.told() == [FIRED, RESOLVED]
    assert {headers["webhook-id"] for headers, _ in inbox.refused} == {inbox.taken[0][0]["webhook-id"]}
    assert doctor("alert delivery")[0][0] == "passed"


@pytest.mark.slow
def test_a_message_is_missed_after_a_day_and_doctor_says_so(cli, watch, inbox):
    watch.start(OUTAGE, inbox.as_receiver())
    inbox.status, inbox.headers = 302, {"location": inbox.url, "retry-after": "300"}
    watch.after(0, failing)
    watch.after(299)
    assert len(inbox.refused) == 1
    watch.after(86_400)
    watch.after(3600)
    assert len(inbox.refused) == 2
    [check] = [each for each in cli.json("doctor")["checks"] if each["name"] == "alert delivery"]
    assert (
        check["detail"] == "webhook has missed 1 message, of outage: it answered HTTP 302, and no redirect is followed"
    )


def test_of_two_servers_only_one_sends_a_message(watch, inbox, each_control):
    watch.start(OUTAGE, inbox.as_receiver())
    watch.watcher._store.add(failing())
    watch.watcher.check_due(watch.now_ns)
    arguments = watch.watcher.settings, "webhook", watch.watcher.file.receivers["webhook"], threading.Event()
    senders = [threading.Thread(target=delivery.deliver, args=arguments) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for sender in senders:
            step(sender)
    assert inbox.told() == [FIRED]


def test_a_wrong_edit_leaves_the_old_rules_in_force(watch, inbox):
    watch.start(OUTAGE, inbox.as_receiver())
    watch.edit(OUTAGE.replace("max =", "mx ="), inbox.as_receiver())
    watch.after(0, failing)
    assert inbox.told() == [FIRED]
    assert "alerts.toml, line 4: unknown key `mx`" in doctor("alert rules")[0][1]
    watch.edit("[[failure_mode]]", inbox.as_receiver())
    watch.after(60)
    assert inbox.messages()[-1]["resolution"] == "its rule was removed"
    assert [status for status, _ in doctor("alert rules")] == ["not_checked"]


def test_a_rule_goes_to_the_receivers_that_it_names_even_if_they_come_later(watch, inbox):
    with Inbox() as other:
        receivers = inbox.as_receiver(), other.as_receiver(name="other")
        watch.start(OUTAGE + 'to = "other"', *receivers)
        watch.after(0, failing)
        assert (inbox.told(), other.told()) == ([], [FIRED])
        watch.edit(OUTAGE, *receivers)
        watch.after(1)
        assert (inbox.told(), other.told()) == ([FIRED], [FIRED])


def test_a_store_that_cannot_be_read_resolves_nothing_and_raises_an_alert(watch, inbox, monkeypatch):
    def refuse():
        raise Unavailable("ClickHouse is away")

    watch.start(OUTAGE, inbox.as_receiver())
    watch.after(0, failing)
    with monkeypatch.context() as patch:
        patch.setattr(watch.watcher._store, "read", refuse)
        for _ in range(4):
            watch.after(60)
    watch.after(60, failing)
    assert inbox.told() == [FIRED, ("checks_fail", "firing"), ("checks_fail", "resolved")]


@pytest.mark.slow
def test_a_budget_fires_for_each_value_up_to_a_limit_and_resolves_with_its_day(watch, inbox, home, monkeypatch):
    monkeypatch.setattr(tracking, "MOST_ALERTS", 2)
    watch.start(BY_CUSTOMER, inbox.as_receiver())
    for number in range(1, 6):
        watch.after(15, lambda n=number: runs(n, seconds=0.001, every=0, **{"app.customer": f"customer-{n}"}))
    assert [each["where"].get("app.customer") for each in inbox.messages()] == ["customer-1", "customer-2", None]
    watch.after(86_400)
    assert [status for _, status in inbox.told()] == ["firing"] * 3 + ["resolved"] * 3
    assert not any(b"customer-1" in path.read_bytes() for path in Path(home).glob("control*"))


def test_a_label_stays_text_in_slack(watch, inbox):
    odd = "<!channel> <https://a.example|x> @here *b* & www.a.example\n" + "&" * 5000
    watch.start(BY_CUSTOMER, inbox.as_receiver("slack"))
    watch.after(0, lambda: runs(1, seconds=0.001, **{"app.customer": odd}))
    [body] = inbox.bodies()
    *plain, link = (block["text"] for block in body["blocks"])
    assert {each["type"] for each in plain} == {"plain_text"} and body["mrkdwn"] is False
    assert max(len(each["text"]) for each in plain) <= 3000
    assert not any(markup in json.dumps([plain, body["text"]]) for markup in ("<", ">", "@here", "://", "a.example"))
    assert link["text"].count("<") == link["text"].count("|") == link["text"].count(">") == 1


def test_receivers_can_be_tried(cli, inbox):
    path = rule_file(OUTAGE, inbox.as_receiver())
    assert cli.json("alerts", path, "--test") == {"ok": True, "receivers": {"webhook": None}}
    assert inbox.told() == [("test", "firing"), ("test", "resolved")]
    inbox.status = 401
    assert "webhook: it answered HTTP 401" in cli("alerts", path, "--test", code=1).out


@pytest.mark.slow
def test_a_costly_scan_is_put_off_but_not_during_an_outage(watch, inbox, monkeypatch):
    monkeypatch.setattr(watcher, "_REST_PER_CHECK", 10**6)
    watch.start("[[incident]]", inbox.as_receiver())
    watch.after(0, lambda: runs(1800, every=2))
    checked, check = [], watcher.check_rule
    monkeypatch.setattr(watcher, "check_rule", lambda *given: checked.append(watch.now_ns) or check(*given))
    watch.after(30, lambda: runs(15, every=2))
    assert not checked
    for _ in range(7):
        watch.after(15, lambda: runs(8, every=2, error="429"))
    assert inbox.told() == [("incident", "firing")]
    monkeypatch.setattr(watcher, "_REST_PER_CHECK", 0)
    for _ in range(12):
        watch.after(60, lambda: runs(30, every=2))
    assert inbox.told() == [("incident", "firing"), ("incident", "resolved")]


@pytest.mark.slow
@pytest.mark.parametrize("second", [4, 25])
def test_traffic_that_stops_alerts_within_two_minutes_whenever_in_a_minute_it_does(watch, inbox, second):
    watch.now_ns += second * SECOND - watch.now_ns % (60 * SECOND)
    watch.start("[[incident]]", inbox.as_receiver())
    watch.after(0, lambda: runs(2400, every=1))
    for _ in range(6):
        watch.after(15)
    assert inbox.told() == [("incident", "firing")]


@pytest.mark.slow
def test_forget_takes_a_user_out_of_an_open_alert_and_of_a_message_that_waits(watch, inbox, cli, home):
    hasher = Hasher(load_secret(load_settings()))
    ann, bob = (hasher.pseudonym("user", name) for name in ("ann", "bob"))
    watch.start(BY_CUSTOMER.replace("app.customer", "user"), inbox.as_receiver())
    inbox.status = 503
    watch.after(0, lambda: [span for user in (ann, bob) for span in runs(1, seconds=0, **{"user.id": user})])
    assert ann[-17:-1].encode() in (home / "control.sqlite").read_bytes()
    cli("forget", "--user", "ann")
    assert ann[-17:-1].encode() not in (home / "control.sqlite").read_bytes()
    inbox.status = 200
    watch.after(120)
    told = sorted((each["status"], each["where"].get("user", "")) for each in inbox.messages())
    assert told == [("firing", ""), ("firing", bob), ("resolved", "")]
