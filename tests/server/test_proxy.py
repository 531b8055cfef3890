"""A path prefix, and whose forwarded headers count. tests/pages/test_behind_nginx.py tries a real proxy."""

import pytest
from support.pages import Html
from support.server import Server, protobuf
from support.spans import root

FORWARDED = {"x_forwarded_host": "tools.example.org", "x_forwarded_proto": "https"}


def address_in_schema(server, **headers):
    return server.read("/spanbook/api/openapi.json", **headers).json()["servers"][0]["url"]


@pytest.mark.slow
@pytest.mark.parametrize(("trusted", "is_believed"), [("", False), ("10.0.0.0/8", False), ("::1, 127.0.0.9/8", True)])
def test_only_a_trusted_proxy_names_the_host_and_scheme(home, trusted, is_believed):
    options = ("--path-prefix", "spanbook/", "--allow-host", "tools.example.org")
    with Server(home, *options, SPANBOOK_TRUSTED_PROXIES=trusted) as server:
        origin = "https://tools.example.org" if is_believed else f"http://127.0.0.1:{server.port}"
        assert address_in_schema(server, **FORWARDED) == f"{origin}/spanbook"
        signed_in = server.request("GET", f"/spanbook/runs?token={server.token}", **FORWARDED)
        assert signed_in.headers["Location"] == "/spanbook/runs"
        assert ("Secure" in signed_in.headers["Set-Cookie"]) == is_believed
        assert server.read("/api/runs", x_forwarded_host="other.example.org").status == (403 if is_believed else 200)


@pytest.mark.slow
def test_a_prefix_is_on_every_link_whether_or_not_the_proxy_removes_it(home):
    with Server(home, "--path-prefix", "/team/spanbook") as server:
        assert f":{server.port}/team/spanbook/?token=" in server.serving["link"]
        for path in ("/team/spanbook", "/team/spanbook/", "/team/spanbook/usage/", "/usage"):
            answer = server.read(path)
            links = [link for link in Html(answer.body).values("href") if not link.startswith("#")]
            assert answer.status == 200 and links and all(link.startswith("/team/spanbook/") for link in links)
        assert server.read("/team/spanbooks").status == 404
        assert server.request("GET", "/healthz").status == 200
        assert server.post(protobuf([root()])).status == 401


@pytest.mark.parametrize(
    ("option", "text", "said"),
    [
        ("--path-prefix", "https://example.org/spanbook", "is not a path prefix"),
        ("--path-prefix", "/a/../b", "is not a path prefix"),
        ("--trust-proxy", "nginx", "name a proxy by an address"),
    ],
)
def test_a_wrong_option_is_refused_before_the_server_starts(cli, option, text, said):
    assert said in cli.error("serve", "--port=0", "--no-grpc", option, text)
