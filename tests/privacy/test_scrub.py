import json
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbook.privacy.keys import Hasher
from spanbook.privacy.placeholders import Placeholders
from spanbook.privacy.plain_data import to_plain
from spanbook.privacy.rules import RULES
from spanbook.privacy.scrub import Scrubber

scrubber = Scrubber(Hasher("a key for these tests"), {})

# Text, the part that must go, and the rule that the marker names.
PRIVATE = [
    ("key sk-proj-AbC0123456789defghijk.", "sk-proj-AbC0123456789defghijk", "api_key"),
    ("金鑰sk-ant-api03-AbC0123456789defghijk", "sk-ant-api03-AbC0123456789defghijk", "api_key"),
    ("got 'my key:\\nsk-AbC0123456789defghijk'", "AbC0123456789", "api_key"),
    ("Wrong: \\u5bc6\\u94a5sk-AbC0123456789defghijk", "AbC0123456789", "api_key"),
    ("/find?q=key%20sk-AbC0123456789defghijk", "AbC0123456789", "api_key"),
    ("/users/jo.doe%40example.com", "jo.doe", "email"),
    ("AKIAIOSFODNN7EXAMPLE", "AKIAIOSFODNN7EXAMPLE", "api_key"),
    ("ghp_" + "a1" * 18, "a1" * 18, "api_key"),
    ("AIza" + "b2" * 18, "b2" * 18, "api_key"),
    ("hooks.slack.com/services/T00/B00/" + "a1" * 12, "a1" * 12, "webhook"),
    ("sent Bearer abc123def456 twice", "abc123def456", "bearer_token"),
    ("Authorization: Basic dXNlcjpwYXNz", "dXNlcjpwYXNz", "credential"),
    ("Cookie: a=one; b=two", "two", "credential"),
    ("https://x.test/a?api_key=hunter2&q=1", "hunter2", "credential"),
    ("{'password': 'two words'}", "words", "credential"),
    ("DB_PASSWORD=hunter2", "hunter2", "credential"),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", "eyJzdWIiOiIxIn0", "jwt"),
    ("postgres://app:p@ss@db.test/x", "ss@db", "url_credentials"),
    ("-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----", "MIIEow", "private_key"),
    ("-----BEGIN PRIVATE KEY-----\nMIIEow", "MIIEow", "private_key"),
    ("write to jo.doe+x@mail.example.co.uk.", "jo.doe", "email"),
    ("call +1 (415) 555-2671 now", "555-2671", "phone"),
    ("call 415-555-2671", "555-2671", "phone"),
    ("手機0912-345-678", "345-678", "phone"),
    ("card 4111 1111 1111 1111.", "4111 1111", "card"),
    ("card 378282246310005", "378282246310005", "card"),
    ("ssn 078-05-1120", "078-05-1120", "national_id"),
    ("id A123456789", "A123456789", "national_id"),
    ("ni QQ 12 34 56 C", "12 34 56", "national_id"),
]

HARMLESS = [
    "4bf92f3577b34da6a3ce929d0e0e4736",
    "41111111-1111-1111-9111-411111111111",
    "2026-10-19T09:00:00.420+00:00",
    "2026-10-19 17:00:00",
    "1792400400420000000",
    "1792400400420",
    "0.4111111111111111",
    "4111 1111 1111 1112",
    "192.168.100.1001",
    "claude-sonnet-4-5-20250929",
    "claude-opus-4@20250514",
    "task-management-for-everyone-2027",
    "max_tokens=4096 input_tokens: 1200",
    "Unexpected token: '<' in JSON",
    "Bearer token is missing",
    "https://example.com/a@b",
    "react@18.2.0",
]


def scrub(text, max_bytes=10_000):
    return scrubber.text(text, max_bytes)


@pytest.mark.parametrize(("text", "private", "rule"), PRIVATE)
def test_private_text_is_replaced_by_a_marker_that_names_the_rule(text, private, rule):
    scrubbed = scrub(text)
    assert private not in scrubbed
    assert re.search(rf"\[(redacted:{rule}\]|{rule}:)", scrubbed)
    assert scrub(scrubbed) == scrubbed
    assert not scrubber.is_inert(text)


def test_every_rule_has_an_example():
    assert {rule.name for rule in RULES} == {rule for _, _, rule in PRIVATE}


@pytest.mark.parametrize("text", HARMLESS)
def test_ids_times_and_counts_are_left_alone(text):
    assert scrub(text) == text


def test_an_identity_has_one_pseudonym_under_one_key():
    assert scrub("Jo@Example.com") == scrub("jo%40example.com") == scrub("jo@example.com") != scrub("al@example.com")
    assert scrub("jo@example.com") != Scrubber(Hasher("another key entirely"), {}).text("jo@example.com", 100)


def test_keys_mark_secrets_at_any_depth_but_not_token_counts():
    value = {"headers": [{"X-Api-Key": "plain"}], "accessToken": 12345, "max_tokens": 5, "time_to_first_token": 1}
    assert scrubber.value(value, 100) == {
        "headers": [{"X-Api-Key": "[redacted:secret]"}],
        "accessToken": "[redacted:secret]",
        "max_tokens": 5,
        "time_to_first_token": 1,
    }


