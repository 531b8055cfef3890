"""Share the totals that Copilot CLI logs as it exits among the calls that they cover."""

from msgspec import Struct, structs

from spanbook.ingest.coding_agents.session import Place, Response, Session, token_attributes
from spanbook.model import attrs


class _Requests(Struct, gc=False):
    count: int = 0


class _Usage(Struct, rename="camel", gc=False):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int = 0


class ModelMetrics(Struct, gc=False):
    requests: _Requests
    usage: _Usage


class Totals:
    def __init__(self, session: Session) -> None:
        # The calls that no total has covered yet.
        self.uncounted: list[Response] = []
        self._session = session
        self._previous: dict[str, ModelMetrics] = {}

    def share_out(self, metrics: dict[str, ModelMetrics], key: str, now: int, place: Place) -> None:
        if not metrics:
            return
        # A call does not always name its model, and the user may have chosen `auto`.
        busiest = max(metrics, key=lambda model: metrics[model].requests.count)
        for call in self.uncounted:
            call.model = call.model if call.model in metrics else busiest
        for model, total in metrics.items():
            calls = [call for call in self.uncounted if call.model == model]
            usage = _since(self._previous.get(model), total, len(calls))
            if not calls and usage.input_tokens:
                calls = [Response(f"{key} {model}", model, now, now, {attrs.HELPER: True}, place)]
                self._session.helper_calls += calls
            _share(usage, calls)
        self._previous |= metrics
        self.uncounted.clear()


def _since(previous: ModelMetrics | None, total: ModelMetrics, calls: int) -> _Usage:
    """What is new in a total. After a resume some versions count on, and others start again from 0."""
    if previous is None or total.requests.count < previous.requests.count + calls:
        return total.usage
    added = [now - before for now, before in zip(*map(structs.astuple, (total.usage, previous.usage)), strict=True)]
    return _Usage(*added) if min(added) >= 0 else total.usage


def _share(usage: _Usage, calls: list[Response]) -> None:
    """Give each call its own output, and an equal part of the rest, so that the parts add up exactly."""
    unlogged_output = max(0, usage.output_tokens - sum(call.attributes.get(attrs.OUTPUT_TOKENS, 0) for call in calls))
    uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
    wholes = (uncached, usage.cache_read_tokens, usage.cache_write_tokens, unlogged_output)
    reasoning_left = usage.reasoning_tokens
    for number, call in enumerate(calls):
        fresh, read, write, output = ((whole + number) // len(calls) for whole in wholes)
        output += call.attributes.get(attrs.OUTPUT_TOKENS, 0)
        reasoning = min(output, reasoning_left)
        reasoning_left -= reasoning
        call.attributes |= token_attributes(None, fresh + read + write, output, read, write, reasoning)
        call.attributes[attrs.AVERAGED_INPUT] = True
