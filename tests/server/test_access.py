import asyncio
import ssl
import subprocess
from base64 import b64encode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import grpc
import httpx2 as httpx
import pytest
from starlette.responses import Response
from support.server import PROTOBUF, Server, export_by_grpc, new_trace, protobuf
from support.spans import healthy_run

from spanbook.errors import SpanbookError
from spanbook.interfaces.http.auth import Auth
from spanbook.interfaces.http.callers import Callers
from spanbook.interfaces.http.middleware import AuthMiddleware
from spanbook.settings import Settings

WRITE_TOKEN = "invented-write-token"


@pytest.mark.parametrize(
    "path", ["/", "/api/runs", "/api/runs/last", "/api/stats", "/metrics", "/other", "/healthz/../api/runs"]
)
def test_reading_needs_the_token_even_on_loopback(server, path):
    for headers in (
        {},
        {"authorization": "Bearer wrong"},
        {"authorization": "Basic é"},
        {"cookie": f"spanbook-{server.port}="},
    ):
        answer = server.request("GET", f"{path}?token=", **headers)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_the_printed_link_moves_the_token_to_a_cookie(server):
    answer = server.request("GET", server.serving["link"].removeprefix(server.url))
    assert (answer.status, answer.headers["Location"]) == (303, "/")
    assert "HttpOnly" in answer.headers["Set-Cookie"]
    cookie = answer.headers["Set-Cookie"].partition(";")[0]
    assert server.request("GET", "/api/runs", cookie=cookie).status == 200
    assert (server.home / "read-token").read_text() == server.token
    assert (server.home / "read-token").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "page.example"},
        {"host": "127.0.0.1.page.example", "origin": "http://127.0.0.1.page.example"},
        {"origin": "https://page.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_a_web_page_can_neither_read_nor_write(server, headers):
    assert server.post(protobuf(healthy_run(trace := new_trace())), **headers).status == 403
    assert server.read("/api/runs", **headers).status == 403
    assert "Auth-Control-Allow-Origin" not in server.request("OPTIONS", "/v1/traces", **headers).headers
    assert server.read(f"/api/runs/{trace}").status == 404


def test_its_own_names_and_origin_are_taken(server):
    for host in (f"localhost:{server.port}", f"[::1]:{server.port}", "LOCALHOST"):
        assert server.read("/api/runs", host=host, origin=f"http://{host}").status == 200


@pytest.mark.parametrize(("host", "names"), [("0.0.0.0", ()), ("192.0.2.7", ()), ("127.0.0.1", ("proxy.example",))])
def test_off_loopback_writing_needs_a_lasting_token_of_its_own(tmp_path, host, names):
    auth = Auth(Settings(home=str(tmp_path), allow_hosts=names), host)
    assert [auth.is_writer(token) for token in ("", auth.read_token, auth.write_token)] == [False, False, True]
    assert not auth.is_reader(auth.write_token)
    again = Auth(Settings(home=str(tmp_path), allow_hosts=names), host)
    assert (again.read_token, again.write_token) == (auth.read_token, auth.write_token)


def test_on_a_network_an_unknown_name_is_taken_only_with_a_token(tmp_path):
    settings = Settings(home=str(tmp_path))
    auth = Auth(settings, "0.0.0.0")
    app = AuthMiddleware(Response(), Callers(settings, auth))

    async def ask(token):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post("http://collector:4318/v1/traces", headers={"Authorization": f"Bearer {token}"})

    assert asyncio.run(ask(auth.write_token)).status_code == 200
    assert "--allow-host" in asyncio.run(ask("wrong")).text


@pytest.mark.parametrize("tokens", [{"read_token": "short"}, {"read_token": WRITE_TOKEN, "write_token": WRITE_TOKEN}])
def test_a_weak_or_shared_token_is_refused(tmp_path, tokens):
    with pytest.raises(SpanbookError, match="token"):
        Auth(Settings(home=str(tmp_path), **tokens), "127.0.0.1")


def test_a_token_file_saved_by_an_editor_is_read(tmp_path):
    (tmp_path / "read-token").write_bytes(b"\xef\xbb\xbfinvented-read-token \r\n")
    assert Auth(Settings(home=str(tmp_path)), "127.0.0.1").read_token == "invented-read-token"


@pytest.mark.slow
def test_tls_and_the_write_token_cover_both_ports(home, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    name = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *name, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=certificate)))
    trusted = grpc.ssl_channel_credentials(certificate.read_bytes())
    with Server(
        home, "--tls-cert", certificate, "--tls-key", key, grpc=True, SPANBOOK_WRITE_TOKEN=WRITE_TOKEN
    ) as server:

        def call(path, authorization, body=None):
            headers = {"Content-Type": PROTOBUF, "Authorization": authorization}
            return opener.open(Request(server.url + path, body, headers)).read()

        with pytest.raises(OSError, match="401"):
            call("/v1/traces", "", protobuf(healthy_run(new_trace())))
        with pytest.raises(grpc.RpcError) as refused:
            export_by_grpc(server, protobuf(healthy_run(new_trace())), trusted)
        assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
        bearer = f"Bearer {WRITE_TOKEN}"
        call("/v1/traces", bearer, protobuf(healthy_run(new_trace())))
        call(
            "/v1/traces",
            f"Basic {b64encode(f'any:{WRITE_TOKEN}'.encode()).decode()}",
            protobuf(healthy_run(new_trace())),
        )
        export_by_grpc(server, protobuf(healthy_run(new_trace())), trusted, metadata=[("authorization", bearer)])
        with pytest.raises(OSError, match="401"):
            call("/api/runs", bearer)
        assert b'"total":3' in call("/api/runs", f"Bearer {server.token}")
