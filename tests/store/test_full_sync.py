"""A sync on macOS, whose call is imitated here."""

import errno
import fcntl
import os
import sys

import pytest

from spanbook.files import replace_file

F_FULLFSYNC = 51


@pytest.fixture
def sync_on_macos(monkeypatch, tmp_path):
    def sync(failure):
        calls = []

        def full_sync(descriptor, command):
            calls.append(command)
            if failure:
                raise OSError(failure, os.strerror(failure))

        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            patch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
            patch.setattr(fcntl, "fcntl", full_sync)
            patch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
            replace_file(str(tmp_path / "file"), b"data")
        return calls

    return sync


def test_the_drives_cache_is_flushed_where_the_file_system_can(sync_on_macos):
    assert sync_on_macos(None) == [F_FULLFSYNC]
    assert sync_on_macos(errno.ENOTSUP) == [F_FULLFSYNC, "fsync"]


def test_a_fault_of_the_disk_is_not_hidden(sync_on_macos):
    with pytest.raises(OSError, match="Input/output"):
        sync_on_macos(errno.EIO)
