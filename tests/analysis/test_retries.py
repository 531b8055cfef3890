"""What retries add to a run is told apart from the work that it would have done anyway."""

from support.spans import analyse, chat, retry, root, span, tool

from spanbook.model.records import MILLISECOND


def retry_times(row):
    return [
        each // MILLISECOND for each in (row.retry_ns, row.retry_model_ns, row.retry_tools_ns, row.retry_waiting_ns)
    ]


def test_work_between_numbered_attempts_is_redone():
    row = analyse(
        [
            root(),
            chat("plan", 0, 100),
            tool("first", 100, 300, name="pay", attempt=1, status="error"),
            span("back-off", "wait", 300, 350),
            chat("replan", 360, 500, input=700),
            tool("second", 500, 600, name="pay", attempt=2),
            chat("answer", 600, 1000),
        ]
    )
    assert (row.redone_calls, row.retry_prompt, retry_times(row)) == (1, 700, [400, 140, 200, 50])
    assert row.retry_nanos == 700 * 400 + 10 * 1600


def test_work_after_each_retry_event_is_redone():
    events = (retry(100, **{"spanbook.retry.delay_ms": 20}), retry(400))
    replans = [chat("one", 120, 300, "pay"), chat("two", 400, 600, "pay")]
    row = analyse([root(), tool("pay", 0, 700, events=events), *replans, chat("answer", 700, 1000)])
    assert (row.redone_calls, retry_times(row)) == (2, [600, 380, 200, 20])


def test_another_agents_work_in_the_meantime_is_not_redone():
    attempts = [
        tool("first", 0, 100, name="pay", attempt=1, status="error"),
        tool("second", 500, 600, name="pay", attempt=2),
    ]
    row = analyse([root(), *attempts, span("helper", "agent", 0, 600), chat("its own", 200, 300, "helper")])
    assert row.redone_calls == 0
