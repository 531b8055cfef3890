"""`--search` finds runs by what was said and done in them, shows the match, and says what it could not search."""

import random

import pytest
from support.agent_logs import Claude
from support.fleet import leaks_on_shards
from support.leaks import API_KEY, leaks
from support.server import Server
from support.spans import hex_id, root, tool, write_otlp
from support.talks import FOUND_BY, TALKS, found, import_talks, talk

from spanbook.features.search.terms import marked, parse_terms
from spanbook.model.words import words_of


@pytest.fixture
def talks(cli, tmp_path):
    import_talks(cli, tmp_path, *TALKS)


@pytest.mark.slow
def test_words_must_all_occur_in_any_case_and_script(cli, talks):
    assert {text: found(cli, text) for text in FOUND_BY} == FOUND_BY


def test_the_match_is_shown_with_who_said_it(cli, talks):
    [run] = cli.json("runs", "--search", "kettle")["runs"]
    assert (run["match_in"], run["match"]) == ("user", "I want a REFUND for my kettle")
    assert "= user: I want a REFUND" in cli("runs", "--search", "kettle").out
    assert cli.json("runs")["runs"][0]["match"] is None
    assert marked("Die Straße, 退款了", "strasse 退款") == [
        ("Die ", False), ("Straße", True), (", ", False), ("退款", True), ("了", False)
    ]  # fmt: skip


def test_a_match_deep_in_a_long_message_is_cut_out_of_it(cli, tmp_path):
    import_talks(cli, tmp_path, talk("long", "hay " * 5000 + "a Needle here" + " hay" * 5000, "ok"))
    [run] = cli.json("runs", "--search", "needle")["runs"]
    assert "a Needle here" in run["match"] and len(run["match"]) < 200


def test_every_question_takes_the_search(cli, talks):
    assert cli.total("--search", "gift")["runs"] == cli.total("--where", "search=gift")["runs"] == 2
    listed = cli.json("runs", "--search", "gift", "--limit", "1", "--offset", "1")
    assert (len(listed["runs"]), listed["total"]) == (1, 2)


@pytest.mark.slow
def test_without_text_it_finds_tools_errors_labels_and_ids_and_says_what_it_lacked(cli, tmp_path):
    failed = tool(
        "t", 1, 2, name="fetch_invoice", status="error", message="connection reset", error_type="GatewayError"
    )
    run = hex_id("one", 16)
    spans = [root(name="billing-agent"), failed, root(trace=run, **{"user.id": "u-77"})]
    cli("import", write_otlp(tmp_path / "in.json", spans))
    for text, source in {"INVOICE": "tool", "reset": "error", "gateway": "error", "lling-ag": "name"}.items():
        assert [each["match_in"] for each in cli.json("runs", "--search", text)["runs"]] == [source]
    assert found(cli, "billing invoice reset") == found(cli, failed.span_id) == [failed.trace_id]
    assert found(cli, run[:7]) == found(cli, "u-77") == [run]
    assert "The messages of 2 of 2 runs were not searched" in " ".join(cli.json("runs", "--search", "zebra")["notes"])
    assert cli.json("audit")["latest"] == []


def test_a_search_is_one_audited_read(cli, talks):
    found(cli, "gift"), found(cli, "zebra")
    assert [each["event"] for each in cli.json("audit")["latest"]] == ["read", "read"]


@pytest.mark.slow
def test_a_coding_agents_text_is_searched_from_its_log_and_stored_nowhere(cli, home, tmp_path):
    logs = [Claude(tmp_path / "claude") for _ in range(2)]
    logs[0].ask(f"Repair the zeppelin with {API_KEY}")
    logs[0].tool("Bash", text="Café 修好了", command="make\nballast")
    logs[1].ask("Water the plants")
    for log in logs:
        log.answer()
    cli("import", tmp_path / "claude")
    for text in ("ZEPPELIN", "ballast bash", "cafe", "修好", '"repair the zeppelin" shop'):
        assert found(cli, text) == [logs[0].session], text
    assert "zeppelin" in cli.json("runs", "--search", "zeppelin")["runs"][0]["match"]
    assert found(cli, API_KEY) == found(cli, "zeppelin plants") == []
    assert leaks(home, ["zeppelin", "ballast"]) == []
    logs[0].path.unlink()
    assert "1 of 2 runs were not searched" in " ".join(cli.json("runs", "--search", "zeppelin")["notes"])


