"""What the benchmarks share: scratch homes, timed commands, loopback servers, installed peers and the table."""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import platformdirs

CACHE = Path(platformdirs.user_cache_dir("spanbook-bench"))
SPANBOOK = (sys.executable, "-m", "spanbook")
_SAMPLE_SECONDS = 0.02
_FLAT = 1.25
_MEMORY_LIMIT_MB = 600


class Row(NamedTuple):
    """A figure beside a peer's. The target is the least `lead` over the peer, or the most `share` of its figure."""

    title: str
    ours: float
    theirs: float | None = None
    peer: str = ""
    lead: float | None = None
    share: float | None = None
    more_is_better: bool = False

    @property
    def ratio(self):
        """A share where that is the target, and otherwise the lead."""
        above, below = (self.ours, self.theirs) if self.share or self.more_is_better else (self.theirs, self.ours)
        return above / below if below else float("inf") if above else 1.0

    @property
    def is_met(self):
        """None without a target."""
        if self.share is not None:
            return self.ours <= self.share * self.theirs
        return None if self.lead is None else self.ratio >= self.lead

    def __str__(self):
        line = f"{self.title:<62}{_figure(self.ours):>10}"
        if self.theirs is not None:
            ratio = "" if self.share == 0 else f"{self.ratio:.2f}x"
            line += f"{_figure(self.theirs):>10} {self.peer:<20}{ratio:>8}"
        if self.is_met is not None:
            target = "none" if self.share == 0 else f"at most {self.share}x" if self.share else f"lead {self.lead}x"
            line += f"  {target:<14}{'met' if self.is_met else 'MISSED'}"
        return line


def _figure(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def memory_rows(title, megabytes, with_less, less, peak=None):
    """Memory is flat if it is much the same with a fraction of the input. Give `peak` if `megabytes` is not that."""
    yield Row(title, megabytes, with_less, less, share=_FLAT)
    yield Row("  At its peak, to the limit", peak or megabytes, _MEMORY_LIMIT_MB, "the limit", share=1)


def spread_rows(rows):
    """The rows of one measure's workloads, and then the best, the median and the worst of them by their lead."""
    measured = []
    for row in rows:
        measured.append(row)
        yield row
    measured.sort(key=lambda row: row.ratio)
    for title, at in (("best", -1), ("typical", (len(measured) - 1) // 2), ("worst", 0)):
        yield measured[at]._replace(title=f"  The {title} of these", lead=None)


def print_rows(rows):
    """Each as soon as it is measured. Returns them."""
    print(f"{'':<62}{'Spanbook':>10}{'Peer':>10}{'Ratio':>29}  Target")
    printed = []
    for row in rows:
        print(row, flush=True)
        printed.append(row)
    return printed


def argument_parser(docstring):
    return argparse.ArgumentParser(description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter)


@contextmanager
def scratch_home(**variables):
    """The whole environment for a command, with an empty home folder and a store in that."""
    with tempfile.TemporaryDirectory(prefix="spanbook-") as home:
        # Bytecode outlives the home, so that no command is timed while it compiles more than once.
        own = {"HOME": home, "SPANBOOK_HOME": f"{home}/store", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}
        yield own | {"PATH": os.defpath, "TZ": "UTC"} | variables


class Finished(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes
    code: int


def timed(command, environment, codes=(0,), stdout=None):
    """Run a command in its home folder, with nothing to read. It must exit with one of these codes."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout or output, "stderr": errors}
        began = time.perf_counter()
        process = subprocess.Popen(command, env=environment, cwd=environment["HOME"], **streams)
        with watched_memory(process.pid) as samples:
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in codes:
            sys.exit(f"{command} failed:\n{(output.read() + errors.read()).decode(errors='replace')}")
        return Finished(seconds, usage.ru_utime + usage.ru_stime, max(samples), output.read(), process.returncode)


def in_turns(rounds, *measures):
    """The median of each measure. They take turns, so that a change in the machine's load hits all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median_low(column) for column in zip(*samples, strict=True)]


def resident_megabytes(pid):
    """Of a process and its descendants together. Only Linux tells this, and elsewhere it is 0.

    They map the same libraries, so pages of files count once: those of the process that has most. A sum of RSS would
    count them in each, and PSS would leave out the share of any other program that uses them.
    """
    pages = list(_resident_pages(pid))
    total = sum(own for own, _ in pages) + max((of_files for _, of_files in pages), default=0)
    return total and total * os.sysconf("SC_PAGE_SIZE") / 10**6


def _resident_pages(pid):
    """For a process and each descendant: its own pages, and those of files."""
    with suppress(OSError):
        children = [each for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()]
        _, resident, of_files, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        yield resident - of_files, of_files
        for child in children:
            yield from _resident_pages(child)


@contextmanager
def watched_memory(pid, every_seconds=_SAMPLE_SECONDS):
    """Gives a list that fills with samples. The system's own peak would include that of the parent."""
    samples, done = [0], threading.Event()

    def watch():
        while not done.wait(every_seconds):
            samples.append(resident_megabytes(pid))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


@contextmanager
def serving(handler):
    """An HTTP server on loopback, with its `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def installed(folder, packages):
    """The Python of an environment with these packages, which is made unless it is there."""
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def installed_megabytes(folder):
    """Without what depends on the installer: bytecode, and the installer itself."""
    [packages] = folder.glob("lib/python*/site-packages")
    tops = [each for each in packages.iterdir() if each.name not in ("pip", "setuptools", "pkg_resources")]
    files = (path for top in tops for path in (top, *top.rglob("*")) if path.suffix != ".pyc" and path.is_file())
    return sum(path.stat().st_size for path in files) / 10**6


def discarding_provider():
    """opentelemetry-sdk at its cheapest: its batch processor, and an exporter that does nothing."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        def export(self, spans):
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard()))
    return provider
