"""`usage` by a customer's attribute, in the terminal and on its page."""

import csv
import io

import pytest
from support.server import Server, new_trace
from support.spans import healthy_run, write_otlp


@pytest.fixture
def traces(tmp_path):
    spans = [
        span for name in ("acme", "acme", "=zeta;-1") for span in healthy_run(new_trace(), **{"app.customer": name})
    ]
    for span in spans:
        span.resource = {"service.name": "shop"}
    return write_otlp(tmp_path / "traces.json", spans)


@pytest.mark.parametrize("command", ["usage", "stats"])
def test_an_attribute_that_was_fingerprinted_is_said_to_need_keep(cli, traces, command):
    cli("import", traces)
    assert "`--keep app.customer`" in cli(command, "--by", "app.customer").out
    assert cli.json(command, "--by", "service")["notes"] == []


@pytest.mark.slow
def test_the_page_gives_the_csv_of_the_command(cli, home, traces):
    cli("import", traces, "--keep", "app.customer")
    printed = cli("usage", "--by", "service,app.customer", "--csv")
    rows = [(row["service"], row["app.customer"], row["usd"]) for row in csv.DictReader(io.StringIO(printed.out))]
    assert (rows, printed.err) == ([("shop", "acme", "0.000224"), ("shop", "'=zeta;'-1", "0.000112")], "")
    with Server(home) as server:
        link = "/usage.csv?by=service,app.customer"
        assert f'href="{link}"' in server.read(link.replace(".csv", "")).body.decode()
        assert server.read(link).body.decode() == printed.out
        # A page is shown without a wrong filter, and says so. A file could not say it.
        assert server.read(link + "&since=lately").status == 400
