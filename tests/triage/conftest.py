import json

import pytest


@pytest.fixture
def load(cli, tmp_path):
    """Import chat transcripts, and give their triage."""

    def load(runs, *flags):
        (file := tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
        cli("import", file, *flags)
        return cli.json("triage", "--limit", 1000)

    return load
