"""Read and delete recorded content. It is in the table `content`, or else still waits in the home's spool."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from spanbook.content.files import LEAVING, ContentStore, read_pieces, whole_content
from spanbook.storage.snapshot import one_of

if TYPE_CHECKING:
    from spanbook.storage.snapshot import Snapshot


class TableContent(ContentStore):
    """A path stands for all that was ever written to that file of the spool. Its rows have the file's name as `run`."""

    def __init__(self, snapshot: "Snapshot") -> None:
        super().__init__(snapshot.home)
        self._snapshot = snapshot

    def has_any(self) -> bool:
        return super().has_any() or bool(self._snapshot.most_rows("content"))

    def existing(self, paths: Iterable[str]) -> set[str]:
        by_name = {os.path.basename(path): path for path in paths}
        stored = self._snapshot.content_files(by_name)[0]
        return super().existing(by_name.values()) | {by_name[name] for name in stored}

    def files_older_than(self, time_ns: int) -> set[str]:
        waiting = waiting_files(self._snapshot.home, is_shared=self._snapshot.is_shared)
        newer = {path for path, written_ns in waiting.items() if written_ns >= time_ns}
        old = self._snapshot.rows(f"SELECT run FROM content GROUP BY run HAVING max(time_ns) < {time_ns}")
        return {*(self.path_named(name) for (name,) in old), *waiting} - newer

    def lines(self, path: str) -> Iterator[bytes]:
        return chain(self._stored_lines([path])[path], super().lines(path))

    def read_runs(self, runs: Collection[str]) -> dict[str, dict[str, Any]]:
        """Read in one query the `whole_content` of each run. Those without content are left out."""
        paths = {run: self.content_path(run) for run in runs}
        stored, spooled = self._stored_lines(paths.values()), super().lines
        found = {run: whole_content(chain(stored[path], spooled(path))) for run, path in paths.items()}
        return {run: content for run, content in found.items() if content}

    def pieces_saying(self, runs: Collection[str], wanted: Sequence[str]) -> dict[str, Any]:
        """Read each run's piece with the most of these folded words: the last, since a system prompt comes first."""
        names, tables = self._snapshot.content_files([os.path.basename(self.content_path(run)) for run in runs])
        if not (names and wanted):
            return {}
        named = one_of("run", names)
        parameters = {f"words{number}": words for number, words in enumerate(wanted)}
        count = " + ".join(f"contains(words, ${name})::INT" for name in parameters)
        best = f"SELECT owner, arg_max(lines, ({count}, time_ns)) FROM content WHERE {named} AND {count} > 0"
        found = tables.rows(f"{best} GROUP BY owner", parameters)
        return {run: piece.value for run, line in found for piece in read_pieces([line.encode()])}

    def remove(self, paths: Iterable[str]) -> None:
        super().remove(paths := list(paths))
        # Not through the index, so that a damaged one cannot keep anything from being deleted.
        if names := [os.path.basename(path) for path in paths]:
            assert self._snapshot.delete_rows is not None, "content is deleted in a transaction"
            self._snapshot.delete_rows("content", one_of("run", names))

    def _stored_lines(self, paths: Iterable[str]) -> dict[str, list[bytes]]:
        by_name, found = {os.path.basename(path): path for path in paths}, defaultdict[str, list[bytes]](list)
        names, tables = self._snapshot.content_files(by_name)
        query = f"SELECT run, time_ns, lines FROM content WHERE {one_of('run', names)}"
        for name, _, text in sorted(tables.rows(query)) if names else ():
            found[by_name[name]] += text.encode().split(b"\n")
        return found


class HiddenContent(TableContent):
    """The content as a viewer finds it: there is none."""

    def has_any(self) -> bool:
        return False

    def existing(self, paths: Iterable[str]) -> set[str]:
        return set()

    def lines(self, path: str) -> Iterator[bytes]:
        return iter(())

    def read_runs(self, runs: Collection[str]) -> dict[str, dict[str, Any]]:
        return {}

    def pieces_saying(self, runs: Collection[str], wanted: Sequence[str]) -> dict[str, Any]:
        return {}


def waiting_files(home: str, *, is_shared: bool) -> dict[str, int]:
    """List the spool's files, with the time of each one's last write.

    For a shared store, those from before an embedded store's last commit in this home are left to that one.
    """
    manifest = os.path.join(home, "manifest.json")
    since_ns = os.stat(manifest).st_mtime_ns if is_shared and os.path.exists(manifest) else -1
    found: dict[str, int] = {}
    for file in ContentStore(home).files():
        with suppress(FileNotFoundError):
            if (written_ns := file.stat().st_mtime_ns) > since_ns:
                path = file.path.removesuffix(LEAVING)
                found[path] = max(written_ns, found.get(path, 0))
    return found
