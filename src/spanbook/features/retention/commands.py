"""Commands that delete, and the trail that they leave."""

from functools import partial

from spanbook.errors import SpanbookError
from spanbook.features.shared.options import Commands, Options, settings_from
from spanbook.features.shared.parameters import STORED_RUN
from spanbook.model.values import storable
from spanbook.settings import DEFAULT_WORKSPACE, load_settings, server_home

_LAYERS = {
    "content": "recorded content",
    "detail": "spans and logs",
    "summaries": "whole runs",
    "audit": "audit entries",
}


def register(commands: Commands) -> None:
    parser = commands.add("prune", prune)
    for layer, what in _LAYERS.items():
        parser.add_argument(f"--{layer}", metavar="AGE", help=f"delete {what} older than this, such as 30d")
    parser.add_argument(
        "--sample", metavar="SHARE", help="keep the detail of only this share of ordinary runs, such as 5%%"
    )
    parser.add_argument("--dry-run", action="store_true", help="only count what would be deleted")
    parser.add_argument("--trust-clock", action="store_true", help="delete by age even if the clock has leapt")

    parser = commands.add("forget", forget)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("run", nargs="?", type=storable, metavar="RUN", help=STORED_RUN)
    subject.add_argument("--session", type=storable, metavar="ID", help="all of a session")
    subject.add_argument("--user", type=storable, metavar="ID", help="all of a user, by id or pseudonym")
    parser.add_argument(
        "--shared", action="store_true", help="also delete the text of work that may be theirs or other users'"
    )

    parser = commands.add("audit", audit)
    parser.add_argument("run", nargs="?", type=storable, metavar="RUN", help="list only this run's entries")
    parser.add_argument("--head", metavar="HASH", help="a hash from an earlier audit, to look for in the trail")
    parser.add_argument("--limit", type=_count, default=20, metavar="N", help="the most to list; default: 20")


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**12:
        raise SpanbookError(f"--limit {text!r} is not a positive whole number")
    return int(text)


def prune(options: Options) -> int:
    """Delete what sampling and retention no longer keep. A flag overrides its setting."""
    from spanbook.features.retention.terminal import show_pruned
    from spanbook.features.shared.handlers import emit, update_store
    from spanbook.storage.retention import prune
    from spanbook.storage.store import Store
    from spanbook.storage.workspaces import check_workspace

    ages = {f"retain_{layer}": getattr(options, layer) for layer in _LAYERS}
    settings = settings_from(options, tail_sample=options.sample, **ages)
    check_workspace(settings)
    store = Store(settings)
    result = prune(store, apply=not options.dry_run, trust_clock=options.trust_clock, update=update_store)
    if result.applied and settings.store is not None:
        # There, what is replaced is otherwise deleted only by a later ingest.
        store.remove_replaced_files()
    emit(options, result, show_pruned)
    return int(result.doubted_days > 0)


def forget(options: Options) -> int:
    """Remove a run, session or user from every file, and refuse it if it is sent again."""
    from spanbook.features.alerts.forgetting import forget_in_alerts
    from spanbook.features.retention.forgotten import run_id_of
    from spanbook.features.retention.terminal import show_forgotten
    from spanbook.features.shared.handlers import emit, open_store
    from spanbook.storage.erasure import forget_run, forget_subject
    from spanbook.storage.workspaces import workspace_names

    kind = next(name for name in ("run", "session", "user") if getattr(options, name) is not None)
    if not (value := getattr(options, kind).strip()):
        raise SpanbookError(f"the {kind} to forget is empty")
    store = open_store(options)
    # A workspace derives its key from SPANBOOK_KEY, which a sender uses as it is.
    server = load_settings(home=server_home(store.settings), workspace=DEFAULT_WORKSPACE)
    others = workspace_names(server)[1:] if options.workspace is None and store.settings.home == server.home else []
    if kind == "run":
        value = run_id_of(store, value)
        result = forget_run(store, value, shared=options.shared)
    else:
        result = forget_subject(store, kind, value, server.key, shared=options.shared)
        forget_in_alerts(store.settings)
    result.other_workspaces = others
    emit(options, result, partial(show_forgotten, run_id=value if kind == "run" else None))
    return int(not result.is_sure)


def audit(options: Options) -> int:
    """Verify the audit trail and list its latest entries. Exits 1 if it has been tampered with."""
    from spanbook.features.retention.auditing import audit
    from spanbook.features.retention.terminal import show_audit
    from spanbook.features.shared.handlers import emit, open_store

    result = audit(open_store(options), options.run and options.run.strip(), options.head, options.limit)
    emit(options, result, show_audit)
    return int(not result.ok)