def test_json_in_a_string_is_scrubbed_as_what_it_decodes_to():
    scrubbed = json.loads(
        scrubber.value('{"note": "line\\nsk-AbC0123456789defghijk", "to": "jo\\u0040example.com"}', 999)
    )
    assert scrubbed["note"] == "line\n[redacted:api_key]"
    assert scrubbed["to"].startswith("[email:")


def test_a_custom_rule_never_quotes_its_match():
    custom = Scrubber(Hasher("a key for these tests"), {"login": r"user:\w+", "redacted": "redacted"})
    once = custom.text("see x.test/user:CANARY", 100)
    assert once == custom.text(once, 100) == "see x.test/[redacted:login]"


def test_a_secret_at_the_cut_is_scrubbed_first():
    assert "sk-" not in scrub("x" * 80 + " sk-AbC0123456789defghijk" + " y" * 50, 100)


fragments = st.sampled_from([text for text, _, _ in PRIVATE] + HARMLESS + [" ", "\n", '"', "é", "退", "=", "-", "1"])
texts = st.lists(fragments | st.text(max_size=4), max_size=6).map("".join)


@pytest.mark.slow
@given(texts, st.integers(64, 200))
def test_scrubbing_twice_changes_nothing_and_the_cut_is_by_bytes(text, max_bytes):
    once = scrub(text, max_bytes)
    assert len(once.encode()) <= max_bytes
    assert scrub(once, max_bytes) == once


@pytest.mark.slow
@given(
    st.one_of(
        [
            st.from_regex(re.compile(rule.pattern.replace("++", "+").replace("}+", "}").replace("?+", "?"), re.ASCII))
            for rule in RULES
            if not rule.hints or rule.name in ("api_key", "jwt")
        ]
    )
)
def test_the_quick_test_passes_nothing_that_a_rule_matches(text):
    assert not scrubber.is_inert(text)


@given(texts)
def test_the_quick_tests_change_no_result(text):
    quickly = scrub(text)
    with patch("spanbook.privacy.scrub.may_match", return_value=True):
        assert Scrubber(Hasher("a key for these tests"), {}).text(text, 10_000) == quickly


@given(texts)
def test_text_that_passes_the_quick_test_needs_no_scrubbing(text):
    assert not scrubber.is_inert(text) or scrubber.value(text, 4096) == text


@pytest.mark.parametrize(
    "text",
    ["ORD-2026-000123", "2026-01-03T10:11:12Z", "https://example.com/orders/7?page=2", "Step 2: it hasn't arrived."],
)
def test_ordinary_values_pass_the_quick_test(text):
    assert scrubber.is_inert(text)


@given(st.data())
def test_a_rule_matches_only_where_its_quick_search_for_starts_looks(data):
    rule = data.draw(st.sampled_from([rule for rule in RULES if rule.starts]))
    text = data.draw(st.from_regex(re.compile(rule.pattern, re.ASCII)))
    starts = {found.start() for found in re.finditer(rule.starts, text)}
    assert {match.start() for match in re.finditer(rule.pattern, text)} <= starts


ITEMS = ["stop", "a b", "cookie", "x-api-key", "--password", "--api-token-value", "hunter2", "a@b.co", "[1]", 7, 0.5]


@given(st.lists(st.sampled_from(ITEMS), max_size=4))
def test_a_list_that_passes_the_quick_test_needs_no_scrubbing(items):
    assert not scrubber.are_inert(items) or scrubber.value(items, 4096) == items


@pytest.mark.parametrize("rest", ['"cc": "x"', '"cc": "al@example.com"'])
def test_json_that_repeats_a_key_is_scrubbed_under_each(rest):
    text = f'{{"to": "jo.doe@example.com", "to": "nobody", {rest}}}'
    for scrubbed in (scrubber.value(text, 4096), Placeholders({}).mask(text)):
        assert "jo.doe" not in scrubbed
        assert json.loads(scrubbed)["to"] == "nobody"


def test_bytes_are_scrubbed_although_they_are_stored_as_base64():
    harmless = to_plain([b"nothing private in here", b"\x89PNG" * 40])
    scrubbed = scrubber.value(to_plain({"stdout": b"OPENAI_API_KEY=sk-proj-AbC0123456789defghijk\n"}), 4096)

    assert scrubbed == {"stdout": "OPENAI_API_KEY=[redacted:api_key]\n"}
    assert scrubber.value(harmless, 4096) == harmless


def test_a_recordings_new_rules_apply_to_text_that_the_old_ones_passed():
    placeholders = Placeholders({})
    placeholders.mask("EMP-12345")
    placeholders.use_rules({"employee": r"EMP-\d+"})

    assert placeholders.mask("EMP-12345") == "[redacted:employee_1]"


@pytest.mark.parametrize("headers", [[(b"cookie", b"a=one")], [(b"x-api-key", b"one")], {b"password": b"one"}])
def test_a_key_in_bytes_still_says_that_its_value_is_a_secret(headers):
    assert "[redacted:secret]" in str(scrubber.value(to_plain(headers), 4096))
