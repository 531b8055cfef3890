"""Conversations and files of evaluators, written briefly."""

import json
from pathlib import Path

from support.model_server import Turn


def talk(run, answer="Done.", tools=(), **labels):
    messages = [{"role": "user", "content": f"Help with {run}"}]
    for number, name in enumerate(tools):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "ok"})
    return {"id": run, "messages": [*messages, {"role": "assistant", "content": answer}], **labels}


def store_talks(cli, *talks, record=True):
    Path("talks.jsonl").write_text("\n".join(map(json.dumps, talks)))
    cli("import", "talks.jsonl", *["--record"] * record)


def evaluator_file(*entries, path="evaluators.toml"):
    tables = (["[[evaluator]]", *(f"{key} = {json.dumps(value)}" for key, value in each.items())] for each in entries)
    Path(path).write_text("\n".join(line for table in tables for line in table))
    return path


def judge(server, **keys):
    return {"name": "helpful", "rubric": "It helps.", "endpoint": f"{server.url}/v1", "model": "gpt-4.1-mini"} | keys


def says(result, reason="It helped."):
    """A judge's turn, which costs $0.00048 on gpt-4.1-mini."""
    return Turn(json.dumps({"reason": reason, "result": result}), cache_read=0)


def outcomes(cli, name):
    """What one evaluator now says of each run."""
    query = f"""SELECT run, coalesce(label, value::VARCHAR, 'error: ' || (evaluation->>'error'), 'unknown')
        FROM annotations WHERE name = '{name}' AND evaluation IS NOT NULL ORDER BY time_ns"""
    return dict(cli.rows(query))


def verdicts(cli):
    return dict(cli.rows("SELECT run, verdict FROM runs"))
