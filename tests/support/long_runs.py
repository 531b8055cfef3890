"""Runs of about `n` spans, in shapes that tempt a search through all of them for each."""

from support.spans import chat, retry, root, span, tool


def _chain(n, make):
    return [root(0, 2 * n + 2), *(make(f"s{i}", i + 1, 2 * n - i, f"s{i - 1}" if i else "root") for i in range(n))]


def parallel_tools(n):
    return [root(0, 3 * n), *(tool(f"t{i}", i, i + n, name="search") for i in range(n))]


def parallel_branches(n):
    steps = [span(f"s{i}", "step", i, i + n) for i in range(n // 2)]
    return [root(0, 3 * n), *steps, *(chat(f"c{i}", n, n + 1, f"s{i}") for i in range(n // 2))]


def parallel_retries(n):
    events = [(retry(i + 1, **{"spanbook.retry.delay_ms": 1}),) for i in range(n)]
    return [root(0, 3 * n), *((chat, tool)[i % 2](f"t{i}", i, i + n, events=events[i]) for i in range(n))]


def nested_agents(n):
    return _chain(n, lambda label, start, end, parent: span(label, "agent", start, end, parent))


def nested_tools(n):
    return _chain(n, lambda *place: tool(*place, name="search", status="error"))


def nested_model_calls(n):
    return _chain(n, chat)


def wrappers_with_a_call_each(n):
    wrappers = _chain(n // 2, lambda *place: chat(*place, input=None, output=None))
    return [*wrappers, *(chat(f"c{i}", i + 1, i + 2, f"s{i}", response=f"resp_{i:012}") for i in range(n // 2))]


def wrappers_with_a_failure_each(n):
    wrappers = _chain(n // 2, lambda *place: chat(*place, input=None, output=None, status="error"))
    return [*wrappers, *(chat(f"c{i}", i + 1, i + 2, f"s{i}", status="error") for i in range(n // 2))]


def copies_far_below(n):
    depth = n // 3
    places = (("root", "framework"), (f"s{depth - 1}", "client"))
    return nested_agents(depth) + [
        chat(f"{scope}{i}", depth, depth + 1, parent, response=f"resp_{i:012}", scope=scope)
        for i in range(depth)
        for parent, scope in places
    ]


def two_sources_at_once(n):
    calls = (chat(f"c{i}", i, i + n, input=100 + i, scope=f"source {i % 2}") for i in range(n))
    return [root(0, 3 * n), *calls]


def two_sources_nested(n):
    return _chain(n, lambda label, *place: tool(label, *place, name="search", call_id=label, scope=str(place[0] % 2)))


def one_response_id(n):
    return [root(0, n), *(chat(f"c{i}", i, i + 1, response="resp_123456789012") for i in range(n))]


def stream_ends(n):
    requests = (chat(f"c{i}", i, i + 1, input=None, output=None) for i in range(n // 2))
    ends = (chat(f"e{i}", n + i, n + i, **{"spanbook.end_only": True}) for i in range(n // 2))
    return [root(0, 2 * n), *requests, *ends]


def numbered_attempts(n):
    return [root(0, n), *(tool(f"t{i}", i, i + 1, name="search", attempt=i + 1, status="error") for i in range(n))]


def unanswered_requests(n):
    return [root(0, n), *(chat(f"c{i}", i, i + 1, requests=[[f"id{i}", "search"]], answers=["x"]) for i in range(n))]


def inferred_tools(n):
    tools = (tool(f"t{i}", i // 2, i // 2 + n, name="search", inferred=i % 2 or None) for i in range(n))
    return [root(0, 2 * n), *tools]


def one_repeated_call(n):
    return [root(0, n), *(tool(f"t{i}", i, i + 1, name="get", arguments=str(i // 3 % 2), result="r") for i in range(n))]


def orphans(n):
    return [root(0, n), *(tool(f"t{i}", i, None, f"lost{i}") for i in range(n))]


def own_parents(n):
    return [root(0, n), *(tool(f"t{i}", i, i + 1, f"t{i}") for i in range(n))]


def one_span_id(n):
    return [root(0, n), *(tool("t", i, i + 1) for i in range(n))]


def dependencies_backwards(n):
    return [root(0, n), *(tool(f"t{i}", i, i + 1, after=[f"t{(i + 1) % n}"]) for i in range(n))]


def many_roots(n):
    return [span(f"r{i}", "run", i, i + 1, None) for i in range(n)]


SHAPES = [
    each for name, each in list(globals().items()) if getattr(each, "__module__", "") == __name__ and name[0] != "_"
]
