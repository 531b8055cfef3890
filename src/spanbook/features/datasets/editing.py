"""Change a data set. Each change is a new version."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.features.datasets.reading import drop_forgotten, find_dataset, no_such_case
from spanbook.model.cases import Case, read_case
from spanbook.model.wording import counted
from spanbook.storage.control import datasets
from spanbook.storage.control.database import change_control
from spanbook.storage.control.datasets import Draft
from spanbook.storage.store import Store
from spanbook.storage.tombstones import Tombstones

_NAME = re.compile(r"\w[\w.-]{0,99}")


class DatasetChange(Struct):
    name: str
    # The latest version and its size. A data set that was deleted has the version 0.
    version: int = 0
    cases: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    notes: list[str] = []


@contextmanager
def next_version(store: Store, name: str, *, must_exist: bool = False) -> Iterator[tuple[Draft, DatasetChange]]:
    """Yield the draft of a version, and the result that is filled in once the block has made it."""
    if not _NAME.fullmatch(name := name.strip()):
        raise SpanbookError(f"a data set's name has up to 100 letters, digits and . - _, which {name!r} does not")
    drop_forgotten(store.settings)
    with change_control(store.settings) as control:
        if must_exist:
            find_dataset(control, name)
        yield (draft := Draft(control, name)), (result := DatasetChange(name))
        result.version = draft.finish(store.now_ns())
        result.cases = datasets.count_cases(control, name, result.version)
    result.added, result.changed, result.removed = draft.added, draft.changed, draft.removed
    result.unchanged += draft.unchanged


def import_cases(store: Store, name: str, cases: Iterable[Case], *, replace: bool) -> DatasetChange:
    """Add cases, each in place of any that has its id. A mistake in one of them changes nothing."""
    tombstones, forgotten = Tombstones(store.home), 0
    with next_version(store, name) as (draft, result):
        others = set(draft.ids())
        for case in cases:
            if case.run and tombstones.has_run(case.run):
                forgotten += 1
                continue
            others.discard(case.id)
            draft.put(case)
        if replace:
            for case_id in others:
                draft.remove(case_id)
        elif others:
            result.notes.append(f"It keeps {counted(len(others), 'other case')}, which --replace would remove.")
    if forgotten:
        result.notes.append(f"Left out {counted(forgotten, 'case')} made from a forgotten run. Delete your copy too.")
    return result


def edit_case(store: Store, name: str, case_id: str, values: dict[str, Any]) -> DatasetChange:
    """Give a case a new `input` or `expected`."""
    with next_version(store, name, must_exist=True) as (draft, result):
        if (case := draft.get(case_id)) is None:
            raise no_such_case(name, case_id)
        draft.put(read_case(structs.asdict(case) | values))
    return result


def remove_cases(store: Store, name: str, case_ids: Iterable[str]) -> DatasetChange:
    with next_version(store, name, must_exist=True) as (draft, result):
        for case_id in dict.fromkeys(case_ids):
            if not draft.remove(case_id):
                raise no_such_case(name, case_id)
    return result


def remove_dataset(store: Store, name: str) -> DatasetChange:
    """Delete a data set with all its versions."""
    if "@" in name:
        raise SpanbookError("a single version cannot be removed; name the data set, or some of its cases")
    with change_control(store.settings) as control:
        name, version = find_dataset(control, name)
        removed = datasets.count_cases(control, name, version)
        datasets.delete_dataset(control, name)
    return DatasetChange(name, removed=removed)
