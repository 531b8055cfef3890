"""A seeded simulator of noisy agent traffic, with planted causes. Each seed gives a different kind of agent.

Nothing but the spans tells of a cause: no run has a `spanbook.version.*` label.
"""

from dataclasses import dataclass, field, replace
from random import Random

from spanbook.model.records import MILLISECOND, Event, Span

CAUSES = ("model", "prompt", "context", "tool_latency", "retry_policy", "cache", "queue")
# The ways in which each cause comes about. Each is a field of `Release`.
WAYS = {
    "model": ("slower_model", "dearer_model"),
    "prompt": ("longer_prompt", "wordier_prompt", "busier_prompt"),
    "context": ("more_documents", "more_history"),
    "tool_latency": ("slower_tool",),
    "retry_policy": ("replanning", "longer_back_off"),
    "cache": ("lost_cache",),
    "queue": ("longer_queue",),
}
T0 = 1_790_000_000 * 10**9
_PRICES = {"input": 3.0, "cache_read": 0.3, "output": 15.0}


@dataclass
class Kind:
    """One slice of the traffic."""

    name: str
    share: float
    turns: int
    system_tokens: int
    document_tokens: int
    output_tokens: int
    tool_ms: float
    failure_rate: float
    success_rate: float


@dataclass
class Release:
    """What is wrong with one slice. Zero is as in the baseline."""

    slower_model: float = 0
    dearer_model: float = 0
    longer_prompt: float = 0
    wordier_prompt: float = 0
    busier_prompt: float = 0
    more_documents: float = 0
    more_history: float = 0
    slower_tool: float = 0
    replanning: float = 0
    longer_back_off: float = 0
    # The share of model calls that are retried, each after a second.
    model_retries: float = 0
    lost_cache: float = 0
    longer_queue: float = 0
    # The share of runs that lose some of their telemetry, and what: `usage`, `parents` or `spans`.
    lossy: float = 0
    loses: str = ""
    success_fall: float = 0
    # A new system text that changes nothing else.
    reworded: bool = False


@dataclass
class World:
    seed: int
    kinds: list[Kind] = field(default_factory=list)

    def __post_init__(self):
        chance = Random(f"world {self.seed}")
        self.sigma = chance.uniform(0.2, 0.6)
        self.freak_rate = chance.choice((0, 0.01, 0.02))
        self.ms_per_input_token = chance.choice((0, 0.05, 0.2))
        self.ms_per_output_token = chance.choice((0, 4, 12))
        self.queue_ms = chance.choice((0, 30, 200))
        self.retries_as_events = chance.random() < 0.3
        self.has_steps = chance.random() < 0.6
        self.searches = chance.choice((0, 0, 2))
        self.kinds = [
            Kind(
                f"slice-{number}",
                chance.uniform(1, 2),
                chance.randint(1, 3),
                chance.randint(2000, 6000),
                chance.randint(200, 1200),
                chance.randint(30, 120),
                chance.uniform(100, 900),
                chance.uniform(0.15, 0.4),
                chance.uniform(0.8, 0.98),
            )
            for number in range(chance.randint(3, 5))
        ]
        self.target = chance.choice(self.kinds)
        # Whether a `retry` event says how long the next attempt was put off.
        self.states_delay = chance.random() < 0.5
        # Whether the spans give the size of a prompt's parts, as they do if its messages were seen.
        self.states_sizes = chance.random() < 0.5

    def plant(self, cause, chance, kind=None, release=None, way=None):
        """Worsen a slice's mean latency or cost by 40 to 100%. Losing the cache can only do so much."""
        kind, way, wanted = kind or self.target, way or chance.choice(WAYS[cause]), chance.uniform(0.4, 1)
        before, after = (self._means(kind, Release(**{way: size})) for size in (0, 1))
        size = wanted / max(new / old - 1 for old, new in zip(before, after, strict=True))
        return replace(release or Release(), **{way: min(size, 1) if way == "lost_cache" else size})

    def heavier_mix(self):
        """Shares under which the slice that takes longest is most of the traffic."""
        slowest = max(self.kinds, key=lambda kind: self._means(kind, Release())[0])
        return slowest.name, [kind.share * (12 if kind is slowest else 1) for kind in self.kinds]

    def spans(self, name, runs, releases=None, shares=None, *, scenarios=0):
        """`releases` maps a slice to what is wrong with it. With `scenarios`, each run is of one of that many."""
        chance = Random(f"{self.seed} {name}")
        resource = {"service.name": "simulated", "service.version": name}
        spans = []
        for number in range(runs):
            fixed = Random(f"{self.seed} scenario {number % scenarios}") if scenarios else chance
            [kind] = fixed.choices(self.kinds, shares or [each.share for each in self.kinds])
            run = _Run(self, kind, (releases or {}).get(kind.name, Release()), chance, fixed.lognormvariate(0, 0.4))
            labels = {"spanbook.scenario": f"scenario-{number % scenarios}"} if scenarios else {}
            spans += run.record(T0 + number * 60 * 10**9, resource, labels)
        return spans

    def _means(self, kind, release):
        runs = [_Run(self, kind, release, Random(number), 1) for number in range(120)]
        return sum(run.now for run in runs), sum(run.usd for run in runs)


