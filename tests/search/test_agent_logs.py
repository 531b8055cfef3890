"""A search of coding agents' logs skips most of the work, and finds what reading all of their text would."""

import json
import os
import random
import shutil

import pytest
from support.agent_logs import LONG_AGO, Claude, Codex, just_now

import spanbook
from spanbook.features.search import agent_logs
from spanbook.features.search.session_text import SessionSearch, raw_texts, records_with_text
from spanbook.features.search.terms import parse_terms
from spanbook.features.shared.log_text import LogText
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.model.words import texts_of, vocabulary, words_in, words_of
from spanbook.settings import Settings

PIECES = [
    *("cart", "Total", "_", " ", " ", "\n", ".", "7", "refunded", "→", "✓", "é", "e\u0301", "\u200b", "ß", "ﬁ"),
    *("修", "好", "Ⅷ", "™", "İ", "ก", "\u20dd", '{"a": "b\\nc"}'),
]


def some_text(draw, most):
    return "".join(draw.choices(PIECES, k=draw.randrange(1, most)))


def found(cli, text, *more):
    return [each["run"] for each in cli.json("runs", "--search", text, *more)["runs"]]


def sessions_in(folder):
    (scan := Scan({})).add(str(folder))
    return [read_session(*key, logs, with_speech=True) for key, logs in group_sessions(scan.files).items()]


def all_words(session, settings):
    """The plain way: scrub the whole conversation, and fold each of its texts."""
    return [words_of(text) for _, text in texts_of(LogText(session, settings).conversation().messages)]


@pytest.fixture
def reads(monkeypatch):
    read = []
    monkeypatch.setattr(agent_logs, "read_session", lambda *a, **k: read.append(a[1]) or read_session(*a, **k))
    return read


@pytest.fixture
def logs(cli, tmp_path):
    logs = [Claude(tmp_path / "claude", LONG_AGO + 100 * number) for number in range(5)]
    for log, word in zip(logs, ("zeppelin", "ballast", "gondola", "helium", "mooring"), strict=True):
        log.ask(f"Repair the {word}")
        log.answer()
    cli("import", tmp_path / "claude")
    return logs


def test_the_quick_ways_to_find_words_agree_with_folding():
    draw = random.Random(0)
    for _ in range(3000):
        text = some_text(draw, 12)
        wanted = [term.words for term in parse_terms(f"{some_text(draw, 3)} {text} {words_of(text)}") if term.words]
        assert words_in(text, wanted) == [each for each in wanted if each in words_of(text)], text
        assert vocabulary([text]) == set(words_of(text).split()), text


@pytest.mark.slow
def test_searches_find_what_the_whole_conversation_has(cli, tmp_path):
    draw = random.Random(1)
    for number in range(10):
        (log := Claude(tmp_path / "claude", LONG_AGO + 100 * number)).ask(some_text(draw, 8))
        log.tool("Bash", text=some_text(draw, 8), command=some_text(draw, 8))
        log.answer({"type": "thinking", "thinking": some_text(draw, 8)})
    cli("import", tmp_path / "claude")
    settings, counts = Settings(home=str(tmp_path), key="k"), set()
    said = {session.id: all_words(session, settings) for session in sessions_in(tmp_path / "claude")}
    # A shorter word may be in a label or an id too.
    words = sorted({word for texts in said.values() for word in "".join(texts).split() if len(word.encode()) > 2})
    for _ in range(25):
        text = " ".join(word[: draw.randrange(4, 12)] for word in draw.sample(words, draw.randrange(1, 3)))
        terms = parse_terms(text)
        expected = {run for run, texts in said.items() if all(any(t.words in e for e in texts) for t in terms)}
        assert set(found(cli, text)) == expected, text
        counts.add(len(expected))
    assert len(counts) > 2


def test_every_agents_real_logs_are_searched_as_their_conversations_read(corpus, tmp_path):
    settings, draw, agents = Settings(home=str(tmp_path), key="k"), random.Random(2), set()
    for session in sessions_in(corpus / "coding-agents") + sessions_in(corpus / "exports" / "copilot-cli"):
        said, records = all_words(session, settings), records_with_text(session)
        unscrubbed = vocabulary(text for record in records for _, text in raw_texts(record))
        terms = parse_terms(" ".join(draw.sample(sorted(unscrubbed), min(30, len(unscrubbed)))) or "none")
        expected = {term.words for term in terms if any(term.words in words for words in said)}
        assert SessionSearch(terms, settings).find(records).words == expected, session.id
        agents.add(session.agent)
    assert len(agents) >= 4


def test_a_later_search_reads_only_the_sessions_that_may_match(cli, logs, reads):
    assert found(cli, "gondola") == [logs[2].session] and len(reads) == 5
    reads.clear()
    assert found(cli, "ballast") == reads == [logs[1].session]


