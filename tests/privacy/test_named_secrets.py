"""Secrets that only a query parameter's name, or the name beside them, gives away."""

import pytest

from spanbook.privacy.keys import Hasher
from spanbook.privacy.placeholders import Placeholders
from spanbook.privacy.scrub import Scrubber

SECRET = "9f8b7c6d5e4f3a2b1c0d9e8f"


@pytest.fixture(params=["store", "recording"])
def scrub(request):
    scrubber = Scrubber(Hasher("key"), {}) if request.param == "store" else Placeholders({})
    return lambda value: scrubber.value(value, 4096)


@pytest.mark.parametrize(
    "value",
    [
        f"Client error '401' for url 'http://127.0.0.1/weather?q=Oslo&appid={SECRET}'",
        f"http://127.0.0.1/current.json?key={SECRET}&q=Oslo",
        f"http://127.0.0.1/blob?sv=2024&sig={SECRET}%3D",
        f"http://127.0.0.1/callback?code={SECRET}",
        [["Authorization", f"Basic {SECRET}"], ["Accept", "text/html"]],
        [["x-api-key", SECRET]],
        [{"name": "DB_PASSWORD", "value": SECRET}],
    ],
)
def test_they_are_scrubbed_and_only_once(scrub, value):
    scrubbed = scrub(value)
    assert SECRET not in repr(scrubbed)
    assert scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "value",
    [
        "http://127.0.0.1/issues?key=SHOP-1234&code=404",
        "sorted(rows, key=operator.itemgetter)",
        {"required": ["password", "user_name"]},
        {"name": "colour", "value": "green"},
    ],
)
def test_what_only_resembles_them_is_left(scrub, value):
    assert scrub(value) == value
