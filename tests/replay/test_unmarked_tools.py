from support.model_server import Turn
from support.replaying import program, record

AGENT = """
    tools = {"look": spanbook.tool("look")(lambda: "found"), "refund": lambda: "done", "close": sys.exit}
    messages = [{"role": "user", "content": "Refund order 7"}]
    while True:
        messages.append(client.post(URL, json=body(messages)).json()["choices"][0]["message"])
        for call in messages[-1]["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": tools[call["function"]["name"]]()})
"""


def test_a_replay_names_the_unmarked_tools_that_ran_again_or_may_have(model, cli):
    model.script(*(Turn(tools=[(name, {})]) for name in ("look", "refund", "refund", "close")))
    record(command := program(AGENT))
    assert cli("replay", "--", *command).out.splitlines()[1:3] == [
        "Unmarked tools ran again: refund (2 times)",
        "Unmarked tools may have run again: close",
    ]
