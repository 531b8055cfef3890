"""Writes a small store in the current format, with something in each of its files, and the answers that it gives.

Usage: make_sample.py FOLDER. Run it once for each new format version, and never again for that version.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PRICES = 'version = "sample"\n[models.sample-model]\ninput = 3.0\noutput = 15.0\ncache_read = 0.3\n'
AGENT = """
import os, sys, spanbook

name = sys.argv[1]
spanbook.init(service="sample", release="1.0", record=name in ("recorded", "crashed"))

@spanbook.tool(side_effect="read")
def search(query):
    return ["Refunds take five days."]

with spanbook.run(name, session=name, slice="refund") as run:
    with spanbook.llm("sample-model", messages=[{"role": "user", "content": "How long?"}]) as call:
        call.usage({"input_tokens": 40, "cache_read_input_tokens": 2000, "output_tokens": 25})
    search("refund time")
    spanbook.log("searched", hits=1)
    with spanbook.approval("refund") as approval:
        approval.decide("approved")
    if name == "crashed":
        os._exit(0)
    run.finish("done", verdict="pass")
"""
QUESTIONS = (
    "SELECT name, stop_reason, verdict, detail, spans, cache_read, output, cost_nanos FROM runs ORDER BY name",
    "SELECT run, span_id, kind, name, start_ns, duration_ns, cost_nanos, price_version FROM calls ORDER BY ALL",
    "SELECT run, span_id, parent_id, name, start_ns, end_ns, attributes FROM spans ORDER BY ALL",
    "SELECT run, time_ns, event, attributes FROM logs ORDER BY ALL",
    "SELECT run, name, value FROM scores ORDER BY ALL",
    "SELECT run FROM outlines",
)


def make(folder, scratch):
    home = Path(scratch, "store")
    Path(scratch, "prices.toml").write_text(PRICES)
    environment = {"PATH": os.environ["PATH"], "HOME": scratch, "SPANBOOK_HOME": str(home)}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], env=environment, cwd=scratch, text=True)

    def spanbook(*arguments):
        return json.loads(python("-m", "spanbook", *arguments, "--json"))

    python("-c", AGENT, "pruned")
    time.sleep(1)
    spanbook("prune", "--detail", "1s", "--prices", "prices.toml")
    python("-c", AGENT, "forgotten")
    spanbook("forget", "--session", "forgotten")
    python("-c", AGENT, "recorded")
    spanbook("score", "last", "stars", "4")
    # No command follows this one, so it stays in its journal.
    python("-c", AGENT, "crashed")
    shutil.copytree(home, folder / "store")
    answers = {question: spanbook("sql", question)["rows"] for question in QUESTIONS}
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    (folder / "export.jsonl").write_text(python("-m", "spanbook", "export"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]), scratch)
