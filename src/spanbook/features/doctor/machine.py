"""Checks of this machine and the store's files."""

import os
import stat
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from spanbook.errors import SpanbookError
from spanbook.features.doctor.check import Check, judge
from spanbook.features.shared.time_zones import parse_zone
from spanbook.files import make_folder
from spanbook.journal.format import VERSION, Header
from spanbook.journal.outbox import outboxes
from spanbook.journal.reader import Journal
from spanbook.journal.writer import JournalWriter
from spanbook.model.records import OWN_SCOPE, SECOND, Span
from spanbook.model.wording import counted
from spanbook.settings import FILE_NAME, Settings
from spanbook.storage.store import Store

_OLD_PRICES_DAYS = 90


def time_zone() -> Check:
    name = os.environ.get("TZ")
    if name is None:
        return Check("time zone", "passed", "the system's")
    try:
        # The C library also takes a file, or a rule such as EST5EDT.
        if not any(map(str.isdigit, name)) and not os.path.isfile(name.removeprefix(":")):
            parse_zone(name.removeprefix(":"))
    except SpanbookError:
        return Check(
            "time zone", "failed", f"TZ={name!r} names no zone, so times are in UTC", "correct it, or use --tz"
        )
    return Check("time zone", "passed", name)


def recording(store: Store) -> Check:
    """Record a test run on the store's own disk, since a network or container file system may lack locks."""
    mend = "set SPANBOOK_HOME to a folder of yours on a local disk"
    try:
        with store.explained():
            make_folder(store.home)
            with tempfile.TemporaryDirectory(prefix="doctor-", dir=store.home) as home:
                seen = _stop_reasons_of_a_crash(home, store.now_ns())
    except SpanbookError as error:
        return Check("recording", "failed", str(error), mend, serious=True)
    if seen != ["running", "crashed"]:
        return Check("recording", "failed", f"file locks do not work in {store.home}", mend, serious=True)
    return Check("recording", "passed", "a test run was written and ingested, and its crash was detected")


def permissions(home: str) -> Check:
    if os.name != "posix":
        return Check("permissions", "not_checked", "this system has no file modes")
    # A settings file is the user's own, and the folder may have been there before the store.
    exposed = [path for path in Path(home).rglob("*") if path.name != FILE_NAME and _is_exposed(path)]
    if exposed:
        detail = f"other users have access to {counted(len(exposed), 'file')}, such as {exposed[0]}"
        return Check("permissions", "failed", detail, f"run `chmod -R go= {home}`", serious=True)
    return Check("permissions", "passed", "only their owner can read the store's files")


def dead_journals(home: str) -> Check:
    """Count the journals that ended programs left. Call it before an ingest, which would remove some."""
    journal = Journal(home)
    waiting = sum(not journal.lives(writer) for writer in journal.files())
    undelivered = sum(
        not outbox.lives(writer)
        and not all(outbox.cursor(writer).has_passed(name, outbox.size(name)) for name in names)
        for outbox in outboxes(home)
        for writer, names in outbox.files().items()
    )
    detail = f"ended programs left {waiting:,} to ingest and {undelivered:,} to deliver"
    return judge("journals", not undelivered, detail, "start a program with the same store and endpoint to send them")


def price_age(store: Store) -> Check:
    """Check the price table's age. It has no date of its own, so the date of its installation is used."""
    package = distribution("genai-prices")
    installed = os.path.getmtime(str(package.locate_file("genai_prices")))
    days = max(0, int(store.now_ns() / SECOND - installed) // 86400)
    detail = f"genai-prices {package.version} was installed {counted(days, 'day')} ago"
    return judge("price table", days <= _OLD_PRICES_DAYS, detail, "upgrade genai-prices, and run `spanbook reprice`")


def _is_exposed(path: Path) -> bool:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:  # an ingest has just removed it
        return False
    return stat.S_ISREG(mode) and bool(mode & (stat.S_IRWXG | stat.S_IRWXO))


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
