"""Experiments over recorded runs, in which the model is real and the tools are served."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import run_python
from support.leaks import leaks
from support.model_server import Turn

pytestmark = pytest.mark.slow

SHOP = """
import json, os, sys, httpx, spanbook

@spanbook.tool(side_effect="read")
def look(order):
    with open("world.txt", "a") as world:
        world.write(f"look {order}\\n")
    return f"order {order} left on Monday"

def answer(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    with spanbook.run("shop", request=question):
        with spanbook.tool("count_words", side_effect="read"):
            len(question.split())
        while True:
            body = {"model": "gpt-4.1", "messages": messages}
            reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
            message = reply.json()["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages.append(message)
            for call in message["tool_calls"]:
                result = look(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

def names_a_day(output):
    return "Monday" in output

if __name__ == "__main__":
    print(answer(sys.stdin.read()))
"""


def looks(order):
    return Turn(tools=[("look", {"order": order})])


@pytest.mark.parametrize(
    "task", [["--task", "shop:answer"], ["--", sys.executable, "shop.py"]], ids=["function", "command"]
)
def test_a_new_prompt_is_tried_on_recorded_runs_and_no_tool_runs(cli, model, home, task):
    Path("shop.py").write_text(SHOP)
    Path("kind.txt").write_text("Be kind.")
    model.script(looks(7), Turn(text="Soon."), looks(8), Turn(text="Later."))
    run_python("import spanbook, shop; spanbook.init(record=True); shop.answer('My parrot?'); shop.answer('And 8?')")
    cli("dataset", "add", "asked", "--name", "shop")
    Path("more.jsonl").write_text('{"id": "typed", "input": "Hello?"}')
    cli("dataset", "import", "asked", "more.jsonl")
    model.received.clear()
    model.script(looks(7), Turn(text="It left on Monday."), looks(9))

    flags = ["--live", "--system-prompt", "kind.txt", "--evaluator", "shop:names_a_day", "--release", "kind", "--json"]
    command = [sys.executable, "-m", "spanbook", "experiment", "asked", *flags, *task]
    printed = subprocess.run(command, stdout=subprocess.PIPE, timeout=120)
    result = json.loads(printed.stdout)

    assert Path("world.txt").read_text().splitlines() == ["look 7", "look 8"]
    sent = [json.loads(each.body)["messages"] for each in model.received]
    assert ([each[0]["content"] for each in sent], sent[1][-1]["content"]) == (
        ["Be kind."] * 3,
        "order 7 left on Monday",
    )
    assert (result["success"], result["diverged"], result["untried"]) == (
        {"passed": 1, "judged": 1, "unjudged": 1, "rate": 1},
        1,
        1,
    )
    assert "were not served: count_words." in result["notes"][0]
    assert (result["cost"]["usd"] > 0, cli.json("runs")["total"]) == (True, 4)

    [[source]] = cli.rows("SELECT run FROM runs WHERE name = 'shop' ORDER BY start_ns LIMIT 1")
    cli("forget", source)
    assert leaks(home, ("parrot",)) == []
