"""Each shape of API key, and each kind of name that gives its value away. The keys are invented."""

import pytest

from spanbook.privacy.api_keys import SHAPES
from spanbook.privacy.keys import Hasher
from spanbook.privacy.scrub import Scrubber

scrubber = Scrubber(Hasher("a key for these tests"), {})

# What follows most prefixes, and the exceptions.
BODY = "a1B2" * 26
BODIES = dict.fromkeys(("AKIA", "ASIA", "ABIA"), "A1" * 8) | {"LTAI": BODY[:20], "dapi": "a1" * 16}
BODIES["SG."] = f"{BODY[:22]}.{BODY[:43]}"
PREFIXES = sorted({*SHAPES, "sk-", "ghp_", "xoxb-", "xapp-", "GOCSPX-", "pylf_"})
SECRET_NAMES = [
    "authorization_header", "cookie_jar", "all_cookies", "password_2nd", "passwd", "db_pwd", "passphrase",
    "secret_value", "secrets", "credential", "aws_credentials", "apikey_header", "bearer", "jwt", "cvv", "cvc",
    "x-api-key", "apiKeys", "private_key", "accessKey", "mysecretkey", "signing_key", "refresh_token", "basic_auth",
    "passwd_input", "pwd_input", "passphrase_input", "secret_input", "csrf_token", "db_pass", "AZURE_OPENAI_KEY",
]  # fmt: skip
IDENTITY_NAMES = {
    "homePhone": "phone", "phone_number": "phone", "card_number": "card", "credit_card": "card",
    "national_id": "national_id", "passport_number": "national_id", "ssn": "national_id",
}  # fmt: skip


@pytest.mark.parametrize("prefix", PREFIXES)
def test_an_api_key_is_known_by_its_prefix(prefix):
    key = prefix + BODIES.get(prefix, BODY)
    assert scrubber.text(f"with {key} then", 999) == "with [redacted:api_key] then"
    assert not scrubber.is_inert(key)


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_secret_is_known_by_its_name(name):
    assert scrubber.value({name: "plain"}, 999) == {name: "[redacted:secret]"}


@pytest.mark.parametrize("name", IDENTITY_NAMES)
def test_an_identity_is_known_by_its_name(name):
    assert scrubber.value({name: "plain"}, 999)[name].startswith(f"[{IDENTITY_NAMES[name]}:")
