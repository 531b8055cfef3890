"""An OpenID provider that a test can make misbehave, and a visitor who keeps cookies."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

from support.server import new_trace

SECRET = "the-secret"
ANN = {"sub": "u1", "email": "ann@example.org", "email_verified": True, "groups": ["shop-team"]}


def new_key():
    return ECKey.generate_key("P-256", {"kid": "one"})


def base64url(data):
    return urlsafe_b64encode(data).rstrip(b"=").decode()


class MockProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self._codes = f"http://127.0.0.1:{self.server_port}", {}
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        """A claim of None is left out. `answers` replaces the status and body at a path."""
        self.key, self.claims, self.userinfo, self.metadata, self.answers = new_key(), dict(ANN), {"sub": "u1"}, {}, {}
        self.sign = lambda claims: jwt.encode({"alg": "ES256", "kid": "one"}, claims, self.key)

    def approve(self, url):
        """Play the provider's page, and give the path and query that it sends the browser back to."""
        assert url.startswith(f"{self.url}/authorize?")
        self._codes[code := new_trace()] = asked = dict(parse_qsl(urlsplit(url).query))
        return f"{urlsplit(asked['redirect_uri']).path}?{urlencode({'code': code, 'state': asked['state']})}"

    def answer(self, path, form, authorization):
        if path in self.answers:
            return self.answers[path]
        if path == "/token":
            return self._redeem(form, authorization)
        metadata = {f"{name}_endpoint": f"{self.url}/{name}" for name in ("token", "userinfo")} | {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["ES256", "none"],
        }
        return 200, {
            "/.well-known/openid-configuration": metadata | self.metadata,
            "/keys": {"keys": [self.key.as_dict(private=False)]},
            "/userinfo": self.userinfo,
        }[path]

    def _redeem(self, form, authorization):
        if "token_endpoint_auth_methods_supported" in self.metadata:
            is_client = form.get("client_secret") == SECRET
        else:
            is_client = authorization == "Basic " + b64encode(f"spanbook:{SECRET}".encode()).decode()
        if not is_client:
            return 401, {"error": "invalid_client"}
        asked = self._codes.pop(form["code"], {})
        proof = base64url(sha256(form["code_verifier"].encode()).digest()), form["redirect_uri"]
        if proof != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return 400, {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.url, "aud": "spanbook", "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        claims = {name: value for name, value in (claims | self.claims).items() if value is not None}
        return 200, {"access_token": "a", "token_type": "Bearer", "id_token": self.sign(claims)}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
        status, body = self.server.answer(self.path, form, self.headers["authorization"])
        if status is not None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Visitor:
    """Asks any server under one name, as through a load balancer."""

    def __init__(self, server, provider):
        self.server, self.provider, self.cookies = server, provider, {}

    def request(self, method, path, body=None, **headers):
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        answer = self.server.request(method, path, body, host="localhost", cookie=cookie, accept="text/html", **headers)
        for line in answer.headers.get_all("set-cookie", []):
            for name, morsel in SimpleCookie(line).items():
                self.cookies[name] = morsel.coded_value
                if morsel["max-age"] == "0":
                    del self.cookies[name]
        return answer

    def get(self, path):
        return self.request("GET", path)

    def begin(self, then="/"):
        """Go to the provider, and give the callback that it answers with."""
        return self.provider.approve(self.get(f"/signin/oidc?{urlencode({'next': then})}").headers["location"])

    def sign_in(self, then="/"):
        return self.get(self.begin(then))
