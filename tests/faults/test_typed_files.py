"""Files as people save and type them give the clean file's result, or a message that names the cause."""

import json
from pathlib import Path

import pytest
from support.foreign import sent, spans_of

from spanbook.settings import load_settings

RECORDING = (Path(__file__).parent.parent / "replay/format_1.jsonl").read_text()


@pytest.mark.parametrize("text", ['\ufeffprivacy = "minimal"\r\n', 'privacy = " Minimal"'])
def test_settings_may_come_from_windows_or_in_capitals(text, tmp_path):
    (tmp_path / "spanbook.toml").write_bytes(text.encode())
    assert load_settings().privacy == "minimal"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('# ours\nprivacy =\u00a0"minimal"'.encode(), "line 2, column 10); retype the no-break space"),
        ("privacy = “minimal”".encode(), "retype the left double quotation mark"),
        ('privacy = "minimal"'.encode("utf-16"), "save it as UTF-8"),
        (b'privacy = "none"', "standard or minimal, not 'none'"),
    ],
)
def test_what_is_wrong_with_a_settings_file_is_named(data, cause, tmp_path, cli):
    (tmp_path / "spanbook.toml").write_bytes(data)
    assert cause in cli.error("runs")


@pytest.mark.parametrize("text", ["\n" + RECORDING, "\ufeff" + RECORDING.replace("\n", "\r\n"), RECORDING.rstrip()])
def test_a_recording_survives_an_editor(text, tmp_path, cli):
    (tmp_path / "saved.jsonl").write_bytes(text.encode())
    assert len(cli.json("replay", "saved.jsonl")["steps"]) == 3


def test_a_comment_above_a_recording_is_named(tmp_path, cli):
    (tmp_path / "saved.jsonl").write_text(f"# the refund bug\n{RECORDING}")
    assert "line 1 of saved.jsonl is damaged" in cli.error("replay", "saved.jsonl")


def test_a_slip_in_a_card_is_placed_by_its_line(tmp_path, cli):
    (tmp_path / "card.json").write_text('{\n"metric": "pass",\n// ours\n"score": 1}')
    assert "(line 3)" in cli.error("cards", "card.json", "card.json")


def test_a_kind_may_be_in_capitals():
    [span] = spans_of(sent("s", 0, 1, {"spanbook.kind": " STEP"}))
    assert span.kind == "step"


def test_an_export_whose_numbers_became_floats_is_refused(stored, tmp_path, cli):
    lines = [json.dumps(json.loads(line, parse_int=float)) for line in cli("export").out.splitlines()]
    (tmp_path / "saved.jsonl").write_text("\n".join(lines))
    assert "Expected `int`, got `float`" in cli.error("digest", "saved.jsonl")
