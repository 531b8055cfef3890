"""A seeded simulator of unlabelled production traffic, with planted incidents. Each seed is another product.

It has daily and weekly cycles, growth, sessions, long tails, drifting providers, blips of errors and a nightly batch.
The traffic is drawn as arrays. Those become spans, or, where many trials are wanted, the rows of the tables.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field

import duckdb
import numpy as np

from spanbook.features.incidents.finding import find_incidents
from spanbook.features.shared.filters import RunFilter
from spanbook.model.records import Score, Span
from spanbook.privacy.keys import load_secret
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings
from spanbook.storage.parquet.manifest import Manifest
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.schema import columns, literal
from spanbook.storage.snapshot import ALL_VIEWS

HOUR, DAY = 3600, 86400
# A Monday, in seconds.
MONDAY = 1_789_948_800
HOSTS, MODELS, TOOLS = ("api.north.test", "api.south.test"), ("large", "small"), ("search", "fetch", "lookup")
KINDS = (
    "longer_prompts", "refusing_host", "empty_results", "heavy_user", "dear_user", "slow_model", "failing_tool",
    "lost_cache", "bad_release", "silence", "lost_usage", "falling_score",
)  # fmt: skip
# The metric that each is found by, unless its culprit says more.
_METRICS = {"lost_cache": "cache_hits", "silence": "traffic", "lost_usage": "telemetry", "falling_score": "score:stars"}


@dataclass
class Planted:
    kind: str
    start: float
    end: float
    where: dict = field(default_factory=dict)

    def covers(self, times):
        return (times >= self.start) & (times < self.end)

    def is_named_by(self, incident):
        if self.kind in _METRICS:
            return incident.metric == _METRICS[self.kind] and not incident.where.keys() - {"release"}
        return self.where.items() <= incident.where.items()

    def is_timed_by(self, incident):
        return abs(incident.start.timestamp() - self.start) <= HOUR


class World:
    """Draws the traffic. An incident begins in busy hours, and its culprit has runs in most of them."""

    def __init__(self, seed, kinds=(), *, runs=None, days=None, users=None, start=None):
        self.chance = chance = np.random.default_rng(seed)
        self.days = days or int(chance.choice((2, 3, 7, 7, 14)))
        self.size = runs or int(max(4000, self.days * chance.uniform(1200, 2400)))
        self.users = users or int(chance.choice((40, 300, 3000)))
        self.start = start or MONDAY + int(chance.integers(7 * DAY))
        self.end = self.start + self.days * DAY
        self.peak, self.night = chance.uniform(0, DAY), chance.uniform(0.03, 0.5)
        self.weekend, self.growth = chance.uniform(0.3, 1), chance.uniform(1, 1.05)
        self.customer_shares = _shares(40, chance.uniform(0, 1))
        onset = self._onset()
        self.planted = [
            self._plant(kind, onset + number * chance.uniform(0, HOUR)) for number, kind in enumerate(kinds)
        ]
        self._draw_runs()
        self._draw_calls()

    def busyness(self, times):
        daily = self.night + (1 - self.night) * ((1 + np.cos(2 * np.pi * (times - self.peak) / DAY)) / 2) ** 1.5
        is_weekend = (times - MONDAY - self.peak + DAY / 2) // DAY % 7 >= 5
        return daily * np.where(is_weekend, self.weekend, 1) * self.growth ** ((times - self.start) / DAY)

    def _onset(self):
        times = self.chance.uniform(self.start + 0.4 * self.days * DAY, self.end - 5 * HOUR, 200)
        busy = np.minimum(self.busyness(times), self.busyness(times + 3 * HOUR))
        return float(self.chance.choice(times[busy >= np.quantile(busy, 0.7)]))

    def _plant(self, kind, start):
        chance = self.chance
        lasts = kind == "bad_release" or (kind != "silence" and chance.random() < 0.4)
        hours = chance.uniform(1.5, 4) if kind == "silence" else chance.uniform(4, 12)
        where = {
            "longer_prompts": {"customer": f"customer-{chance.integers(4)}"},
            "refusing_host": {"host": str(chance.choice(HOSTS)), "error": "429"},
            "empty_results": {"tool": "search"},
            "heavy_user": {"user": f"user-{chance.integers(5, self.users + 5)}"},
            "dear_user": {"user": f"user-{chance.integers(5, self.users + 5)}"},
            "slow_model": {"model": str(chance.choice(MODELS))},
            "failing_tool": {"tool": str(chance.choice(TOOLS[1:])), "error": "ConnectionError"},
            "bad_release": {"release": "bad"},
        }
        return Planted(kind, start, self.end + DAY if lasts else start + hours * HOUR, where.get(kind, {}))

    def _during(self, kind, times):
        """Mark the times in the incident of this kind, and return its culprit."""
        for each in self.planted:
            if each.kind == kind:
                return each.covers(times), next(iter(each.where.values()), None)
        return np.zeros(len(times), dtype=bool), None

    def _draw_runs(self):
        chance, length = self.chance, self.chance.choice((1, 1.5, 2))
        minutes = np.arange(self.start, self.end, 60)
        weights, sessions = self.busyness(minutes), int(self.size / length)
        begun = chance.choice(minutes, sessions, p=weights / weights.sum()) + chance.uniform(0, 60, sessions)
        session = np.repeat(np.arange(sessions), chance.geometric(1 / length, sessions))
        turn = np.arange(len(session)) - np.searchsorted(session, session)
        times = begun[session] + turn * chance.uniform(30, 200, sessions)[session]
        user = chance.choice(self.users, sessions, p=_shares(self.users, chance.uniform(0.3, 1)))[session]
        customer = chance.choice(40, sessions, p=self.customer_shares)[session]
        size = chance.lognormal(0, 0.3, sessions)[session] * chance.lognormal(0, 0.3, 40)[customer]
        parts = [(times, user, customer, size)]
        if chance.random() < 0.4:
            nights = np.arange(self.start - DAY, self.end + DAY, DAY) // DAY * DAY + self.peak + DAY / 2
            batch = np.repeat(nights, self.size // self.days // 25)
            parts.append(_burst(batch + chance.uniform(0, HOUR, len(batch)), self.users + 9, 39, 3))
        for each in self.planted:
            if size := {"heavy_user": 1, "dear_user": 3}.get(each.kind):
                # About 39% of the spend, at times when the others are at least as busy as on average.
                during = minutes[each.covers(minutes)]
                others = np.maximum(self.busyness(during), weights.mean()) / weights.sum() * self.size
                times = np.repeat(during, chance.poisson(others * 0.75 / size**0.8))
                times = times + chance.uniform(0, 60, len(times))
                parts.append(_burst(times, int(each.where["user"][5:]), chance.integers(40, size=len(times)), size))
        times, user, customer, size = (np.concatenate(column) for column in zip(*parts, strict=True))
        kept = np.flatnonzero((times >= self.start) & (times < self.end) & ~self._during("silence", times)[0])
        kept = kept[np.argsort(times[kept])]
        self.times, self.user, self.customer, self.prompt_size = times[kept], user[kept], customer[kept], size[kept]

    def _draw_calls(self):
        chance, times, runs = self.chance, self.times, len(self.times)
        grown, customer = self._during("longer_prompts", times)
        size = self.prompt_size * np.where(grown & (self.customer == int((customer or "-0").split("-")[1])), 8, 1)
        size = (
            size
            * chance.lognormal(0, 0.4, runs)
            * np.where(chance.random(runs) < 0.01, 1 + 5 * chance.pareto(2, runs), 1)
        )
        self.is_bad = self._during("bad_release", times)[0]
        self.release = np.where(self.is_bad, 9, (times - self.start) // (chance.uniform(1, 5) * DAY) % 9).astype(int)
        self.loops = chance.random(runs) < np.where(self.is_bad, 0.35, chance.uniform(0.002, 0.02))
        turns = np.where(self.loops, 10, chance.geometric(0.55, runs) + 1)
        self.run = run = np.repeat(np.arange(runs), turns)
        at, calls = times[run], len(run)
        self.turn = np.arange(calls) - np.searchsorted(run, run)
        self.host = (chance.random(runs) < 0.4).astype(int)[run]
        self.model = (chance.random(runs) < 0.35).astype(int)[run]
        self.input = (1500 * size[run] * (1 + 0.15 * self.turn)).astype(int)
        self.output = np.ceil(chance.lognormal(4.5, 0.8, calls)).astype(int)
        hits = chance.random(calls) < np.where(self._during("lost_cache", at)[0], 0.02, chance.uniform(0.6, 0.9))
        self.cached = (self.input * hits * 0.8).astype(int)

        hours = ((at - self.start) // HOUR).astype(int)
        drift = np.convolve(chance.normal(0, 0.04, hours.max() + 6), np.ones(6), "valid")[hours]
        load = 1 + chance.uniform(0, 0.4) * self.busyness(at) / self.busyness(at).max()
        is_slow, model = self._during("slow_model", at)
        slowness = np.where(is_slow & (np.array(MODELS)[self.model] == model), 3, 1) * np.exp(drift) * load
        self.seconds = (0.4 + self.output / 90 + self.input / 4e4) * slowness * _long_tailed(chance, calls)
        blips = (chance.random(self.days * 1440) < 0.002)[((at - self.start) // 60).astype(int)]
        is_refusing, host = self._during("refusing_host", at)
        self.refused = is_refusing & (np.array(HOSTS)[self.host] == host) & (chance.random(calls) < 0.5)
        self.failed = self.refused | (chance.random(calls) < np.where(blips, 0.3, chance.uniform(0, 0.015)))
        self.metered = ~self.failed & ~self._during("lost_usage", at)[0]

        # Each model call but the last asks for a tool. A tool that fails mostly does so for the whole run.
        self.has_tool = self.turn < turns[run] - 1
        self.tool = np.where(
            self.loops[run], chance.integers(3, size=runs)[run], chance.choice(3, calls, p=(0.5, 0.3, 0.2))
        )
        is_failing, tool = self._during("failing_tool", at)
        self.cut_off = is_failing & (np.array(TOOLS)[self.tool] == tool) & (chance.random(calls) < 0.7)
        self.tool_failed = self.cut_off | (chance.random((runs, 3)) < chance.uniform(0, 0.08, 3))[run, self.tool]
        self.tool_seconds = 0.3 * (1 + self.tool) * _long_tailed(chance, calls)
        is_empty = (chance.random(calls) < chance.uniform(0, 0.15)) | self._during("empty_results", at)[0]
        # A search finds much, or nothing. A lookup has only three answers.
        results = (
            np.where(is_empty, 0, chance.integers(1, 10**6, calls)),
            chance.zipf(1.3, calls) % 10**6,
            chance.integers(1, 4, calls),
        )
        self.result = np.choose(self.tool, results)
        self.stopped = np.bincount(run, self.failed) * chance.random(runs) > 0.6
        stars = chance.normal(np.where(self._during("falling_score", times)[0], 2.2, 4.2), 1)
        self.stars = np.where(chance.random(runs) < 0.5, np.clip(stars.round(), 1, 5), 0).astype(int)

    def store_in(self, store):
        redactor = Redactor(store.settings, load_secret(store.settings))
        store.add([redactor.record(record) for record in self.records()])

    def records(self):
        """Yield the spans, as an SDK would make them, and the scores."""
        ends = np.searchsorted(self.run, np.arange(len(self.times) + 1))
        for run, began in enumerate(self.times.tolist()):
            trace, spans, now = f"{run + 1:032x}"[::-1], [], began
            resource = {"service.name": "support", "service.version": _release_name(self.release[run])}

            def add(kind, name, start, end, attributes, error=None, trace=trace, spans=spans, resource=resource):
                is_root = kind == "run"
                ids = trace, "f" * 16 if is_root else f"{len(spans) + 1:016x}", None if is_root else "f" * 16
                span = Span(*ids, name, kind, int(start * 1e9), attributes, int(end * 1e9), resource=resource)
                if error:
                    span.status, span.attributes["error.type"] = "error", error
                spans.append(span)
                return end

            for call in range(ends[run], ends[run + 1]):
                error = ("429" if self.refused[call] else "500") if self.failed[call] else None
                now = add("llm", "chat", now, now + float(self.seconds[call]), self._model_call(call), error)
                if self.has_tool[call]:
                    error = (
                        ("ConnectionError" if self.cut_off[call] else "ValueError") if self.tool_failed[call] else None
                    )
                    now = add("tool", "tool", now, now + float(self.tool_seconds[call]), self._tool_call(call), error)
            stop = "max_steps" if self.loops[run] else "error" if self.stopped[run] else "done"
            who = {"user.id": f"user-{self.user[run]}", "customer": f"customer-{self.customer[run]}"}
            add("run", "support", began, now, who | {"spanbook.stop_reason": stop})
            yield from spans
            if self.stars[run]:
                yield Score(trace, "stars", int(now * 1e9), float(self.stars[run]))

    def _model_call(self, call):
        model = {
            "gen_ai.request.model": ("gpt-4.1", "gpt-4.1-mini")[self.model[call]],
            "server.address": HOSTS[self.host[call]],
        }
        usage = {"input_tokens": self.input, "output_tokens": self.output, "cache_read.input_tokens": self.cached}
        usage = {f"gen_ai.usage.{name}": int(values[call]) for name, values in usage.items() if self.metered[call]}
        return {"gen_ai.operation.name": "chat"} | model | usage

    def _tool_call(self, call):
        result = f'["page {self.result[call]}"]' if self.result[call] else "[]"
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": TOOLS[self.tool[call]]}
        return attributes | ({} if self.tool_failed[call] else {"gen_ai.tool.call.result": result})

    def define_tables(self, connection):
        """Define the rows that the spans would give, as the views `simulated_runs` and so on."""
        of_calls = "run turn host model input output cached seconds refused failed metered has_tool tool cut_off"
        drawn = {name: getattr(self, name) for name in f"{of_calls} tool_failed tool_seconds result".split()}
        connection.register("turns", drawn | {"began": self.times[self.run]})
        of_runs = ("times", "user", "customer", "release", "loops", "stopped", "stars")
        connection.register(
            "drawn", {name: getattr(self, name) for name in of_runs} | {"run": np.arange(len(self.times))}
        )
        cost = "((input - cached) * 2000 + cached * 500 + output * 8000) // (1 + 4 * model)"
        usage = {
            "uncached_input": "input - cached",
            "cache_read": "cached",
            "cache_write": "0",
            "output": "output",
            "cost_nanos": cost,
        }
        usage = {name: f"CASE WHEN metered THEN {sql} END" for name, sql in usage.items()}
        call = {"run": "md5(run::VARCHAR)", "span_id": "turn::VARCHAR", "start_ns": "(began + turn) * 1e9"}
        model_call = call | usage | {
            "kind": "'llm'", "name": f"{list(MODELS)}[model + 1]", "route": f"{list(HOSTS)}[host + 1]",
            "duration_ns": "seconds * 1e9", "failed": "failed", "metered": "metered", "billable": "NOT failed",
            "error_type": "CASE WHEN refused THEN '429' WHEN failed THEN '500' END",
        }  # fmt: skip
        tool_call = call | {
            "kind": "'tool'", "name": f"{list(TOOLS)}[tool + 1]", "duration_ns": "tool_seconds * 1e9",
            "failed": "tool_failed", "result_mark": "CASE WHEN NOT tool_failed THEN hash(result) % 1024 END",
            "error_type": "CASE WHEN cut_off THEN 'ConnectionError' WHEN tool_failed THEN 'ValueError' END",
        }  # fmt: skip
        totals = {name: f"sum({sql})" for name, sql in usage.items()} | {
            "duration_ns": "sum(seconds + tool_seconds * has_tool::INT) * 1e9", "llm_calls": "count(*)",
            "llm_errors": "count_if(failed)", "billable_calls": "count_if(NOT failed)",
            "metered_calls": "count_if(metered)", "complete": "bool_and(metered OR failed)",
            "tool_calls": "count_if(has_tool)", "tool_errors": "count_if(has_tool AND tool_failed)",
            "model": f"{list(MODELS)}[min(model) + 1]",
        }  # fmt: skip
        run = {name: f"totals.{name}" for name in totals} | {
            "run": "md5(run::VARCHAR)", "is_run": "true", "name": "'support'", "start_ns": "times * 1e9",
            "ended": "true",
            "stop_reason": "CASE WHEN loops THEN 'max_steps' WHEN stopped THEN 'error' ELSE 'done' END",
            "service": "'support'", "release": "CASE release WHEN 9 THEN 'bad' ELSE 'v' || release END",
            "user": "'user-' || drawn.user", "attributes": """'{"customer":"customer-' || customer || '"}'""",
            "codes": "list_filter([CASE WHEN loops THEN 'spinning' END,"
            " CASE WHEN loops OR stopped THEN 'abnormal_stop' END,"
            " CASE WHEN tool_errors > 1 THEN 'tool_failure' END], lambda code: code IS NOT NULL)",
        }  # fmt: skip
        score = {"run": "md5(run::VARCHAR)", "name": "'stars'", "time_ns": "times * 1e9", "value": "stars"}
        sums = ", ".join(f"{sql} AS {name}" for name, sql in totals.items())
        queries = {
            "calls": f"{_select('calls', model_call)} FROM turns "
            f"UNION ALL {_select('calls', tool_call)} FROM turns WHERE has_tool",
            "runs": f"{_select('runs', run)} FROM drawn "
            f"JOIN (SELECT run, {sums} FROM turns GROUP BY run) AS totals USING (run)",
            "scores": f"{_select('scores', score)} FROM drawn WHERE stars > 0",
            "spans": f"{_select('spans', {})} WHERE false",
        }
        for table, query in queries.items():
            connection.execute(f"CREATE VIEW simulated_{table} AS {query}")

    @contextmanager
    def tables(self):
        """Open the rows in memory, which is a hundred times as quick as storing the spans."""
        with duckdb.connect(config={"threads": 1}) as connection:
            self.define_tables(connection)
            for table in ("runs", "calls", "scores", "spans"):
                connection.execute(f"CREATE TABLE {table} AS FROM simulated_{table}")
            connection.execute("CREATE VIEW annotations AS FROM scores; CREATE VIEW traces AS FROM runs")
            connection.execute(f"CREATE VIEW content AS {_select('content', {})} WHERE false")
            yield _InMemory("", Manifest(), connection)


class _InMemory(ParquetSnapshot):
    def with_views(self, sql, view=None):
        return sql

    def most_rows(self, view):
        return self.rows(f"SELECT count(*) FROM {ALL_VIEWS[view][0]}")[0][0]


def _select(table, given):
    values = (
        (given.get(each.name, "NULL" if each.default is None else literal(each.default)), each)
        for each in columns(table)
    )
    return "SELECT " + ", ".join(f'({sql})::{each.sql_type} AS "{each.name}"' for sql, each in values)


def _release_name(number):
    return "bad" if number == 9 else f"v{number}"


def _shares(count, skew):
    weights = np.arange(1, count + 1) ** -skew
    return weights / weights.sum()


def _burst(times, user, customer, size):
    return times, *(np.broadcast_to(each, len(times)) for each in (user, customer, size))


def _long_tailed(chance, count):
    return chance.lognormal(0, 0.4, count) * np.where(chance.random(count) < 0.02, 1 + 5 * chance.pareto(1.5, count), 1)


def verdict(planted, incidents):
    """Judge a scan's incidents against those that were planted."""
    named = [next((each for each in incidents if one.is_named_by(each)), None) for one in planted]
    if None in named:
        return "missed" if len(incidents) < len(planted) else "wrong culprit"
    if len(incidents) > len(planted):
        return "one too many"
    return "right" if all(map(Planted.is_timed_by, planted, named)) else "onset off"


def trial(seed, kinds, **shape):
    world = World(seed, kinds, **shape)
    with world.tables() as tables:
        result = find_incidents(tables, RunFilter(), Settings(home="", key="simulated"), now_ns=world.end * 10**9)
    return verdict(world.planted, result.incidents)
