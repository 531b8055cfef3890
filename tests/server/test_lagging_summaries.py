"""A collector lets the summary of a large run lag, says so, and brings it up to date by itself."""

import pytest
from support.server import Server, eventually
from support.spans import TRACE, chat, root

from spanbook.storage.parquet.appending import SMALL_RUN


@pytest.mark.slow
def test_a_large_run_falls_behind_and_catches_up(tmp_path):
    def summary():
        [run] = server.api("runs")["runs"]
        return run["llm_calls"], run["tokens"]["at_least"]

    def runs_behind():
        lines = server.read("/metrics").body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("spanbook_runs_behind"))

    with Server(tmp_path / "store") as server:
        calls = [root(end=9000), *(chat(str(n), n, n + 1) for n in range(SMALL_RUN + 2))]
        server.send(calls[:-2])
        count, _ = summary()
        server.send(calls[-2:-1])
        # It is due two seconds later, which a slow machine may have let pass.
        assert summary() in ((count, True), (count + 1, False))
        eventually(lambda: summary() == (count + 1, False))
        server.send(calls[-1:])
        assert server.api(f"runs/{TRACE}")["spans"] == len(calls)
        assert (runs_behind(), server.errors()) == (0, "")
