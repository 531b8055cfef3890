"""The systems behind the agent's tools."""

import time
from dataclasses import dataclass, field


@dataclass
class Shop:
    # On a bad day, the payment service answers late and the help desk refuses to close tickets.
    bad_day: bool
    refunds: list[str] = field(default_factory=list)
    closed_tickets: set[str] = field(default_factory=set)

    def policy(self, query: str) -> str:
        time.sleep(0.02)
        return f"Policy on {query}: orders can be refunded for 30 days."

    def order(self, order: str) -> dict[str, object]:
        time.sleep(0.01)
        return {"order": order, "age_days": 6, "total": 42.5}

    def refund(self, order: str) -> None:
        self.refunds.append(order)
        if self.bad_day and len(self.refunds) == 1:
            time.sleep(0.15)
            raise TimeoutError("the payment service did not answer in time")
        time.sleep(0.03)

    def close_ticket(self, order: str) -> None:
        time.sleep(0.01)
        if self.bad_day:
            raise RuntimeError("help desk returned 409 Conflict")
        self.closed_tickets.add(order)
