"""Siblings are aligned in order, and the first difference is named."""

from functools import cache
from random import Random

import pytest
from support.replaying import program, record, replay
from support.spans import LONG_AFTER, TRACE, chat, root, span, tool, write_otlp

from spanbook.analysis import subsequence
from spanbook.analysis.diff import roots_of
from spanbook.analysis.run import Run
from spanbook.features.diff.diffing import Side, compare_sides

GOOD, BAD = ["wait", "find", "get", "wait", "refund"], ["wait", "wait", "find", "get", "refund"]


def compared(before, after):
    return compare_sides(*(Side(roots_of(Run(TRACE, spans, (), LONG_AFTER)), {}) for spans in (before, after)))


def in_turn(names, *, steps=False, results="", **given):
    """With `results`, every call but a wait has that result."""
    spans = [root(end=100 * len(names) + 10, **given)]
    for number, name in enumerate(names):
        at, parent = 100 * number, f"step {number + 1}" if steps else "root"
        if steps:
            spans += [
                span(parent, "step", at, at + 100),
                chat(f"c{number}", at, at + 40, parent, name="chat"),
            ]
        result = f"fp:0:{'' if name == 'wait' else results}"
        spans.append(tool(f"t{number}", at + 50, at + 90, parent, name=name, arguments=f"fp:0:{name}", result=result))
    return spans


def moved(result):
    return [change.path for change in result.changed if change.structural]


@pytest.mark.parametrize("results", ["", "other"])
@pytest.mark.parametrize("steps", [False, True])
def test_a_wait_that_comes_sooner_is_one_added_and_one_removed(steps, results):
    result = compared(in_turn(GOOD, steps=steps), in_turn(BAD, steps=steps, results=results))
    added, removed = ("root/step 2", "root/step 4") if steps else ("root/wait[2]", "root/wait[2]")
    assert (result.added[0], result.removed[0], moved(result)) == (added, removed, [])
    assert len(result.added) == len(result.removed) == (3 if steps else 1)
    assert (result.first_difference.path, result.first_difference.what) == (added, "added")


@pytest.mark.slow
def test_the_command_names_the_first_difference_and_not_the_verdict_that_followed(cli, tmp_path):
    files = [
        write_otlp(tmp_path / f"{verdict}.json", in_turn(names, verdict=verdict))
        for names, verdict in ((GOOD, "pass"), (BAD, "fail"))
    ]
    assert "First difference: root/wait[2] was added." in cli("diff", *files, code=1).out
    assert cli.json("diff", *files, code=1)["first_difference"]["what"] == "added"
    assert cli.json("diff", files[0], files[0])["first_difference"] is None


def test_a_changed_result_before_an_added_call_is_named_too():
    result = compared(in_turn(["find"]), in_turn(["find", "get"], results="other"))
    assert (result.first_difference.change.field, result.first_structural_difference.path) == ("result", "root/get")


@pytest.mark.parametrize("after", ["d a b c", "b c d a", "a c d b"])
def test_the_call_that_moved_is_blamed_and_not_those_that_it_passed(after):
    mover = {"d": "d", "b": "a", "a": "b"}[after[0]]
    assert moved(compared(in_turn("abcd"), in_turn(after.split()))) == [f"root/{mover}"]


def common_length(old, new):
    @cache
    def longest(a, b):
        if a == len(old) or b == len(new):
            return 0
        return 1 + longest(a + 1, b + 1) if old[a] == new[b] else max(longest(a + 1, b), longest(a, b + 1))

    return longest(0, 0)


@pytest.mark.parametrize("seed", range(4))
def test_repeated_calls_keep_their_order_and_as_many_are_paired_as_can_be(seed):
    chance = Random(seed)
    for _ in range(25):
        # Each name comes twice or more, so that none is surely one that moved.
        old, new = (
            chance.sample([*"aabbcc", *(extra := chance.choices("abc", k=chance.randrange(5)))], 6 + len(extra))
            for _ in "ab"
        )
        result = compared(in_turn(old), in_turn(new))
        rows = result.spans[1:]
        assert [row.name for row in rows if row.state != "added"] == old
        assert [row.name for row in rows if row.state != "removed"] == new
        assert (sum(row.state == "same" for row in rows), result.changed) == (common_length(old, new), [])


