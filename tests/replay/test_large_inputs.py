"""Large inputs are scrubbed off the program's thread, and still replay. What is not kept says why."""

import random
import sys
from functools import partial

import pytest
from support.leaks import API_KEY, EMAIL, leaks
from support.model_server import Turn
from support.replaying import program, record, replay

from spanbook.privacy import slices
from spanbook.privacy.placeholders import Placeholders

# Makes the program fail if its own thread scrubs a large text.
WATCH = """
        import threading
        from spanbook.privacy.scrub import Scrubber
        scrub, own = Scrubber.text, [0]
        def watched(self, text, *args, **kwargs):
            own[0] += len(text) if threading.current_thread() is threading.main_thread() else 0
            return scrub(self, text, *args, **kwargs)
        if os.environ.get("SPANBOOK_RECORD"):
            Scrubber.text = watched
"""
LINE = "a line of a report, for nobody in particular\n"


@pytest.mark.slow
def test_large_inputs_of_each_kind_are_scrubbed_elsewhere_and_replay(model, cli, home):
    source = f"""{WATCH}
        TEXT = {LINE!r} * 8000 + {f"{API_KEY} {EMAIL}"!r}
        @spanbook.tool
        def copy(text):
            return {{"text": text + "!", "data": b"\\xff" + text.encode()}}
        @spanbook.tool
        def lines():
            yield from (TEXT, {{"text": TEXT}})
        with spanbook.run("big"):
            result = copy(TEXT)
            print(len(result.pop("text")) > 300_000, len(list(lines())), ask(TEXT))
            print(len(client.post(os.environ["MODEL_URL"] + "/file", content=TEXT).content) > 300_000)
        assert own[0] < 100_000, own
    """
    model.script(Turn(), Turn(chunks=[LINE.encode() * 100] * 80 + [API_KEY.encode()]))
    assert record(command := program(source)) == "True 2 All done.\nTrue\n"
    assert leaks(home, (API_KEY, EMAIL, LINE[:20])) == [LINE[:20]]
    assert replay(cli, command).output == "True 2 All done.\nTrue\n"


@pytest.mark.slow
def test_a_secret_in_a_large_result_is_known_to_the_small_call_after_it(model, home):
    source = f"""
        load = spanbook.tool(lambda: {{"text": {LINE!r} * 8000, "password": "hunter2hunter2"}})
        client.post(os.environ["MODEL_URL"] + "/note", content="it is " + load()["password"])
    """
    model.script(Turn(chunks=[b"ok"]))
    record(program(source))
    assert leaks(home, ["hunter2", "it is "]) == ["it is "]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "call", "why"),
    [
        (
            "replay.recording.pending_call._MAX_STREAM_BYTES = 2**18",
            "client.post(URL + 'x', content='x')",
            "it was longer than",
        ),
        ("sdk.backlog.MAX_BYTES = 2**18", "client.post(URL + 'x', content='x')", "answer was not recorded: over"),
        (
            "sdk.backlog.MAX_BYTES = 2**18",
            "client.post(URL + 'x', content='x' * 2**19)",
            "request was not recorded: over",
        ),
        ("sdk.backlog.add = lambda *job: None", "client.post(URL + 'x', content='x')", "the process ended while"),
    ],
)
def test_a_replay_says_why_an_input_was_not_kept(limit, call, why, model, cli):
    source = f"""
        import spanbook.replay.recording.pending_call
        spanbook.{limit}
        print(len({call}.content))
    """
    model.script(Turn(chunks=[b"x" * 2**16] * 8))
    assert record(command := program(source)) == f"{2**19}\n"
    assert why in replay(cli, command, status="incomplete").stop["message"]


@pytest.mark.parametrize("seed", range(8))
def test_slices_are_masked_as_the_whole_is(seed, monkeypatch):
    monkeypatch.setattr(slices, "_SLICE", 97)
    monkeypatch.setattr(slices, "_AROUND_OTHER", 300)
    monkeypatch.setattr(slices, "_AROUND_LINE_END", 200)
    key = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16 + ("\n" + "REVG" * 16) * 12 + "\n-----END PRIVATE KEY-----"
    pieces = [
        API_KEY,
        EMAIL,
        key,
        "4111 1111 1111 1111",
        "Bearer abc123def456",
        "plain",
        "words",
        "\xff",
        "a b c d e f g",
    ]
    chance = random.Random(seed)
    gaps = [" ", "\n"][: 1 + seed % 2]
    text = "".join(chance.choice(pieces) + chance.choice(gaps) for _ in range(150))
    sliced, whole = (kind({}, ["a b c d e f g"]) for kind in (slices.SlicingPlaceholders, Placeholders))
    sliced.found = whole.found
    assert whole.mask(text) == sliced.mask(text)
    assert whole.mask_bytes(data := text.encode("latin-1")) == sliced.mask_bytes(data)
    assert len(list(slices.slices(text, partial(whole.text, max_bytes=sys.maxsize)))) > 10