class _Run:
    def __init__(self, world, kind, release, chance, size):
        self.world, self.kind, self.release, self.chance = world, kind, release, chance
        self.now = self.usd = 0.0
        self.parts = []
        self.load = chance.lognormvariate(0, 0.15)
        self.prompt = kind.document_tokens * size * (1 + release.more_documents)
        self.passed = chance.random() < kind.success_rate - release.success_fall
        queue = world.queue_ms + release.longer_queue * 1000
        if wait := self._noisy(queue):
            self._add("wait", "queue", wait, {})
        extra, odds = divmod(release.busier_prompt, 1)
        turns = kind.turns + (chance.random() < 0.3) + int(extra) + (chance.random() < odds)
        for _ in range(turns):
            step = self._add("step", "step", 0, {}) if world.has_steps else None
            self._chat(step)
            self._search(step)
            self._tool(step)
            if step:
                step[3] = self.now
        self._chat(None)

    def _noisy(self, milliseconds):
        chance, world = self.chance, self.world
        freak = chance.uniform(3, 10)
        freak = freak if chance.random() < world.freak_rate else 1
        return milliseconds * self.load * chance.lognormvariate(0, world.sigma) * freak

    def _add(self, kind, name, milliseconds, attributes, parent=None):
        part = [kind, name, self.now + 1, self.now + 1 + milliseconds, attributes, parent, []]
        self.parts.append(part)
        self.now = part[3]
        return part

    def _chat(self, parent, scale=1.0):
        world, kind, release = self.world, self.kind, self.release
        output = round(kind.output_tokens * self.chance.lognormvariate(0, 0.3) * (1 + release.wordier_prompt) * scale)
        prompt = round(kind.system_tokens + self.prompt + release.longer_prompt * 1000)
        hit = self.chance.random() < 0.95 * (1 - release.lost_cache)
        cached = kind.system_tokens if hit else 0
        time = 400 * scale + (prompt - cached) * world.ms_per_input_token + output * world.ms_per_output_token
        tokens = {"input": prompt - cached, "cache_read": cached, "output": output}
        usd = sum(_PRICES[name] * count for name, count in tokens.items()) / 1e6 * (1 + release.dearer_model)
        prompts = release.longer_prompt or release.wordier_prompt or release.busier_prompt
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "sim-large" if release.dearer_model else "sim-small",
            "gen_ai.system_instructions": "changed" if prompts else "reworded" if release.reworded else "usual",
            "gen_ai.usage.input_tokens": prompt,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.output_tokens": output,
            "spanbook.usage.reported_usd": usd,
        }
        if world.states_sizes:
            attributes["spanbook.prompt.system_bytes"] = round(4.5 * (prompt - self.prompt))
            attributes["spanbook.prompt.context_bytes"] = round(3 * self.prompt)
        call = self._add("llm", "chat", self._noisy(time) * (1 + release.slower_model), attributes, parent)
        if release.model_retries and self.chance.random() < release.model_retries:
            call[6].append((call[2] + 50, 1000))
            call[3] = self.now = self.now + 1050
        self.usd += usd
        self.prompt += output + 100 + release.more_history * 1000

    def _search(self, parent):
        start = end = self.now
        for _ in range(self.world.searches):
            self.now = start
            end = max(end, self._add("retrieval", "search", self._noisy(120), {}, parent)[3])
        self.now = end

    def _tool(self, parent):
        release, whole = self.release, None
        for attempt in range(1, 4):
            time = self._noisy(self.kind.tool_ms) * (1 + release.slower_tool)
            failed = attempt < 3 and self.chance.random() < self.kind.failure_rate
            if whole:
                whole[3] = self.now = self.now + 1 + time
            elif self.world.retries_as_events:
                whole = self._add("tool", "lookup", time, {}, parent)
            else:
                outcome = {"error.type": "timeout"} if failed else {}
                self._add("tool", "lookup", time, {"spanbook.attempt": attempt, **outcome}, parent)
            if not failed:
                return
            delay = (50 * attempt + release.longer_back_off * 1000) * self.chance.uniform(0.5, 1.5)
            if whole:
                whole[6].append((self.now, delay))
                self.now += delay
            else:
                self._add("wait", "back-off", delay, {}, parent)
            if release.replanning:
                self._chat(whole or parent, release.replanning)

    def record(self, start_ns, resource, labels):
        chance, release = self.chance, self.release
        trace_id, root_id = chance.randbytes(16).hex(), chance.randbytes(8).hex()
        ids = {id(part): chance.randbytes(8).hex() for part in self.parts}
        loses = release.loses if chance.random() < release.lossy else ""

        def at(milliseconds):
            return start_ns + round(milliseconds * MILLISECOND)

        labels = labels | {"spanbook.slice": self.kind.name, "spanbook.verdict": "pass" if self.passed else "fail"}
        spans = [Span(trace_id, root_id, None, "agent", "run", start_ns, labels, at(self.now + 2), resource=resource)]
        for part in self.parts:
            kind, name, start, end, attributes, parent, retries = part
            parent_id = ids[id(parent)] if parent else root_id
            if loses == "usage":
                attributes = {key: value for key, value in attributes.items() if ".usage." not in key}
            elif loses == "parents" and kind == "llm":
                parent_id = "f" * 16
            elif loses == "spans" and kind in ("llm", "tool") and not retries and chance.random() < 0.7:
                continue
            events = tuple(
                Event("retry", at(time), {"spanbook.retry.delay_ms": delay} if self.world.states_delay else {})
                for time, delay in retries
            )
            status = "error" if "error.type" in attributes else "ok"
            span = Span(trace_id, ids[id(part)], parent_id, name, kind, at(start), attributes, at(end), status)
            span.events, span.resource = events, resource
            spans.append(span)
        return spans


def trial(world, case):
    """The arguments of `World.spans` for a case, and the slices that it makes worse."""
    chance, target = Random(f"{world.seed} {case}"), world.target.name
    if case == "no change":
        return {}, []
    if case == "traffic_mix":
        heavier, shares = world.heavier_mix()
        return {"shares": shares}, [heavier]
    if case == "two causes":
        first, second = chance.sample(CAUSES, 2)
        other = chance.choice(world.kinds) if chance.random() < 0.5 else world.target
        releases = {target: world.plant(first, chance)}
        releases[other.name] = world.plant(second, chance, other, releases.get(other.name))
        return {"releases": releases}, sorted(releases)
    if case == "missing telemetry":
        lost = {"lossy": chance.uniform(0.35, 0.8), "loses": chance.choice(("usage", "parents", "spans"))}
        return {"releases": {target: replace(world.plant(chance.choice(CAUSES), chance), **lost)}}, [target]
    # Half the time, every slice also gets a harmless new system text, which must not be blamed.
    decoy = Release(reworded=case != "prompt" and chance.random() < 0.5)
    releases = {kind.name: decoy for kind in world.kinds} | {target: world.plant(case, chance, release=decoy)}
    return {"releases": releases}, [target]
