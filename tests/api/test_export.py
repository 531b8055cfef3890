"""A long run is written piece by piece."""

import json

import pytest
from support.spans import chat, healthy_run, root, write_otlp

from spanbook.features.export import exporting
from spanbook.model import attrs


@pytest.mark.slow
def test_a_run_longer_than_a_chunk_is_written_whole(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(exporting, "_CHUNK_RECORDS", 2)
    cli("import", write_otlp(tmp_path / "in.json", healthy_run() + healthy_run("cd" * 16)))
    cli("score", "last", "stars", 4)
    lines = [json.loads(line) for line in cli("export").out.splitlines()]
    assert len(lines) == 11
    assert sum(line["tokens"]["output"] for line in lines if "tokens" in line) == 40

    phases = [event["ph"] for event in json.loads(cli("export", "--format", "perfetto").out)["traceEvents"]]
    assert phases == ["M", *"XXXXX"] * 2

    cli("export", "--format", "otlp-json", "-o", "out.json")
    assert max(line.count('"spanId"') for line in (tmp_path / "out.json").read_text().splitlines()) == 2
    cli("import", "out.json", "--home", "other")
    assert cli.total("--home", "other")["tokens"] == cli.total()["tokens"]


def test_a_count_that_is_a_lower_bound_has_the_coverage_of_its_run(tmp_path, cli):
    cli("import", write_otlp(tmp_path / "in.json", [root(), chat("cut", 0, 10, **{attrs.USAGE_AT_LEAST: True})]))
    [tokens] = [line["tokens"] for line in map(json.loads, cli("export").out.splitlines()) if "tokens" in line]
    assert tokens["coverage"] == cli.json("digest")["tokens"]["coverage"] == 0
