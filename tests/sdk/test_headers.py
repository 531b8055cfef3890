import pytest

import spanbook

TRACE, SPAN = "12345678901234567890123456789012", "1234567890123456"
VALID = f"00-{TRACE}-{SPAN}-01"


@pytest.mark.parametrize(
    "header", [VALID, f" \t{VALID}\t ", f"cc-{TRACE}-{SPAN}-01", f"cc-{TRACE}-{SPAN}-01-what-comes-later"]
)
def test_valid_parents_are_read(header):
    context = spanbook.extract({"TraceParent": header})
    assert (context.trace_id, context.span_id) == (TRACE, SPAN)


@pytest.mark.parametrize(
    "header",
    [
        f"ff-{TRACE}-{SPAN}-01",
        f"00-{'0' * 32}-{SPAN}-01",
        f"00-{TRACE}-{'0' * 16}-01",
        f"00-{'AB' * 16}-{SPAN}-01",
        f"{VALID}-more",
        f"cc-{TRACE}-{SPAN}-01.more",
        f"{VALID}\n",
        VALID[:-1],
        "",
    ],
)
def test_invalid_parents_are_ignored(header):
    assert spanbook.extract({"traceparent": header}) is None


def test_two_parents_mean_a_new_trace():
    assert spanbook.extract([(b"traceparent", VALID.encode())] * 2) is None
    assert spanbook.extract(None) is None


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["a=1, b=2", "", "c@d=3"], "a=1,b=2,c@d=3"),
        (["a=1,a=2"], "a=1"),
        (["a=1,B=2"], ""),
        (["a=1=2"], ""),
        ([f"k{n}=1" for n in range(32)], ",".join(f"k{n}=1" for n in range(32))),
        ([f"k{n}=1" for n in range(33)], ""),
    ],
)
def test_state_headers_combine(states, expected):
    assert spanbook.extract([("traceparent", VALID), *(("tracestate", each) for each in states)]).state == expected


def test_state_and_the_random_flag_are_passed_on(captured):
    parent = spanbook.extract({"traceparent": f"00-{TRACE}-{SPAN}-02", "tracestate": "a=1"})
    with spanbook.run("r", parent=parent), spanbook.step() as step:
        assert spanbook.inject() == {"traceparent": f"00-{TRACE}-{step.context.span_id}-02", "tracestate": "a=1"}
