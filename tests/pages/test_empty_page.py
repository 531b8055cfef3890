"""The page of a store that has no run."""

from support.pages import Html
from support.server import Server


def test_its_commands_name_the_store_that_is_served(tmp_path):
    with Server(home := tmp_path / "my store") as server:
        text = Html(server.read("/", accept="text/html").body).text.replace('"', "'")
    assert f"spanbook import --home '{home}'" in text
    assert f"spanbook run --home '{home}' -- python" in text