def rounds(plan, chance, extra=None):
    """Each round's calls run at once, and start and end in any order."""
    spans = [root(end=1000 * len(plan) + 1000)]
    for number, calls in enumerate(plan):
        at = 1000 * number
        spans.append(chat(f"c{number}", at, at + 50, name="chat"))
        spans += [tool("extra", at + 60, at + 70)] * (number == extra)
        for place, (name, query) in enumerate(calls):
            times = at + chance.uniform(100, 200), at + chance.uniform(300, 900)
            spans.append(
                tool(f"t{number} {place}", *times, name=name, arguments=f"fp:0:{query}", result=f"fp:0:{place}")
            )
    return spans


@pytest.mark.parametrize("seed", range(4))
def test_parallel_calls_in_any_order_are_no_difference_even_beside_an_insertion(seed):
    chance = Random(seed)
    for _ in range(20):
        plan = [[(chance.choice("abcd"), chance.randrange(3)) for _ in range(chance.randint(1, 6))] for _ in range(4)]
        assert compared(rounds(plan, chance), rounds(plan, chance)).first_difference is None
        result = compared(rounds(plan, chance), rounds(plan, chance, extra=chance.randrange(4)))
        assert (result.added, result.removed, result.changed) == (["root/extra"], [], [])


@pytest.mark.parametrize("names", ["a", "abc", "abcdefghijklmnopqrst"])
def test_a_pool_whose_jobs_take_other_times_is_no_difference(names):
    def pool(chance):
        free, spans = [0.0, 0.1, 0.2], [root(end=10_000)]
        for job in range(20):
            start = free.pop(free.index(min(free)))
            free.append(start + chance.uniform(10, 200))
            spans.append(tool(f"t{job}", start, free[-1], name=names[job % len(names)], arguments=f"fp:0:{job}"))
        return spans

    assert all(compared(pool(Random(seed)), pool(Random(-seed - 50))).first_difference is None for seed in range(15))


def aligned(old, new):
    """The pairs, and how many were weighed for them."""
    weighed = 0

    def weigh(a, b):
        nonlocal weighed
        weighed += 1
        return float(old[a] == new[b])

    return subsequence.heaviest_in_order(old, new, weigh), weighed


@pytest.mark.parametrize("kinds, block", [(3, 1), (10**9, 1), (10**9, 150)])
def test_long_sequences_lose_only_what_was_removed_in_work_that_grows_with_their_length(kinds, block):
    chance = Random(block)
    old = [chance.randrange(kinds) for _ in range(3000)]
    new = list(old)
    for place in (2700, 1900, 1000, 100):
        new[place : place + block] = [] if place % 200 else [-1] * 2 * block
    pairs, weighed = aligned(old, new)
    assert len(pairs) >= len(old) - 4 * block
    assert sorted(pairs) == sorted(pairs, key=lambda pair: pair[1])
    assert weighed < 150 * len(old)


def test_one_unique_call_that_moved_far_does_not_unpair_a_long_loop():
    old, new = [0, "ask", *[1, 2] * 500, 3], [4, *[1, 2] * 500, "ask", 5]
    assert len(aligned(old, new)[0]) == 1000


_CALLER = """
    @spanbook.tool
    def call(what):
        return 1

    with spanbook.run("agent"):
        {}
"""


@pytest.mark.slow
def test_a_replay_stops_at_the_first_difference(model, cli):
    record(program(_CALLER.format(f"list(map(call, {GOOD}))")))
    stop = replay(cli, program(_CALLER.format(f"list(map(call, {BAD}))")), status="diverged").stop
    assert stop["place"].startswith("tool call 2 ")


@pytest.mark.slow
def test_a_replay_aligns_the_lists_of_a_request(model, cli):
    record(program(_CALLER.format(f"call({GOOD})")))
    stop = replay(cli, program(_CALLER.format(f"call({BAD})")), status="diverged").stop
    shown = [(each["path"][-3:], each["recorded"], each["replayed"]) for each in stop["differences"]]
    assert shown == [("[1]", None, '"wait"'), ("[3]", '"wait"', None)]
