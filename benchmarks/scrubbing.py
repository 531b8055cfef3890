"""Both ways in which scrubbing can be wrong: secrets that it misses, and ordinary files that it changes.

    python benchmarks/scrubbing.py [CREDSWEEPER_RULES]

The secrets are two sets that the rules were not written from. Keep it so: a case that leads to a change of the rules
moves to the tests, and a new one takes its place. One set is the model-written lines below, each filled with 20 random
secrets. The other is 20 random keys for each pattern of `strong` confidence in another scanner's list: the file
`credsweeper/rules/config.yaml` of the package `credsweeper`. A secret is caught if its last 8 characters
are gone.

The ordinary files are those of the standard library, and of installed packages that the rules were not tuned on. Any
change counts, though some of these files hold real addresses and example passwords.
"""

import random
import re
import string
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path
from re import _parser

from spanbook.privacy.keys import Hasher
from spanbook.privacy.scrub import Scrubber

TRIES = 20
# `@P@` is a password with digits and marks, and `@K@` a key in hex or base 62.
LINES = [
    "spring.datasource.password=@P@", "RABBITMQ_DEFAULT_PASS: @P@", "MINIO_ROOT_PASSWORD='@P@'",
    "JWT_SIGNING_SECRET=@K@", "ENCRYPTION_KEY = b'@K@'", "const stripeKey = '@K@';",
    'private static final String DB_PWD = "@P@";', 'let api_token: &str = "@K@";', "$config['smtp_pass'] = '@P@';",
    "define('AUTH_SALT', '@K@');", "config.action_mailer.smtp_password = '@P@'", 'admin_password = "@P@" # rotate',
    "$env:AZURE_CLIENT_SECRET = '@K@'", "set SONAR_TOKEN=@K@", "//registry.test/:_authToken=@K@",
    "aws_secret_access_key = @K@", "client-key-data: @K@", "docker run -e POSTGRES_PASSWORD=@P@ postgres",
    "kubectl create secret generic a --from-literal=password=@P@", "helm install a b --set auth.rootPassword=@P@",
    "java -Djavax.net.ssl.keyStorePassword=@P@ -jar a.jar", "wget --http-password=@P@ localhost",
    "keytool -list -storepass @P@", "ldapsearch -D cn=admin -w @P@", "zip -P @P@ a.zip a",
    "echo @P@ | docker login --password-stdin", "gh secret set DEPLOY --body @K@",
    "curl -H 'X-Auth-Token: @K@' localhost", "curl -d 'client_id=a&client_secret=@K@' localhost",
    "PRIVATE-TOKEN: @K@", "Proxy-Authorization: Basic @K@", "jdbc:mysql://db/shop?user=a&password=@P@",
    "mongodb+srv://app:@K@@cluster.test/shop", "host=db password=@P@ port=1",
    "Endpoint=sb://a.test/;SharedAccessKeyName=a;SharedAccessKey=@K@", "/a?X-Amz-Signature=@K@",
    "/a#access_token=@K@", 'req.Header.Set("X-Api-Key", "@K@")', 'props.put("password", "@P@");',
    'builder.apiKey("@K@")', 'Client(account_sid, "@K@")', '<property name="password" value="@P@"/>',
    "<Token>@K@</Token>", "Here is my API key: @K@", "I changed the wifi password to @P@ today",
    "Login: admin / @P@", "Passwort: @P@", "wachtwoord: @P@", "パスワード\uff1a@P@", "| password | @P@ |",
]  # fmt: skip
PACKAGES = ("starlette", "uvicorn", "pydantic", "jinja2", "rich", "anthropic", "aiohttp", "langgraph", "grpc")
PRINTABLE = string.ascii_letters + string.digits + "_-"

scrubber = Scrubber(Hasher("benchmark"), {})
chance = random.Random(1)


def scrub(text):
    return scrubber.text(text, 2**60)


def is_caught(text, secret):
    return secret[-8:] not in scrub(text)


def filled(line):
    letters = string.ascii_letters + string.digits
    if "@P@" in line:
        secret = "".join(chance.choices(letters, k=4) + chance.choices(letters + "!#%*-_+", k=9))
    else:
        secret = "".join(chance.choices(chance.choice(["0123456789abcdef", letters]), k=40))
    return re.sub("@[PK]@", lambda _: secret, line), secret


def sample(items):
    """Random text that a parsed pattern matches, but for its lookarounds."""
    text = ""
    for operation, argument in items:
        kind = str(operation)
        if kind == "LITERAL":
            text += chr(argument)
        elif kind in ("IN", "ANY", "NOT_LITERAL"):
            one = re._compiler.compile(_parser.SubPattern(_parser.State(), [(operation, argument)]), re.U)
            text += chance.choice([*filter(one.match, PRINTABLE)] or [*filter(one.match, string.printable)])
        elif kind.endswith("REPEAT"):
            times = chance.randint(argument[0], min(argument[1], argument[0] + 20))
            text += "".join(sample(argument[2]) for _ in range(times))
        elif kind == "BRANCH":
            text += sample(chance.choice(argument[1]))
        elif kind == "SUBPATTERN":
            text += sample(argument[3])
    return text


def foreign_keys(path):
    import yaml

    for rule in yaml.safe_load(Path(path).read_text()):
        if rule["type"] == "pattern" and rule["confidence"] == "strong":
            pattern = rule["values"][0]
            found = (re.search(pattern, sample(_parser.parse(pattern))) for _ in range(TRIES))
            yield from (match["value"] for match in found if match)


def report_caught(label, cases):
    caught = sum(is_caught(text, secret) for text, secret in cases)
    print(f"{label}: {caught:,} of {len(cases):,} caught ({caught / len(cases):.0%})")


def report_changed(label, paths):
    counts, characters, seconds = Counter(), 0, 0.0
    for path in paths:
        text, began = path.read_text(errors="replace").replace("\0", ""), time.process_time()
        scrubbed = scrub(text)
        characters, seconds = characters + len(text), seconds + time.process_time() - began
        kinds = set(re.findall(r"\[(redacted|email|phone|card|national_id):", scrubbed)) if scrubbed != text else set()
        counts.update(files=1, changed=bool(kinds), other=bool(kinds - {"email"}))
    print(
        f"{label}: {counts['changed']} of {counts['files']:,} files changed, {counts['other']} of them in more than"
        f" email addresses; {characters / seconds / 1e6:.1f} MB a second"
    )


def main():
    report_caught("Secrets in context", [filled(line) for line in LINES for _ in range(TRIES)])
    if len(sys.argv) > 1:
        keys = list(foreign_keys(sys.argv[1]))
        report_caught("Another scanner's keys, alone", [(f"use {key} here", key) for key in keys])
        report_caught("The same, as ACME_KEY=...", [(f"ACME_KEY={key}", key) for key in keys])
    import msgspec

    library, packages = Path(sysconfig.get_path("stdlib")), Path(msgspec.__file__).parents[1]
    report_changed("Standard library, top level", sorted(library.glob("*.py")))
    report_changed("Packages' source", [path for name in PACKAGES for path in (packages / name).rglob("*.py")])
    report_changed("Packages' descriptions", sorted(packages.glob("[i-z]*.dist-info/METADATA")))
    ids = [str(chance.randrange(10**15, 10**16)) for _ in range(10_000)]
    for label, form in (("alone", "{}"), ("after a name", "order_id={}")):
        changed = sum(scrub(form.format(each)) != form.format(each) for each in ids)
        print(f"Random 16-digit ids, {label}: {changed / len(ids):.1%} changed")


if __name__ == "__main__":
    main()
