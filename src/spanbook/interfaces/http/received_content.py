"""Keeps the content that an SDK delivers: checked, scrubbed under this server's settings, and filed under its owner."""

import base64
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from time import time_ns
from typing import Any

import msgspec

from spanbook.content.files import LEAVING, ContentStore, Piece
from spanbook.content.recording import Answer, AnyEntry, Ask, Listed, Process, Sibling, Stream, encode_lines
from spanbook.content.size_cap import NOT_DELIVERED, NoRoom, Refusals
from spanbook.files import sync
from spanbook.journal.unsent_content import OUTSIDE, OWNER, PIECE, RECORDING
from spanbook.model.activities import program_of
from spanbook.model.records import Log
from spanbook.privacy.content_scrubber import CONTENT_BYTES
from spanbook.privacy.keys import is_fingerprint
from spanbook.privacy.placeholders import Placeholders
from spanbook.privacy.redactor import Redactor
from spanbook.replay.format.deltas import added_values
from spanbook.replay.format.streams import mask_body
from spanbook.settings import Settings
from spanbook.storage.tombstones import Tombstones

_FORBIDDEN = "the server's scrub rules forbid text in its recording, which the program's own rules let pass"
_REMEMBERED_OWNERS = 4096
_is_program_or_activity = re.compile("[0-9a-f]{16}|[0-9a-f]{32}").fullmatch
_is_recording_file = re.compile(r"[0-9a-f]{32}\.recording\.jsonl").fullmatch
_decode_entries = msgspec.json.Decoder(AnyEntry).decode_lines


class Rejected(Exception):
    """A delivered line is not kept. The message says why, and quotes none of it."""


class ReceivedContent(ContentStore):
    def __init__(self, settings: Settings, redactor: Redactor, tombstones: Tombstones) -> None:
        super().__init__(settings.home, settings.content_mb)
        self._settings = settings
        self._redactor = redactor
        self._tombstones = tombstones
        self._scanner = Placeholders(settings.scrub)
        self._no_room, self._forbidden = Refusals(), Refusals(NOT_DELIVERED)
        # Their later entries go too, since a delta may hold the rest of what was forbidden.
        self._tainted: set[str] = set()
        self._unsynced: set[str] = set()

    def keep(self, log: Log) -> list[Log]:
        """Keep what a log carries, or raise Rejected. Returns any log that marks its run as incomplete."""
        owner, part = log.attributes.get(OWNER), log.event
        if not (isinstance(owner, str) and isinstance(log.body, str) and part in (PIECE, RECORDING, OUTSIDE)):
            raise Rejected("it is not content from Spanbook's SDK")
        if not self._settings.record or (part != PIECE and self._settings.record is not True):
            raise Rejected("the server's `record` setting does not keep it")
        owner = self._redactor.identifier(owner)
        if self._tombstones.has_run(owner) or self._tombstones.has_subject("activity", owner, log.time_ns):
            raise Rejected("it has been forgotten")
        run, activity = ("", owner) if part == OUTSIDE else (owner, "")
        try:
            if part == PIECE:
                self._keep_piece(owner, msgspec.json.decode(log.body, type=Piece))
            elif not self._keep_entries(owner, part, _decode_entries(log.body)):
                return self._forbidden.logs(run, _FORBIDDEN, time_ns(), activity)
        except NoRoom as refusal:
            return self._no_room.logs(run, str(refusal), time_ns(), activity)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise Rejected("it is damaged") from None
        return []

    def sync_written(self) -> None:
        paths, self._unsynced = self._unsynced, set()
        # A file comes before the name that an ingest may be giving it.
        for path in sorted(paths):
            with suppress(FileNotFoundError):
                sync(path)

    def _keep_piece(self, run: str, piece: Piece) -> None:
        if not is_fingerprint(piece.fingerprint) or (piece.chain and not isinstance(piece.value, list)):
            raise ValueError
        piece.run, piece.value = run, self._redactor.scrubber.value(piece.value, CONTENT_BYTES)
        # The sender's hashes have no key, so they could confirm a guess at what was scrubbed just now.
        digest = self._redactor.hasher.digest
        piece.chain, piece.extends = (each and digest(each.encode()) for each in (piece.chain, piece.extends))
        self._write(run, self.content_path(run), msgspec.json.encode(piece))

    def _keep_entries(self, owner: str, part: str, entries: list[AnyEntry]) -> bool:
        """Keep entries unless a scrub rule matches. Masking them here would break the deltas that build on them."""
        if part == OUTSIDE and not _is_program_or_activity(owner):
            raise ValueError
        if not all(_names_only_its_own(entry, owner) for entry in entries):
            raise Rejected("it names content that is not its own")
        if owner in self._tainted or self._is_forbidden(entries):
            self._tainted = {owner} if len(self._tainted) >= _REMEMBERED_OWNERS else self._tainted | {owner}
            return False
        self._write(
            owner, (self.outside_path if part == OUTSIDE else self.recording_path)(owner), encode_lines(entries)
        )
        return True

    def _write(self, owner: str, path: str, data: bytes) -> None:
        self._append(owner, path, data)
        self._unsynced |= {path, path + LEAVING, os.path.dirname(path), self._folder}

    def _is_forbidden(self, entries: Iterable[AnyEntry]) -> bool:
        scanner = self._scanner
        for entry in entries:
            if isinstance(entry, Ask):
                added = entry.request if entry.base is None else list(added_values(entry.request))
                scanner.mask([entry.name, entry.place, added])
            elif isinstance(entry, Answer):
                scanner.mask([entry.value, entry.error])
            if isinstance(entry, Stream):
                _scan_parts(entry.parts, scanner)
        if scanner.found:
            self._scanner = Placeholders(self._settings.scrub)
        return bool(scanner.found)


def _names_only_its_own(entry: AnyEntry, owner: str) -> bool:
    """Whether `forget`, which rewrites and deletes the files that entries name, would be led to no other's."""
    if isinstance(entry, Process):
        return entry.run == owner and bool(not entry.program or _is_program_or_activity(entry.program))
    if isinstance(entry, Listed):
        is_own = bool(_is_program_or_activity(entry.activity)) and program_of(entry.activity) == owner
        return (not entry.activity or is_own) and bool(not entry.file or _is_recording_file(entry.file))
    return not isinstance(entry, Sibling)


def _scan_parts(parts: list[Any], scanner: Placeholders) -> None:
    """Scan a stream whole, since a secret may be split over its parts."""
    if all(type(part) is str or (type(part) is dict and part.keys() == {"base64"}) for part in parts):
        chunks = [part.encode() if type(part) is str else base64.b64decode(part["base64"]) for part in parts]
        is_lines = chunks[:1] and chunks[0].startswith(b"{") and b"}\n{" in b"".join(chunks)
        mask_body("ndjson" if is_lines else "", chunks, scanner)
    else:
        scanner.mask(parts)
