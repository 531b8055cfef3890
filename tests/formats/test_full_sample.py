"""A store that every feature has used still opens, whole. make_full_sample.py wrote it."""

import shutil
from pathlib import Path

import pytest
from support.full_sample import check_full_sample

from spanbook.storage.parquet.manifest import read_manifest

SAMPLE = Path(__file__).with_name("version_2_full")


@pytest.fixture(autouse=True)
def opened(home):
    shutil.copytree(SAMPLE / "home", home)


@pytest.mark.slow
def test_all_of_it_is_read_back(cli):
    check_full_sample(cli, SAMPLE)


@pytest.mark.slow
def test_its_backup_is_whole_too(cli, tmp_path, monkeypatch):
    cli("backup", tmp_path / "backup")
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "backup"))
    check_full_sample(cli, SAMPLE)


def test_it_has_each_kind_of_segment(home):
    segments = read_manifest(str(home)).segments
    assert all(any(getattr(each, kind) for each in segments) for kind in ("totals", "amendment", "appended", "behind"))
