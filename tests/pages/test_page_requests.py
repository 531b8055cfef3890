"""The pages of a real server, read without a browser."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from support.agent_logs import Claude
from support.cli import run_python
from support.pages import MARKUP, SPELT_OUT, Html, huge_run, marked_up_run
from support.server import Server, eventually, new_trace
from support.spans import T0, chat, healthy_run, hex_id, root, span, tool, write_otlp
from support.team import Holder, make_key

FORM = "application/x-www-form-urlencoded"
WRITE_TOKEN = "invented-write-token"
ASKED = {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "a private question"}]}]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pages") / "store", "--record", "--keep", "*", TZ="Asia/Seoul") as running:
        yield running
    assert running.errors() == ""


def page(server, path, status=200, **headers):
    answer = eventually(
        lambda: b"not ingested yet" not in (got := server.read(path, accept="text/html", **headers)).body and got
    )
    assert answer.status == status, answer
    return Html(answer.body)


def judge(server, headers=(), **form):
    cookie = f"spanbook-{server.port}={server.token}"
    return server.request(
        "POST", "/forms/verdict", urlencode(form), content_type=FORM, **{"cookie": cookie, **dict(headers)}
    )


def assert_is_inert(html, scripts):
    assert SPELT_OUT[:30] in html.text
    assert not re.search("[\x1b\u202e]", html.text + str(html.values("href")))
    assert [each["tag"] for each in html.elements if each["tag"] in ("img", "script")] == ["script"] * scripts
    assert not [name for each in html.elements for name in each if name.startswith("on") or name == "style"]
    assert all(re.match("/(?!/)|#", url) for url in html.values("href") + html.values("src"))


def test_the_server_loads_no_page_at_its_start():
    loaded = run_python("import sys, spanbook.interfaces.http.app; print(*sys.modules)").stdout.split()
    assert [name for name in loaded if name.startswith(("jinja2", "duckdb")) or name.endswith(".pages")] == []


@pytest.mark.slow
def test_markup_stays_text_on_every_page_and_in_both_files(server):
    traces = [new_trace() for _ in range(12)]
    base, new = f"{MARKUP} 1", f"{MARKUP} 2"
    for number, trace in enumerate(traces):
        server.send(marked_up_run(trace, (base, new)[number % 2], number * 1000))
    assert judge(server, run=traces[0], note=MARKUP).status == 303
    sides, only = urlencode({"base": base, "new": new}), urlencode({"release": base, "search": MARKUP})
    paths = [f"{path}?{only}" for path in ("/", "/runs", "/sessions")]
    paths += [f"/usage?by={field}" for field in ("model", "agent", "session")]
    paths += [f"/runs/{traces[0]}?span={hex_id(name)}&zoom={hex_id('step')}" for name in ("chat", "t1")]
    paths += [f"/diff?after={traces[0]}", f"/diff?before={traces[0]}&after={traces[1]}"]
    for path in [*paths, f"/compare?{sides}", f"/diagnose?{sides}"]:
        assert_is_inert(page(server, path), scripts=1)
    assert_is_inert(page(server, f"/runs?name=no{quote(MARKUP)}"), scripts=1)
    assert not [each for each in page(server, f"/runs/{quote(MARKUP)}", 404).elements if each["tag"] == "img"]
    for path in (
        f"/span?run={traces[0]}&span={hex_id('chat')}",
        f"/export/run?run={traces[0]}",
        f"/export/diagnosis?{sides}",
    ):
        assert_is_inert(page(server, path), scripts=0)


@pytest.mark.slow
def test_a_page_may_load_only_from_its_own_server(server):
    server.send(healthy_run(new_trace()))
    policy = server.read("/runs").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; ")
    assert {source for part in policy.split("; ") for source in part.split()[1:]} == {"'none'", "'self'", "data:"}
    [script] = page(server, "/runs").values("src")
    assert server.request("GET", script).headers["Content-Type"].startswith("text/javascript")
    for name in ("base.css", "..%2Fsite.py", "..%2F..%2Fapi%2Fruns"):
        assert server.request("GET", script.replace("app.js", name)).status == 404


def test_a_browser_without_the_token_is_asked_for_it_and_then_led_on(server):
    answer = server.request("GET", "/runs", accept="text/html")
    assert (answer.status, Html(answer.body).values("name", tag="input")) == (401, ["next", "token"])
    asked = {"base": MARKUP[:30], "new": "a&b", "tz": "Mars"}
    form = Html(server.request("GET", f"/compare?{urlencode(asked)}&token=wrong", accept="text/html").body)
    then = f"/compare?{urlencode(asked)}"
    assert form.values("value") == [then]
    for given, location in ((then, then), ("//x.invalid/", "/x.invalid/"), ("/\\x.invalid", "/%5Cx.invalid")):
        answer = server.request("POST", *form.values("action"), urlencode({"token": server.token, "next": given}))
        assert (answer.status, answer.headers["Location"]) == (303, location)
    for path, location in (("/runs?sort=oldest&", "/runs?sort=oldest"), ("//x.invalid/?", "/x.invalid/")):
        answer = server.request("GET", f"{path}token={server.token}")
        assert (answer.status, answer.headers["Location"]) == (303, location)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/runs?relase=1", 400, "unknown parameter 'relase'"),
        ("/runs?sort=best", 400, "unknown field 'best'"),
        ("/runs?page=0", 400, "not a page number"),
        ("/?since=soon", 400, "cannot read the time"),
        ("/usage?by=colour", 400, "unknown field 'colour'"),
        ("/runs?tz=Mars", 400, "unknown time zone"),
        ("/compare?base=x&new=x", 400, "are both 'x'"),
        ("/span", 400, "missing required field run"),
        ("/runs/nothing", 404, "'nothing'"),
        ("/nowhere", 404, "no page at this address"),
    ],
)
def test_bad_input_gets_a_page_that_names_the_cause(server, path, status, cause):
    assert cause in page(server, path, status).text


def test_times_and_days_are_the_viewers(server):
    # 18:29 and 18:31 UTC, which are either side of midnight in India.
    at, name = (18 * 60 + 29) * 60_000 - T0 // 10**6 % 86_400_000, new_trace()
    for start in (at, at + 120_000):
        server.send(
            [root(start, start + 9, trace=(trace := new_trace()), name=name), chat("c", start, start + 9, trace=trace)]
        )
    for zone in ("Asia/Kolkata +00:00", "Asia/Unheard_of +05:30"):
        cookie = f"spanbook-zone={quote(zone)}"
        assert "2026-09-22 00:01:00 +05:30" in page(server, f"/runs?name={name}", cookie=cookie).text
    links = page(server, f"/usage?name={name}", cookie=cookie).values("href", **{"class": "row-link"})
    assert [len(page(server, link, cookie=cookie).listed_runs()) for link in links] == [1, 1]
    assert "2026-09-21 18:31:00 +00:00" in page(server, f"/runs?name={name}&tz=UTC", cookie=cookie).text


@pytest.mark.slow
def test_a_row_of_the_ledger_leads_to_just_the_runs_that_spent_in_it(server):
    # New York's clocks go back on 2026-11-01, a day of 25 hours.
    midnight = int(datetime(2026, 11, 1, 4, tzinfo=UTC).timestamp()) * 1000 - T0 // 10**6
    name, overnight, late, next_day = (new_trace() for _ in range(4))
    calls = {
        overnight: ((-1, "gpt-4o"), (1, "gpt-4o-mini")),
        late: ((24.5, "gpt-4o"),),
        next_day: ((25, "gpt-4o-mini"),),
    }
    for trace, made in calls.items():
        timed = [(midnight + int(hours * 3_600_000), model) for hours, model in made]
        spans = [chat(f"c{at}", at, at + 9, trace=trace, model=model) for at, model in timed]
        server.send([*spans, root(timed[0][0], timed[-1][0] + 9, trace=trace, name=name)])

    def behind(query):
        rows = page(server, f"/usage?name={name}&tz=America/New_York&{query}").values("href", **{"class": "row-link"})
        return [set(page(server, link).listed_runs()) for link in rows]

    assert behind("by=day") == [{next_day}, {overnight, late}, {overnight}]
    assert behind("by=model") == [{overnight, late}, {overnight, next_day}]
    assert behind("by=model&since=2026-11-01") == [{late}, {overnight, next_day}]
    assert behind("by=month&model=gpt-4o-mini&until=2026-11-01") == [{overnight}]
    assert behind("by=agent") == [set(calls)]
    assert sorted(map(tuple, behind("by=session"))) == sorted((trace,) for trace in calls)


def test_a_run_shows_its_costliest_model_however_quick_and_no_bytes_of_an_image(server):
    image = {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "blob", "content": "iVBOR" * 9}]}]}
    trace = new_trace()
    slow = [tool(f"slow{n}", n * 100, n * 100 + 90, trace=trace) for n in range(1, 7)]
    server.send([chat("quick", 0, 1, trace=trace, model="gpt-4o", **image), *slow, root(trace=trace)])
    shown = page(server, f"/runs/{trace}?span={hex_id('quick')}")
    assert len(shown.values("class", tag="span", **{"class": "kind k-llm"})) == 1
    assert "[file]" in shown.text and "iVBOR" not in shown.text


def test_the_runs_that_hit_a_guard_are_opened_from_the_overview(server):
    name, hit, passed = (new_trace() for _ in range(3))
    for start, trace, decision in ((0, hit, "block"), (9, passed, "allow")):
        server.send(
            [root(start, 99, trace=trace, name=name), span("g", "guard", 9, 19, trace=trace, decision=decision)]
        )
    link = next(url for url in page(server, f"/?name={name}").values("href") if "guarded" in url)
    listing = page(server, link)
    assert (listing.listed_runs(), listing.text.count("1 guard hit")) == ([hit], 1)


@pytest.mark.slow
def test_releases_are_those_of_the_chosen_service(server):
    for number, (service, release) in enumerate((("shop", "s1"), ("shop", "s2"), ("mail", "m1"), ("mail", "m2"))):
        resource = {"service.name": service, "service.version": release}
        server.send([root(number, number + 9, trace=new_trace(), resource=resource)])
    assert "s1 → s2" in page(server, "/compare?service=shop").text
    assert "/diagnose?service=shop&base=s1&new=s2" in page(server, "/?service=shop").values("href")


def test_a_diff_leads_to_each_sides_span(server):
    before, after = new_trace(), new_trace()
    server.send([root(trace=before), root(trace=after), tool("added", 0, 9, trace=after)])
    links = page(server, f"/diff?before={before}&after={after}").values("href", title="Open this span")
    sides = ((before, "root"), (after, "root"), (after, "added"))
    assert links == [f"/runs/{trace}?span={hex_id(name)}" for trace, name in sides]


@pytest.mark.slow
def test_the_list_shows_a_change_to_a_run_that_it_has_shown(home):
    with Server(home) as server:
        server.send(healthy_run(trace := new_trace()))
        assert page(server, "/runs").values("class").count("tag red") == 0
        judge(server, run=trace, verdict="fail")
        assert page(server, "/runs").values("class").count("tag red") == 1


@pytest.mark.slow
def test_a_coding_agents_new_session_appears_without_an_import(home, cli, tmp_path):
    def session():
        log = Claude(tmp_path / "agent")
        log.ask()
        log.answer()
        return log.session

    first = session()
    cli("import", tmp_path / "agent")
    with Server(home) as server:
        assert page(server, "/runs").listed_runs() == [first]
        second = session()
        assert eventually(lambda: set(page(server, "/runs").listed_runs()) == {first, second})
    assert server.errors() == ""


def test_a_list_is_paged_in_its_order_and_a_run_leads_to_its_neighbours(server):
    name, traces = new_trace(), [new_trace() for _ in range(52)]
    server.send([root(0, 100 - n, trace=trace, name=name) for n, trace in enumerate(traces)])
    first = page(server, f"/runs?name={name}&sort=slowest&verdict=")
    [following] = first.values("href", **{"data-key": "n"})
    assert first.listed_runs() + page(server, following).listed_runs() == traces
    [onward] = page(server, first.values("href", **{"class": "row-link"})[-1]).values("href", **{"data-key": "n"})
    assert server.read(onward).headers["Location"] == f"/runs/{traces[50]}?name={name}&sort=slowest"


@pytest.mark.slow
def test_a_verdict_and_a_note_are_scores_and_cannot_come_from_another_site(server):
    server.send(healthy_run(trace := new_trace()))
    assert judge(server, {"origin": "http://x.invalid"}, run=trace, verdict="pass").status == 403
    assert judge(server, {"cookie": ""}, run=trace, verdict="pass").status == 401
    assert judge(server, run=trace, verdict="maybe").status == 400
    assert judge(server, run=trace, verdict="pass", note="x" * 40_000).status == 400
    assert server.api(f"runs/{trace}")["verdict"] is None
    answer = judge(server, run=trace, verdict="fail", note="007", back="//x.invalid/?sort=oldest")
    assert answer.headers["Location"] == f"/runs/{trace}?sort=oldest"
    assert server.api(f"runs/{trace}")["scores"] == {"verdict": "fail", "note": "007"}
    judge(server, run=trace, note="", old_note="007")
    assert page(server, f"/runs/{trace}").values("value", name="old_note") == [""]


@pytest.mark.slow
def test_a_server_with_a_write_token_wants_it_for_a_verdict(home, cli, tmp_path):
    cli("import", write_otlp(tmp_path / "run.json", healthy_run()))
    with Server(home, SPANBOOK_WRITE_TOKEN=WRITE_TOKEN) as server:
        assert "write_token" in page(server, "/runs/last").values("name")
        for token in ("", server.token):
            assert judge(server, run="last", verdict="pass", write_token=token).status == 403
        assert server.api("runs/last")["verdict"] is None
        cookie = judge(server, run="last", verdict="pass", write_token=WRITE_TOKEN).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert "write_token" not in page(server, "/runs/last", cookie=cookie).values("name")
        assert server.api("runs/last")["verdict"] == "pass"
        assert server.request("GET", "/runs", authorization=f"Bearer {WRITE_TOKEN}").status == 401


@pytest.mark.slow
def test_content_is_audited_when_shown_and_stays_out_of_the_waterfall_and_the_file(server, cli):
    def reads():
        server.api("runs?limit=1")
        return cli.json("sql", "SELECT count(*) FROM audit WHERE event = 'read'", "--home", server.home)["rows"][0][0]

    server.send([chat("asks", 0, 9, trace=(trace := new_trace()), **ASKED), root(trace=trace)])
    before = reads()
    assert "a private question" in page(server, f"/span?run={trace}&span={hex_id('asks')}").text
    assert reads() == before + 1
    assert "a private question" in page(server, f"/runs/{trace}").text
    exported = server.read(f"/export/run?run={trace}")
    assert exported.headers["Content-Disposition"] == f'attachment; filename="run-{trace[:16]}.html"'
    assert b"private question" not in exported.body


def test_watching_a_run_costs_nothing_until_it_changes(server):
    now, trace = (time.time_ns() - T0) // 10**6, new_trace()
    server.send([chat("first", now, now + 1, trace=trace)])
    [watch] = page(server, f"/runs/{trace}").values("data-watch")
    assert server.read(watch).status == 204
    server.send([root(now, now + 5, trace=trace)])
    assert eventually(lambda: server.read(watch).status == 200)
    assert page(server, watch).values("data-watch") == []


def test_a_run_whose_spans_are_deleted_still_has_its_digest(server, cli):
    server.send([root(-(10**11), 9 - 10**11, trace=(trace := new_trace()), stop_reason="max_steps")])
    page(server, f"/runs/{trace}")
    cli("prune", "--detail", "1000d", "--home", server.home)
    pruned = page(server, f"/runs/{trace}")
    assert "abnormal_stop" in pruned.text and "deleted by retention" in pruned.text
    assert pruned.values("data-span") == []
    assert "deleted the spans" in page(server, f"/export/run?run={trace}", 400).text


@pytest.mark.slow
def test_the_commands_write_the_same_files(cli, tmp_path):
    spans = [each for n in range(12) for each in marked_up_run(f"{n + 1:032x}", "ab"[n % 2], n * 1000)]
    cli("import", "--record", write_otlp(tmp_path / "runs.json", spans))
    assert cli("export", "last", "--format", "html", "-o", "run.html").out == "Exported 8 spans as html.\n"
    cli("diagnose", "a", "b", "--out", "report")
    for text in (
        Path("run.html").read_text(),
        Path("report/report.html").read_text(),
        cli("diagnose", "a", "b", "--html").out,
    ):
        assert_is_inert(html := Html(text), scripts=0)
        assert all(url.startswith("#") for url in html.values("href"))
        assert {url[1:] for url in html.values("href")} <= set(html.values("id"))
    assert "of one run" in cli.error("export", "--format", "html")
    assert "choose one" in cli.error("diagnose", "a", "b", "--html", "--json")


def test_a_file_is_refused_if_the_scrub_rules_now_forbid_its_text(cli, tmp_path):
    cli("import", write_otlp(tmp_path / "run.json", [root(), tool("order ZX-4471", 0, 9)]))
    Path("spanbook.toml").write_text('[scrub]\norder = "ZX-\\\\d+"\n')
    assert "export refused" in cli.error("export", "last", "--format", "html", "-o", "run.html")
    assert not Path("run.html").exists()


@pytest.mark.slow
def test_a_huge_run_is_sent_a_few_screens_at_a_time_without_its_payload(server):
    server.send(spans := huge_run(trace := new_trace()))
    first = page(server, f"/runs/{trace}?span={hex_id('deep1499')}")
    assert hex_id("deep1499") in first.values("data-span") and len(first.values("data-span")) == 300
    assert "depth 1,500" in first.text and first.text.count("iVBOR") < 100
    windows = (page(server, f"/rows?run={trace}&around={place}") for place in range(150, 10_150, 300))
    assert {span for each in windows for span in each.values("data-span")} == {each.span_id for each in spans}
    assert len(page(server, f"/span?run={trace}&span={hex_id('image')}").text) < 30_000
    assert len(page(server, f"/export/run?run={trace}").values("id", tag="summary")) == 10_000
    assert "The structure is the same" in page(server, f"/diff?before={trace}&after={trace}").text
    assert "must be a JSON list" in server.read(f"/rows?run={trace}&toggled=a").json()["message"]
    last = page(server, f"/diff?before={trace}&after={trace}&all=1&row=99999")
    assert "10,000 of 10,000 rows" in last.text and "tool8497" in last.text and "tool7997" not in last.text


@pytest.mark.slow
def test_what_is_kept_of_a_readers_page_is_not_shown_to_a_viewer(home, cli, tmp_path):
    log = Claude(tmp_path / "agent")
    log.ask("a private request")
    log.answer()
    cli("import", tmp_path / "agent")
    keys = [make_key(home, "default", role) for role in ("reader", "viewer")]
    with Server(home) as server:
        reader, viewer = (Holder(server, key) for key in keys)
        span = Html(reader.get(f"/runs/{log.session}", view="spans").body).values("data-span")[1]
        for path, more in (("/span", {"span": span}), ("/rows", {})):
            shown = [b"a private request" in each.get(path, run=log.session, **more).body for each in (reader, viewer)]
            assert shown == [True, False], path


@pytest.mark.slow
def test_every_run_of_the_corpus_has_a_page(corpus, home, cli):
    cli("import", "--record", *(corpus / name for name in ("frameworks", "reference", "coding-agents")))
    with Server(home) as server:
        for run in server.api("runs?limit=1000")["runs"]:
            assert run["name"] in page(server, f"/runs/{run['run']}").text
        for path in ("/", "/sessions", "/usage", "/usage?by=project", "/compare", "/diff"):
            page(server, path)
