import pytest
from support.frameworks import OFFLINE, RefusingProxy


@pytest.fixture(autouse=True)
def offline(model, monkeypatch):
    """Turn off what frameworks fetch and send by themselves, and fail if one tries all the same."""
    with RefusingProxy() as proxy:
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy.url)
        for name, value in (OFFLINE | proxies).items():
            monkeypatch.setenv(name, value)
        # LlamaIndex reads only this older name.
        monkeypatch.setenv("OPENAI_API_BASE", f"{model.url}/v1")
        yield
    assert proxy.refused == []
