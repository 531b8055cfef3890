"""What a recording holds, and what comes back out of it."""

import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import typing
import uuid

import httpx2
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.leaks import API_KEY, EMAIL
from support.wire import ask

import spanbook
from spanbook.privacy.placeholders import Placeholders
from spanbook.replay.format.deltas import apply_delta, delta
from spanbook.replay.format.streams import mask_body
from spanbook.replay.playback.bindings import Bindings
from spanbook.replay.playback.objects import decode_object
from spanbook.replay.recording.objects import Frozen

TEXT = st.text("ab\n", max_size=3).map(lambda text: text * 40) | st.text(max_size=3)
JSON = st.recursive(
    st.none() | st.integers(2, 5) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
)


class Colour(enum.Enum):
    RED = "red"


class Point(typing.NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True, slots=True)
class Order:
    at: datetime.datetime
    lines: tuple


class Item(msgspec.Struct):
    name: str


class Unusable(BaseException):
    pass


def round_trip(value):
    def unusable(name):
        raise Unusable(name)

    stored = json.loads(msgspec.json.encode(Frozen(value).masked(Placeholders({}))))
    return decode_object(Bindings({}).restore(stored), unusable)


@given(JSON, JSON)
def test_a_delta_gives_the_value_back(old, new):
    assert apply_delta(old, json.loads(json.dumps(delta(old, new)))) == new


@pytest.mark.slow
@pytest.mark.parametrize("growth", ["messages", "one text"])
def test_a_long_conversation_takes_space_in_proportion_to_its_length(growth, model, home):
    spanbook.init(record=True, strict=True)
    sizes = []
    with spanbook.run():
        for turn in range(1, 41):
            for topic in "ab":
                texts = [f"{topic} {number} {'word ' * 200}" for number in range(turn)]
                texts = [f"It is turn {turn}.", *(texts if growth == "messages" else ["\n".join(texts)])]
                ask(model, messages=[{"role": "user", "content": text} for text in texts])
            sizes.append(sum(path.stat().st_size for path in home.rglob("*.recording.jsonl")))
    assert sizes[39] - sizes[29] < 1.05 * (sizes[29] - sizes[19]) < 20 * 2500


@pytest.mark.parametrize(
    "value",
    [
        Order(datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC), (Point(1), Colour.RED, Item("tea"))),
        {1: {2, 3}, (4,): frozenset(), "$": [float("inf"), 2**80, "a\0b"]},
        json.loads('{"a":[' * 12 + "1" + "]}" * 12),
        [b"\xff\x00", bytearray(b"text"), decimal.Decimal("1.10"), uuid.UUID(int=5), pathlib.Path("a/b")],
        [collections.OrderedDict(a=1), collections.Counter("aab"), datetime.timedelta(1, 2), datetime.date(2027, 1, 1)],
    ],
)
def test_a_result_comes_back_with_its_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "No such file", "notes.txt"),
        KeyError("id"),
        json.JSONDecodeError("Expecting value", "{", 1),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ExceptionGroup("several", [ValueError(1)]),
    ],
)
def test_an_exception_comes_back_with_its_type_and_text(error):
    again = round_trip(error)
    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


@pytest.mark.slow
def test_a_pydantic_model_comes_back_as_itself_without_its_secrets():
    pydantic = pytest.importorskip("pydantic")

    class Account(pydantic.BaseModel):
        site: pydantic.HttpUrl
        login: pydantic.SecretStr
        plan: str = "free"
        parent: "Account | None" = None

    @pydantic.dataclasses.dataclass
    class Line:
        count: int

    account = Account(site="https://example.org/a", login="planted", parent=Account(site="http://b.org", login=""))
    again = round_trip(account)
    assert (type(again), again.parent, again.site) == (Account, account.parent, account.site)
    assert (again.model_fields_set, again.login.get_secret_value()) == (account.model_fields_set, "[redacted:secret_1]")
    for value in (pydantic.RootModel[list[int]]([1]), Line(3)):
        assert (round_trip(value), repr(round_trip(value))) == (value, repr(value))
    with pytest.raises(pydantic.ValidationError) as raised:
        Account()
    again = round_trip(raised.value)
    assert (type(again), str(again)) == (pydantic.ValidationError, str(raised.value))


