"""The figures of a run that make up its time and cost, and what the run would be with some of them put back."""

from collections.abc import Collection

import numpy as np

from spanbook.features.releases.sample import Floats, Runs
from spanbook.features.releases.shifts import Design, from_baseline, own_side_means, per, stratum_means

_RETRY_DRIVERS = frozenset({"retry_rate", "retry_depth", "redone", "back_off", "retry_time"})
_COUNT_DRIVERS = frozenset({"model_calls", "tool_calls", "retry_rate", "retry_depth", "redone"})
# The usual prices of an uncached input token, a cached one and an output token, relative to the first.
_USUAL_RATES = np.array([1, 0.1, 5])
# People's waits hide a slower program only where they are a good part of the time.
_PERSON_SHARE = 0.25


class Breakdown:
    """The METRICS and DRIVERS of each run of a cohort. For each of them, more is worse."""

    def __init__(self, runs: Runs, design: Design) -> None:
        self._given = given = dict(runs.numbers)
        self._design = design
        self._rates = _token_rates(runs)
        calls, tools, retries, prompt = given["model_calls"], given["tool_calls"], given["retries"], given["prompt"]
        model_speed, tool_speed = self._separate_back_off("model"), self._separate_back_off("tool")
        self.metrics = {
            "success": given["failed"],
            "abnormal_stops": given["stopped"],
            "latency": given["latency"],
            "cost": given["cost"],
            "steps": given["steps"],
            "retry_amplification": given["amplification"],
            "model_errors": given["model_errors"],
            "tool_errors": given["tool_errors"],
        }
        if np.nansum(given["person_time"]) > _PERSON_SHARE * np.nansum(given["latency"]):
            self.metrics["active_latency"] = given["latency"] - given["person_time"]
        self.drivers = {
            "model_calls": calls,
            "tool_calls": tools,
            "input": per(prompt, calls),
            "cache_miss": 1 - per(given["cache_read"], prompt),
            "output": per(given["output"], calls),
            "model_speed": model_speed,
            "tool_speed": np.where(tools == 0, given["tool_time"], tool_speed),
            "queue": given["queue_time"],
            "person": given["person_time"],
            "gap": per(given["gap_time"], calls + tools + 1),
            "retry_rate": per(retries, calls + tools),
            "retry_depth": np.where(retries > 0, retries, np.nan),
            "redone": per(given["redone_calls"], retries),
            "back_off": per(given["back_off_time"], retries),
            "retry_time": per(given["retry_time"], retries),
        }
        # Rounded, or the fit's own error would pass for a change in runs that are otherwise alike.
        self.drivers["price"] = np.round(per(given["token_cost"], calls * self._call_cost(self.drivers)), 2)

    def with_baseline(self, restored: Collection[str]) -> dict[str, Floats]:
        """Recompute the metrics with these drivers taken from the baseline. NaN for a run that cannot say."""
        given, drivers = self._given, self.drivers
        then = drivers | {name: from_baseline(drivers[name], self._design) for name in restored}
        scale = {name: np.nan_to_num(per(then[name], drivers[name]), nan=1.0) for name in drivers}
        for name in {"model_speed", "tool_speed"}.intersection(restored):
            # A run with no call that was timed alone goes with the others of its stratum.
            usual = np.nan_to_num(per(*stratum_means(drivers[name], self._design)), nan=1.0)[self._design.strata]
            scale[name] = np.where(np.isnan(drivers[name]) & self._design.is_new, usual, scale[name])
        calls, tools = (given[name] * scale[name] for name in ("model_calls", "tool_calls"))
        model_time = scale["model_calls"] * scale["model_speed"]
        tool_time = scale["tool_calls"] * scale["tool_speed"]
        price = np.nan_to_num(per(self._call_cost(then), self._call_cost(drivers)), nan=1.0) * scale["price"]
        if _RETRY_DRIVERS.isdisjoint(restored):
            retry_cost = given["retry_cost"]
            retry_time = given["retry_time"] + given["retry_model_time"] * (model_time - 1)
            retry_time += given["retry_tool_time"] * (tool_time - 1)
        else:
            retry_cost, retry_time = (from_baseline(given[name], self._design) for name in ("retry_cost", "retry_time"))
        active = given["model_time"] * model_time + given["tool_time"] * tool_time + retry_time
        active += then["queue"] + then["gap"] * (calls + tools + 1)
        token_cost = given["token_cost"] * scale["model_calls"] * price
        metrics = self.metrics | {
            "latency": active + then["person"],
            "cost": token_cost + given["fees"] * scale["tool_calls"] + retry_cost,
        }
        if "active_latency" in metrics:
            metrics["active_latency"] = active
        if not _COUNT_DRIVERS.isdisjoint(restored):
            metrics |= {name: from_baseline(metrics[name], self._design) for name in ("steps", "retry_amplification")}
        return metrics

    def _separate_back_off(self, kind: str) -> Floats:
        """Return the time per call, from the calls that no unrecorded back-off is part of.

        What the others took beyond the usual is moved to the retries.
        """
        given = self._given
        calls, time = given[f"{kind}_calls"], given[f"{kind}_time"]
        blurred_calls, blurred_time = given[f"blurred_{kind}_calls"], given[f"blurred_{kind}_time"]
        speed = per(time - blurred_time, calls - blurred_calls)
        usual = own_side_means(speed, self._design)
        excess = np.nan_to_num(blurred_time - blurred_calls * usual)
        given[f"{kind}_time"] = time - excess
        for name in ("retry_time", f"retry_{kind}_time"):
            given[name] = given[name] + excess
        return np.where(np.isnan(usual), per(time, calls), speed)

    def _call_cost(self, drivers: dict[str, Floats]) -> Floats:
        uncached, cached, output = self._rates
        missed = np.nan_to_num(drivers["cache_miss"], nan=1.0)
        return np.asarray(drivers["input"] * (missed * uncached + (1 - missed) * cached) + drivers["output"] * output)


def _token_rates(runs: Runs) -> Floats:
    """Estimate what the runs paid for each kind of token. The usual ratios fill any gap."""
    given, models = runs.numbers, runs.labels["model"]
    tokens = np.column_stack((given["prompt"] - given["cache_read"], given["cache_read"], given["output"]))
    in_use = set(models[runs.is_new])
    usable = ~np.isnan(tokens.sum(axis=1)) & (given["token_cost"] > 0) & np.array([name in in_use for name in models])
    # In units of each run's cost, so that every run counts alike.
    shares = tokens[usable] * _USUAL_RATES / given["token_cost"][usable, None]
    if not shares.any():
        return _USUAL_RATES
    usual = 1 / shares.sum(axis=1).mean()
    shares *= usual
    pull = 1e-4 * len(shares) * np.eye(3)
    corrections = np.linalg.solve(shares.T @ shares + pull, shares.T @ (1 - shares.sum(axis=1)))
    return np.asarray(_USUAL_RATES * usual * np.clip(1 + corrections, 0.01, None))
