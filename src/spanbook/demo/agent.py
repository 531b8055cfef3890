"""A plain agent loop, with everything that Spanbook needs to know about it."""

import time
from typing import Any

import spanbook
from spanbook.demo.model import NAME, Message, Reply, ScriptedModel
from spanbook.demo.shop import Shop

MAX_STEPS = 8
_BACK_OFF_SECONDS = 0.02


class SupportAgent:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self._model = ScriptedModel()

    def handle(self, request: str, order: str) -> str | None:
        """Returns the id of the run."""
        messages: list[Message] = [{"role": "user", "content": request}]
        with spanbook.run("support", slice="refund", request=request) as run:
            finished = any(self._step(messages, steps_left) for steps_left in range(MAX_STEPS, 0, -1))
            with spanbook.verifier("refunded once, ticket closed") as verifier:
                verifier.verdict(self._shop.refunds == [order] and order in self._shop.closed_tickets)
            run.finish("done" if finished else "max_steps")
        return run.id

    def _step(self, messages: list[Message], steps_left: int) -> bool:
        with spanbook.step() as step:
            step.budget(steps=steps_left)
            with spanbook.llm(NAME, provider="scripted", messages=messages) as call:
                reply = self._model.complete(messages)
                call.usage(reply.usage)
            if reply.tool is None:
                step.decide("answer", "the refund is paid and the ticket is closed")
                return True
            step.decide(reply.tool, reply.text)
            messages.append({"role": "assistant", "content": reply.text})
            messages.append({"role": "tool", "name": reply.tool, "content": self._use_tool(reply)})
            return False

    def _use_tool(self, reply: Reply) -> str:
        if reply.tool == "issue_refund":
            with spanbook.approval("refund") as approval:
                time.sleep(0.03)
                approval.decide("approved")
        try:
            return str(getattr(self, str(reply.tool))(**reply.arguments))
        except RuntimeError as error:
            return f"error: {error}"

    @spanbook.tool(side_effect="read")
    def search_policy(self, query: str) -> str:
        return self._shop.policy(query)

    @spanbook.tool(side_effect="read")
    def find_order(self, order: str) -> dict[str, Any]:
        return self._shop.order(order)

    @spanbook.tool(side_effect="write")
    def issue_refund(self, order: str) -> str:
        try:
            self._shop.refund(order)
        except TimeoutError as error:
            # The bug that the demo finds: the first attempt may have gone through.
            spanbook.current().retry(error, delay=_BACK_OFF_SECONDS)
            spanbook.log("refund.retried", "WARN", attempt=2)
            time.sleep(_BACK_OFF_SECONDS)
            self._shop.refund(order)
        return "refunded"

    @spanbook.tool(side_effect="write")
    def close_ticket(self, order: str) -> str:
        self._shop.close_ticket(order)
        return "closed"