def test_an_http_error_comes_back_with_its_response_and_no_credential():
    request = httpx2.Request("GET", "http://127.0.0.1/a", headers={"x-key": "planted"})
    response = httpx2.Response(404, json={"why": "gone"}, headers={"set-cookie": "planted"}, request=request)
    error = httpx2.HTTPStatusError("Not found", request=request, response=response)
    again = round_trip(error)
    assert (again.response.status_code, again.response.json(), again.request.url.path) == (404, {"why": "gone"}, "/a")
    assert "planted" not in repr(Frozen(error).masked(Placeholders({})))


def test_what_cannot_be_kept_can_be_passed_along_but_not_used():
    [handle] = round_trip([iter([1])])
    with pytest.raises(Unusable, match="list_iterator"):
        next(handle)


@pytest.mark.parametrize("form", ["text", "object", "enum", "exception", "secret", "struct", "collection", "iso"])
def test_a_recording_cannot_name_something_to_be_called(form, tmp_path):
    made = str(tmp_path / "made")
    parts = {"text": made, "value": made, "secret": made, "args": [made], "items": [made], "zone": None}
    decode_object({"$": [form, "logging", "FileHandler"], "fields": {"filename": made}, **parts}, None)
    assert not pathlib.Path(made).exists()


@pytest.mark.slow
@given(st.integers(1, 9), st.integers(1, 200), st.sampled_from(["content", "arguments", "unknown_key", "plain"]))
def test_a_secret_split_over_events_and_chunks_is_masked_and_restored(width, chunk_size, key):
    text = json.dumps({"to": f"é {EMAIL}", "note": f"use {API_KEY} now"})
    pieces = [text[at : at + width] for at in range(0, len(text), width)]
    events = pieces if key == "plain" else [json.dumps({"id": "x", "delta": {key: each}}) for each in pieces]
    body = "".join(f"data: {event}\n\n" for event in events).encode()

    def text_of(parts):
        data = [line[6:] for line in "".join(parts).split("\n") if line]
        return "".join(data if key == "plain" else [json.loads(each)["delta"][key] for each in data])

    placeholders, bindings = Placeholders({}), Bindings({})
    assert bindings.bind(placeholders.mask([EMAIL, API_KEY]), [EMAIL, API_KEY])
    chunks = [body[at : at + chunk_size] for at in range(0, len(body), chunk_size)]
    parts = mask_body("text/event-stream", chunks, placeholders)
    assert len(parts) == len(chunks)
    assert text_of(parts) == text.replace(EMAIL, "[redacted:email_1]").replace(API_KEY, "[redacted:api_key_2]")
    assert text_of([bindings.restore_chunk(part, True) for part in parts]) == text


@pytest.mark.parametrize(
    ("recorded", "live", "same"),
    [
        ("Mail a@x.org, then b@x.org.", "Mail c@y.org, then d@y.org.", True),
        ("Mail a@x.org, then b@x.org.", "Mail c@y.org, then c@y.org.", False),
        ("Mail a@x.org, then a@x.org.", "Mail c@y.org, then d@y.org.", False),
        ("Mail a@x.org", "Mail a@x.org today", False),
        ("Mail a@x.org", "Mail nobody", False),
        ("Call +44 20 7946 0958 now", "Call +44 20 7946 0958 now", True),
        ("Close ACME-123456 now", "Close ACME-123456 now", True),
        ("Close ACME-123456", "Close ACME-123456 now", False),
        ('{"password": "a b", "cvv": 123}', '{"password":"other","cvv":5}', True),
    ],
)
def test_a_placeholder_stands_for_one_value_and_hides_no_other_change(recorded, live, same):
    masked = Placeholders({"account": r"ACME-\d{6}"}).mask(recorded)
    assert masked != recorded
    assert Bindings({}).bind(masked, live) is same


def test_an_export_is_refused_if_a_new_rule_forbids_what_it_holds(cli, tmp_path):
    spanbook.init(record=True)
    with spanbook.run():
        spanbook.tool("find")(lambda: "ACME-123456")()
    (tmp_path / "spanbook.toml").write_text("[scrub]\naccount = 'ACME-\\d{6}'\n")
    assert "export refused: tool call 1 (find)" in cli.error("export", "last", "--format", "recording")
