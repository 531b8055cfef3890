"""Turning recording on and off."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from spanbook.journal.writer import close_inherited
from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.privacy.redactor import Redactor
from spanbook.sdk import backlog, interceptor, process
from spanbook.sdk.api import version_attributes
from spanbook.sdk.auto_runs.auto_run import is_enabled
from spanbook.sdk.clocks import Clock
from spanbook.sdk.daemons import DaemonAdoption, note_session
from spanbook.sdk.hooks import hook_auto_runs, hook_libraries
from spanbook.sdk.resource import deployment_attributes, resource_from_environment
from spanbook.sdk.stderr import warn
from spanbook.sdk.tracer import Tracer
from spanbook.sdk.workers import follow_workers
from spanbook.settings import Settings, content_level, has_endpoint, load_settings


def init(
    service: str | None = None,
    *,
    release: str | None = None,
    environment: str | None = None,
    versions: Mapping[str, str] | None = None,
    resource: Mapping[str, Any] | None = None,
    home: str | os.PathLike[str] | None = None,
    workspace: str | None = None,
    auto_runs: bool | None = None,
    record: bool | Literal["content"] | None = None,
    send_content: bool | None = None,
    content_mb: float | None = None,
    privacy: Literal["minimal", "standard"] | None = None,
    keep: Iterable[str] | None = None,
    scrub: Mapping[str, str] | None = None,
    key: str | None = None,
    propagate: Iterable[str] | None = None,
    endpoint: str | None = None,
    write_token: str | None = None,
    queue_mb: float | None = None,
    exit_seconds: float | None = None,
    head_sample: float | None = None,
    clock: Clock = time,
    ids: Callable[[int], bytes] = os.urandom,
    strict: bool = False,
) -> None:
    """Start recording. A second call replaces the first for the spans that start after it.

    A wrong setting is reported on standard error and leaves recording off, since it may have been
    meant to keep something private. With `strict`, that and every later fault is raised instead.
    """
    try:
        settings = load_settings(
            home=home,
            workspace=workspace,
            auto_runs=auto_runs,
            record=record,
            send_content=send_content,
            content_mb=content_mb,
            privacy=privacy,
            keep=_listed(keep),
            scrub=scrub and dict(scrub),
            key=key,
            propagate=_listed(propagate),
            endpoint=endpoint,
            write_token=write_token,
            queue_mb=queue_mb,
            exit_seconds=exit_seconds,
            head_sample=head_sample,
        )
        described = {
            **(resource or {}),
            **version_attributes(versions),
            **deployment_attributes(service, release, environment),
        }
        start(interceptor.adopt(settings), described, clock, ids, strict)
    except Exception as error:
        process.active = None
        if strict:
            raise
        warn(f"not recording: {error}")


def start(
    settings: Settings,
    resource: Attributes,
    clock: Clock = time,
    ids: Callable[[int], bytes] = os.urandom,
    strict: bool = False,
) -> Tracer:
    level = content_level(settings)
    defaults = {
        attrs.SERVICE: _program_name(),
        attrs.PIN: ",".join(_pins()) or None,
        attrs.PROGRAM_KEEPS: level if level != "off" or has_endpoint(settings) else None,
        attrs.MARKS_EMPTY: True,
        attrs.SENDS_CONTENT: settings.send_content or None,
    }
    flags = process.launch.resource if process.launch is not None else {}
    resource = defaults | resource_from_environment() | resource | flags
    process.active = Tracer(settings, resource, clock, ids, strict, process.launch, _make_redactor)
    note_session()
    follow_workers()
    hook_libraries()
    if is_enabled(process.active):
        hook_auto_runs()
    return process.active


def flush(timeout: float = 10) -> bool:
    """Sync this process's records to the disk, deliver them to any endpoint, and say whether every one arrived.

    Records outlive the process without this. It matters if the machine may stop, or its disk go, as in a
    serverless function. It waits at most `timeout` seconds for the endpoint, and as long for large content.
    """
    tracer = process.active
    if tracer is None:
        return True
    is_recorded = backlog.finish(timeout)
    is_delivered = tracer.exporter is None or tracer.exporter.flush(timeout)
    try:
        tracer.journal.sync()
    except OSError:
        return False
    return is_recorded and is_delivered and dropped() == 0


def dropped() -> int:
    """How many records this process has failed to keep since `init`."""
    tracer = process.active
    if tracer is None:
        return 0
    return tracer.faults + tracer.journal.dropped + (tracer.exporter.dropped if tracer.exporter else 0)


def shutdown() -> None:
    """Stop recording. A span that is still open will show as crashed. Exiting does not need this."""
    backlog.finish()
    tracer, process.active = process.active, None
    if tracer is not None:
        tracer.journal.close()
        if tracer.content_journal is not None:
            tracer.content_journal.close()
        if tracer.exporter is not None:
            tracer.exporter.close()


def pinned(factor: str) -> bool:
    """Whether this rerun should use the baseline of `factor`, such as `model` or `prompt`. It works before `init`."""
    return factor in _pins()


def _pins() -> list[str]:
    """Read the factors that a rerun puts back to their baseline."""
    return [name for each in os.environ.get("SPANBOOK_PIN", "").split(",") if (name := each.strip())]


def _make_redactor(tracer: Tracer, secret: str) -> Redactor:
    if not tracer.settings.record:
        return Redactor(tracer.settings, secret)
    from spanbook.sdk.recording_redactor import RecordingRedactor

    return RecordingRedactor(tracer, secret)


def _listed(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _program_name() -> str:
    if process.launch is not None:
        return process.launch.name
    name = os.path.splitext(os.path.basename(sys.argv[0] if sys.argv else ""))[0]
    return "python" if name in ("", "-c", "-m", "-", "__main__") else name


def _after_fork() -> None:
    close_inherited()
    if process.active is not None:
        process.active.restart_in_child()
        DaemonAdoption(process.active.journal)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