@pytest.mark.slow
def test_the_latest_score_is_filtered_by(cli, talks):
    for run, name, value in (
        ("refund", "stars", 1),
        ("refund", "stars", 5),
        ("card", "stars", 2),
        ("card", "tone", "rude"),
    ):
        cli("score", run, name, value)
    tests = {"stars<3": ["card"], " stars >= 2 ": ["card", "refund"], "stars!=2": ["refund"], "tone=Rude": ["card"]}
    for test, runs in (tests | {"tone": ["card"], "stars=1": []}).items():
        assert found(cli, "", "--score", test) == runs, test
    assert "needs a number" in cli.error("runs", "--score", "stars<few")
    assert "write it like" in cli.error("runs", "--score", "stars<")
    assert found(cli, "", "--unjudged") == ["accents", "chinese", "tools"]


@pytest.mark.slow
def test_the_index_answers_as_a_scan_would(cli, tmp_path):
    chance, pieces = random.Random(1), ["ab", "abc", "abcd", "Éa", "退", "款", "_", "-", " ", " ", "\n", "7", '"']
    texts = {f"run{n}": "x " + "".join(chance.choices(pieces, k=12)) for n in range(40)}
    import_talks(cli, tmp_path, *(talk(name, text, "ok") for name, text in texts.items()))
    for _ in range(30):
        asked = "abc" + "".join(chance.choices(pieces[:7], k=chance.randrange(3)))
        asked = chance.choice((asked, f'"{asked}"', asked[3:] or "退"))
        [term] = parse_terms(asked)
        assert found(cli, asked) == sorted(run for run, text in texts.items() if term.words in words_of(text)), asked


@pytest.mark.slow
def test_the_page_marks_the_match_and_keeps_it_text(cli, home, tmp_path):
    import_talks(cli, tmp_path, talk("html", "<b>Kettle</b> is broken", "ok"))
    with Server(home) as server:
        page = server.read("/runs?search=kettle&unjudged=true").body.decode()
        assert "&lt;b&gt;<mark>Kettle</mark>&lt;/b&gt;" in page and "data-watch" not in page
        assert server.api("runs?search=kettle&unjudged=true")["total"] == 1


def test_clickhouse_finds_the_same_and_forgets_it(cli, clickhouse, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBOOK_STORE", clickhouse.url)
    import_talks(cli, tmp_path, *TALKS)
    assert {text: found(cli, text) for text in FOUND_BY} == FOUND_BY
    assert cli.json("runs", "--search", "kettle")["runs"][0]["match"] == "I want a REFUND for my kettle"
    cli("score", "card", "stars", 2)
    assert found(cli, "gift", "--score", "stars<3") == found(cli, "", "--score", "stars!=few") == ["card"]
    (log := Claude(tmp_path / "claude")).ask("Repair the zeppelin")
    log.answer()
    cli("import", tmp_path / "claude")
    assert found(cli, "zeppelin shop") == [log.session]
    cli("forget", "refund")
    assert found(cli, "kettle") == leaks_on_shards(clickhouse, ["kettle"]) == []


@pytest.mark.slow
def test_arabic_and_hebrew_are_found_with_or_without_their_vowel_marks(cli, tmp_path):
    import_talks(cli, tmp_path, talk("marked", "رَقْمُ الإرجـاع", "שָׁלוֹם"), talk("plain", "رقم الارجاع", "שלום"))
    for text in ("رقم", "رَقْم", '"رقم الارجاع"', "الإرجاع", "שלום"):
        assert found(cli, text) == ["marked", "plain"], text