def test_what_a_log_gains_is_found(cli, logs):
    assert found(cli, "rudder") == []
    logs[0].ask("And the rudder")
    assert found(cli, "rudder") == [logs[0].session]


def test_a_damaged_or_unwritable_filter_hides_nothing(cli, home, logs):
    found(cli, "rudder")
    for path in (home / "word-filters").iterdir():
        path.write_bytes(path.read_bytes()[:11])
    assert found(cli, "helium") == [logs[3].session]
    shutil.rmtree(home / "word-filters")
    (home / "word-filters").touch()
    assert found(cli, "helium") == [logs[3].session]


def test_filters_of_the_same_words_have_nothing_in_common(cli, home, tmp_path):
    for log in (Claude(tmp_path / "claude"), Claude(tmp_path / "claude")):
        log.ask("Repair the zeppelin")
    cli("import", tmp_path / "claude")
    found(cli, "rudder")
    one, other = (path.read_bytes() for path in (home / "word-filters").iterdir())
    assert len(one) == len(other) and not any(one[at : at + 3] in other for at in range(8, len(one), 3))


def test_a_filter_goes_with_its_session_or_its_log(cli, home, logs):
    found(cli, "rudder")
    cli("forget", logs[0].session)
    assert len(list((home / "word-filters").iterdir())) == 4
    logs[1].path.unlink()
    cli("usage")
    assert len(list((home / "word-filters").iterdir())) == 3


def test_a_filter_is_pruned_with_its_session(cli, home, logs, tmp_path):
    (recent := Claude(tmp_path / "claude", just_now())).ask("Repair the rudder")
    assert found(cli, "rudder") == [recent.session]
    cli("prune", "--summaries", "1d", "--dry-run")
    assert len(list((home / "word-filters").iterdir())) == 6
    cli("prune", "--summaries", "1d")
    assert found(cli, "repair") == [recent.session]
    assert len(list((home / "word-filters").iterdir())) == 1


def test_a_log_rewritten_with_its_size_and_time_is_searched_again(cli, logs):
    logs[0].tool("Bash", text="padding " * 1000, command="ls")
    assert found(cli, "airframe") == []
    path, before = logs[0].path, logs[0].path.stat()
    path.write_text(path.read_text().replace("zeppelin", "airframe"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(cli, "airframe") == [logs[0].session]


def test_a_word_that_begins_a_line_of_a_codex_scripts_output_is_found(cli, tmp_path):
    (log := Codex(tmp_path / "codex")).ask()
    log.item("custom_tool_call", call_id="call_1", name="exec", input="ls()")
    header = "Script completed\nWall time 0.1 seconds\nOutput:\n"
    parts = [header, json.dumps({"chunk_id": "1", "output": "notes\nzeppelin"})]
    log.item("custom_tool_call_output", call_id="call_1", output=[{"type": "input_text", "text": e} for e in parts])
    log.answer()
    cli("import", tmp_path / "codex")
    assert found(cli, "zeppelin") == [log.session]


@pytest.mark.slow
def test_a_list_of_the_newest_stops_searching_when_its_page_is_full(cli, logs, reads):
    listed = cli.json("runs", "--search", "repair", "--limit", "1", "--offset", "1")
    assert [each["run"] for each in listed["runs"]] == [logs[3].session]
    assert (listed["total"], listed["total_at_least"]) == (3, True) and logs[0].session not in reads
    assert "of at least 2 runs" in cli("runs", "--search", "repair", "--limit", "1").out
    for more in (("--limit", "4"), ("--limit", "1", "--sort", "oldest")):
        listed = cli.json("runs", "--search", "repair", *more)
        assert (listed["total"], listed["total_at_least"]) == (5, False)


@pytest.mark.slow
def test_processes_share_a_first_search_from_the_command_line_alone(cli, tmp_path, monkeypatch):
    logs = [Claude(tmp_path / "claude", LONG_AGO - 100 * number) for number in range(8)]
    for number, log in enumerate(logs):
        log.ask("Fix the zeppelin" if number % 2 else "Fix the build")
        log.answer()
    cli("import", tmp_path / "claude")
    pools, start = [], agent_logs.map_in_processes
    monkeypatch.setattr(agent_logs, "map_in_processes", lambda *given: pools.append(given) or start(*given))
    monkeypatch.setattr(agent_logs, "_SEARCHED_ALONE", 2)
    monkeypatch.setattr(agent_logs, "_SHARE_SESSIONS", 2)
    for _ in range(2):
        assert found(cli, "zeppelin") == [log.session for log in logs[1::2]]
    assert len(pools) == 1
    shutil.rmtree(os.path.join(os.environ["SPANBOOK_HOME"], "word-filters"))
    assert len(spanbook.open().runs(search="zeppelin").runs) == 4
    assert len(pools) == 1
