from support.server import JSON


def test_the_specifications_json_example_keeps_its_hex_ids(server, corpus, cli):
    answer = server.post((corpus / "otlp-examples/trace.json").read_bytes(), content_type=f"{JSON}; charset=utf-8")
    assert (answer.status, answer.body) == (200, b"{}")
    query = "SELECT trace_id, span_id, parent_id FROM spans WHERE name = 'I''m a server span'"
    assert cli.json("sql", query, "--home", server.home)["rows"] == [
        ["5b8efff798038103d269b633813fc60c", "eee19b7ec3c1b174", "eee19b7ec3c1b173"]
    ]
