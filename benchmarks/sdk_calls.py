"""The part of interfaces.py that runs in a traced program. It prints the CPU seconds of each call, as JSON."""

import json
import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from inspect import isfunction
from random import Random

from shapes import long_prompt

import spanbook

HEADERS = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
ONCE = ("init", "open", "shutdown")


def _entered(make):
    def call(text):
        with make(text):
            pass

    return call


def _model_call(text):
    with spanbook.llm("gpt-4.1-mini", messages=[{"role": "user", "content": text}]) as call:
        call.first_token()
        call.response("ok", finish_reason="stop")
        call.usage(input=100, output=10)


def _tool_call(text):
    with spanbook.tool("search", arguments={"query": text}) as call:
        call.retry("timeout", delay=0)
        call.result(text)


def _decision(make):
    def call(text):
        with make("budget") as span:
            span.decide("deny", text)

    return call


def _verification(text):
    with spanbook.verifier("tests") as verifier:
        verifier.verdict(True, text)


def _failure(text):
    with spanbook.span("work") as span:
        span.set(note=text)
        span.event("seen")
        span.fail(text)


# Each takes a text, of which it makes content where it can.
CALLS = {
    "run": _entered(lambda text: spanbook.run("support", request=text)),
    "agent": _entered(lambda _: spanbook.agent("worker")),
    "step": _entered(lambda text: spanbook.step(reason=text)),
    "span": _failure,
    "llm": _model_call,
    "tool": _tool_call,
    "guard": _decision(spanbook.guard),
    "approval": _decision(spanbook.approval),
    "verifier": _verification,
    "log": lambda text: spanbook.log("seen", note=text),
    "logging_handler": lambda text: logging.getLogger("sweep").warning("seen %s", text),
    "score": lambda _: spanbook.score("helpful", 0.5),
    "current": lambda _: spanbook.current().budget(steps=3),
    "inject": lambda _: spanbook.inject(),
    "extract": lambda _: spanbook.extract(HEADERS),
    "pinned": lambda _: spanbook.pinned("prompt"),
    "dropped": lambda _: spanbook.dropped(),
    "flush": lambda _: spanbook.flush(),
    "span_processor": lambda _: spanbook.span_processor(),
}


def cpu_seconds(work):
    began = time.thread_time()
    work()
    return time.thread_time() - began


def measure(times, threads=1, depth=0, is_long=False, record=False):
    """Each call is made `times` times in all, inside one run for each thread and `depth` spans down."""
    functions = {name for name in spanbook.__all__ if isfunction(getattr(spanbook, name))}
    assert functions <= {*CALLS, *ONCE}, f"not timed: {functions - {*CALLS, *ONCE}}"
    text = long_prompt(Random(0)) if is_long else "where is my refund?"
    costs = {"init": cpu_seconds(lambda: spanbook.init("sweep", record=record))}
    logging.getLogger("sweep").addHandler(spanbook.logging_handler())
    each = max(1, times // threads)

    def repeat(call, thread):
        with spanbook.run("support"), ExitStack() as around:
            for _ in range(depth):
                around.enter_context(spanbook.step())
            call(text)
            return cpu_seconds(lambda: [call(f"{thread} {number} {text}") for number in range(each)])

    with ThreadPoolExecutor(threads) as pool:
        for name, call in CALLS.items():
            costs[name] = sum(pool.map(repeat, [call] * threads, range(threads))) / (each * threads)
    return costs | {"shutdown": cpu_seconds(spanbook.shutdown), "open": cpu_seconds(spanbook.open)}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
