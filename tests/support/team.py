"""A real server with workspaces, and requests made with their keys."""

import json
from urllib.parse import urlencode

from spanbook.features.keys.managing import create_key
from spanbook.settings import load_settings
from support.server import JSON, protobuf
from support.spans import chat, root


def make_key(home, workspace, role, name=None, *, expires=None, origins=(), rate=None):
    settings = load_settings(home=str(home), workspace=workspace)
    return create_key(settings, name or f"{workspace}-{role}", role, expires, None, origins, rate).key


def talk(trace, text, name="agent"):
    """A run whose request and answer have this text."""

    def said(role):
        return [{"role": role, "parts": [{"type": "text", "content": f"{text} from the {role}"}]}]

    messages = {"gen_ai.input.messages": said("user"), "gen_ai.output.messages": said("assistant")}
    prompt = {"gen_ai.system_instructions": [{"type": "text", "content": f"Remember {text}"}]}
    return [root(trace=trace, name=name, session="chat-1"), chat("talk", 0, 10, trace=trace, **messages, **prompt)]


class Holder:
    """Asks a server with one key, or with none."""

    def __init__(self, server, key):
        self.server, self.key = server, key

    def request(self, method, path, body=None, **headers):
        bearer = {"authorization": f"Bearer {self.key}"} if self.key else {}
        return self.server.request(method, path, body, **bearer, **headers)

    def get(self, path, /, **parameters):
        return self.request("GET", f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path)

    def post(self, path, values, **headers):
        return self.request("POST", path, json.dumps(values).encode(), content_type=JSON, **headers)

    def send(self, spans):
        return self.request("POST", "/v1/traces", protobuf(spans), content_type="application/x-protobuf")

    def runs(self):
        return [run["run"] for run in self.get("/api/runs").json()["runs"]]
