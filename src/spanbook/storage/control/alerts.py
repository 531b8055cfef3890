"""The alerts that are firing, the messages about them, and what the last check of each rule found."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from spanbook.storage.control.database import Control


class OpenAlert(Struct):
    rule: str
    # A hash of what tells the rule's alerts apart.
    subject: str
    id: str
    body: str
    # When a check last found it.
    seen_ns: int


class Delivery(Struct):
    """One message for one receiver. Its body is erased once it is sent or missed."""

    alert: str
    status: str
    receiver: str
    rule: str
    subject: str
    body: str
    queued_ns: int
    due_ns: int
    state: Literal["waiting", "sent", "missed"] = "waiting"
    attempts: int = 0
    # Why the last attempt failed.
    cause: str = ""


class LastCheck(Struct):
    rule: str
    time_ns: int
    # Why its state is unknown, if it is.
    problem: str


_THE_DELIVERY = "alert = ? AND status = ? AND receiver = ?"


def open_alerts(control: Control) -> list[OpenAlert]:
    return [OpenAlert(*row) for row in control.rows("SELECT * FROM alerts ORDER BY rule, subject")]


def save_alert(control: Control, alert: OpenAlert) -> None:
    control.execute(
        """INSERT INTO alerts VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (rule, subject) DO UPDATE SET body = excluded.body, seen_ns = excluded.seen_ns""",
        *structs.astuple(alert),
    )


def close_alert(control: Control, alert: OpenAlert) -> None:
    control.execute("DELETE FROM alerts WHERE id = ?", alert.id)


def queue(control: Control, deliveries: Iterable[Delivery]) -> None:
    """Add the deliveries, except those that were added before."""
    sql = "INSERT INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    control.execute_many(sql, [structs.astuple(each) for each in deliveries])


def receivers_told(control: Control, alert: OpenAlert) -> list[str]:
    return [name for (name,) in control.rows("SELECT receiver FROM deliveries WHERE alert = ?", alert.id)]


def deliveries_in(control: Control, state: str) -> list[Delivery]:
    """List the deliveries in a state, the oldest first."""
    rows = control.rows("SELECT * FROM deliveries WHERE state = ? ORDER BY queued_ns, status, alert", state)
    return [Delivery(*row) for row in rows]


def claim(control: Control, delivery: Delivery, until_ns: int) -> bool:
    """Count an attempt, and keep other processes from making one for a while. False if one was quicker."""
    sql = f"UPDATE deliveries SET attempts = attempts + 1, due_ns = ? WHERE {_THE_DELIVERY} AND attempts = ?"
    return bool(control.execute(sql, until_ns, delivery.alert, delivery.status, delivery.receiver, delivery.attempts))


def save_outcome(control: Control, delivery: Delivery) -> None:
    body = delivery.body if delivery.state == "waiting" else ""
    control.execute(
        f"UPDATE deliveries SET state = ?, body = ?, due_ns = ?, cause = ? WHERE {_THE_DELIVERY}",
        *(delivery.state, body, delivery.due_ns, delivery.cause, delivery.alert, delivery.status, delivery.receiver),
    )


def delete_deliveries(control: Control, before_ns: int) -> None:
    """Delete the finished deliveries of alerts that are over."""
    sql = "DELETE FROM deliveries WHERE queued_ns < ? AND state <> 'waiting' AND alert NOT IN (SELECT id FROM alerts)"
    control.execute(sql, before_ns)


def last_checks(control: Control) -> list[LastCheck]:
    return [LastCheck(*row) for row in control.rows("SELECT * FROM alert_checks ORDER BY rule")]


def save_check(control: Control, check: LastCheck) -> None:
    control.execute(
        """INSERT INTO alert_checks VALUES (?, ?, ?)
        ON CONFLICT (rule) DO UPDATE SET time_ns = excluded.time_ns, problem = excluded.problem""",
        *structs.astuple(check),
    )


def delete_check(control: Control, rule: str) -> None:
    control.execute("DELETE FROM alert_checks WHERE rule = ?", rule)
