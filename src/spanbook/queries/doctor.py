"""A self-test, and the things that make Spanbook's answers poorer without any error."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.files import make_folder
from spanbook.journal.format import VERSION, Header
from spanbook.journal.writer import JournalWriter
from spanbook.model.records import OWN_SCOPE, Span
from spanbook.model.wording import counted, listed
from spanbook.privacy.catalog import is_known_content
from spanbook.privacy.keys import is_fingerprint
from spanbook.settings import Settings
from spanbook.sources.times import parse_zone
from spanbook.store.snapshot import Snapshot
from spanbook.store.store import Store

# How many of the newest spans are searched for attributes that the allow-list does not know.
_SPANS_SEARCHED = 2000


class Check(Struct):
    name: str
    # A `note` makes answers poorer. A `problem` loses data or stops commands.
    status: Literal["ok", "note", "problem"]
    detail: str


class Health(Struct):
    ok: bool
    checks: list[Check]


def doctor(store: Store) -> Health:
    checks = [_privacy(store.settings), _time_zone(), _self_test(store)]
    try:
        store.refresh()
        with store.read() as snapshot:
            checks += _contents(snapshot)
    except SpanbookError as error:
        checks.append(Check("store", "problem", str(error)))
    return Health(all(check.status != "problem" for check in checks), checks)


def _privacy(settings: Settings) -> Check:
    content = "content is recorded, scrubbed" if settings.record else "content is not recorded"
    return Check("privacy", "ok", f"{settings.privacy}; {content}")


def _time_zone() -> Check:
    name = os.environ.get("TZ")
    if name is None:
        return Check("time zone", "ok", "the system's")
    try:
        # The C library also takes a file, or a rule such as EST5EDT.
        if not any(map(str.isdigit, name)) and not os.path.isfile(name.removeprefix(":")):
            parse_zone(name.removeprefix(":"))
    except SpanbookError:
        return Check("time zone", "note", f"TZ={name!r} names no zone, so times are in UTC; mend it or use --tz")
    return Check("time zone", "ok", name)


def _self_test(store: Store) -> Check:
    """On the store's own disk, since a network or container file system may lack the locks that it needs."""
    try:
        with store.explained():
            make_folder(store.home)
            with tempfile.TemporaryDirectory(prefix="doctor-", dir=store.home) as home:
                seen = _stop_reasons_of_a_crash(home, store.now_ns())
    except SpanbookError as error:
        return Check("recording", "problem", str(error))
    if seen != ["running", "crashed"]:
        return Check("recording", "problem", f"file locks do not work in {store.home}; move the store to a local disk")
    return Check("recording", "ok", "a test run was written, folded, and seen to crash")


def _stop_reasons_of_a_crash(home: str, now_ns: int) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    scratch = Store(Settings(home=home))
    writer = JournalWriter(home, Header(VERSION, {}, OWN_SCOPE, "sdk"), refuse)
    writer.append(Span("1" * 32, "1" * 16, None, "self-test", "run", now_ns, {}))
    seen = []
    for _ in range(2):
        scratch.refresh()
        with scratch.read() as snapshot:
            seen += [reason for (reason,) in snapshot.rows("SELECT stop_reason FROM runs")]
        writer.close()
    return seen


def _contents(snapshot: Snapshot) -> Iterator[Check]:
    [(runs, incomplete)] = snapshot.rows("SELECT count(*), count(*) FILTER (ended AND NOT complete) FROM runs")
    yield Check("store", "ok", f"{snapshot.home} holds {counted(runs, 'run')}")
    if lost := snapshot.manifest.lost + snapshot.manifest.damaged:
        yield Check("losses", "note", f"{counted(lost, 'record')} could not be written or read; was the disk full?")
    if incomplete:
        detail = f"{counted(incomplete, 'run')} ended with missing usage or a broken trace; see `spanbook check`"
        yield Check("telemetry", "note", detail)
    estimated = snapshot.rows("SELECT name FROM calls WHERE estimated_nanos > 0 GROUP BY name ORDER BY count(*) DESC")
    if estimated:
        names = listed([name for (name,) in estimated], 6)
        yield Check("prices", "note", f"cost is estimated for {names}; run `spanbook reprice --prices FILE`")
    if hidden := _hidden_attributes(snapshot):
        detail = f"only fingerprints are kept of {listed(hidden, 6)}; name the safe ones in the `keep` setting"
        yield Check("attributes", "note", detail)


def _hidden_attributes(snapshot: Snapshot) -> list[str]:
    """The commonest first."""
    spans = snapshot.structs("spans", f"scope != '{OWN_SCOPE}' ORDER BY start_ns DESC LIMIT {_SPANS_SEARCHED}")
    names = Counter(name for span in spans for name, value in span.attributes.items() if is_fingerprint(value))
    return [name for name, _ in names.most_common() if not is_known_content(name)]
