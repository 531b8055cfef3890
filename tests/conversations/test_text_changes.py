"""The changed words of two texts, in a diff and in a diagnosis."""

import random

import pytest
from support.spans import hex_id, write_otlp
from support.talk import exchange, refund, user

from spanbook.features.conversations import text_changes
from spanbook.features.conversations.text_changes import text_change

A, B = "a1" * 16, "b2" * 16


def changed(before, after):
    return [each for each in text_change("", "", before, after).words if each[0] != "same"]


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("Refund up to $50, politely.", "Refund up to $500, politely.", "50", "500"),
        ("I could not do it.", "I have done it.", "could not do", "have done"),
        ("订单已经退款。", "订单无法退款。", "已经", "无法"),
    ],
)
def test_only_the_words_that_changed_are_marked(before, after, removed, added):
    assert changed(before, after) == [("removed", removed), ("added", added)]


def test_the_words_make_up_both_texts():
    chance = random.Random(1)
    for _ in range(300):
        before, after = ("".join(chance.choices("ab  \n.,款\x1b", k=chance.randrange(40))) for _ in range(2))
        words = text_change("", "", before, after).words
        assert "".join(text for state, text in words if state != "added") == before
        assert "".join(text for state, text in words if state != "removed") == after


def test_one_word_is_found_in_a_long_text():
    words = [f"word{n}" for n in range(3 * text_changes._MOST_WORDS)]
    before = ". ".join(words)
    assert changed(before, before.replace("word9000", "other")) == [("removed", "word9000"), ("added", "other")]


@pytest.mark.slow
def test_a_diff_shows_each_pair_of_texts_once(cli, tmp_path):
    file = write_otlp(tmp_path / "spans.json", refund(A, "It is refunded.") + refund(B, "It is lost.", "B7"))
    cli("import", file)
    assert cli.json("diff", A, B)["texts"] == []
    cli("import", "--record", file)
    texts = cli.json("diff", A, B)["texts"]
    assert [(each["path"], each["field"]) for each in texts] == [("", "answer"), ("root/pay", "arguments")]
    assert "  - It is [-refunded-].\n  + It is {+lost+}.\n" in cli("diff", A, B).out


@pytest.mark.slow
def test_a_diagnosis_shows_the_change_in_the_prompt_and_its_reports_do_not(cli, tmp_path):
    spans = []
    for release, system, tokens in (("v1", "Be brief.", 1000), ("v2", "Be thorough.", 3000)):
        for n in range(12):
            given = {"resource": {"service.version": release}, "scenario": f"s{n}", "input": tokens + n}
            spans += exchange(hex_id(f"{release}{n}", 16), [user(f"Q{n}")], "A", tokens * 99, system=system, **given)
    cli("import", "--record", write_otlp(tmp_path / "spans.json", spans))
    result = cli.json("diagnose", "v1", "v2")
    [change] = result["prompt_changes"]
    assert (result["root_cause"], change["field"], change["after"]) == ("prompt", "system prompt", "Be thorough.")
    assert "Be {+thorough+}." in cli("diagnose", "v1", "v2", "--out", tmp_path / "out").out
    reports = [file.read_text() for file in (tmp_path / "out").iterdir()]
    reports += [cli("diagnose", "v1", "v2", form).out for form in ("--markdown", "--html")]
    assert len(reports) == 6 and not any("thorough" in report for report in reports)
