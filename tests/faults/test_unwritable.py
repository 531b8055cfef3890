"""A store on a read-only or full disk gives whole answers, refuses changes in one line, and loses nothing."""

import ctypes
import errno
import json
import os
import resource
import shutil
import subprocess
import sys
from operator import itemgetter

import pytest
from support.agent_logs import Claude
from support.cli import run_python
from support.spans import healthy_run, write_otlp

from spanbook.storage.parquet.manifest import write_manifest

_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1
READS = [["runs"], ["digest"], ["stats"], ["usage"], ["export"], ["sql", "SELECT count(*) FROM spans"]]
CHANGES = [["import", "more.json"], ["score", "last", "verdict", "pass"], ["forget", "last"]]


def heed_permissions():
    """Root would write whatever they say."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE) == 0


def room_for(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def spanbook(arguments, limit):
    command = [sys.executable, "-B", "-m", "spanbook", *arguments]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=300)


def files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.fixture
def freeze(home):
    def set_modes(folders, others):
        for path in [home, *home.rglob("*")]:
            path.chmod(folders if path.is_dir() else others)

    yield lambda: set_modes(0o500, 0o400)
    set_modes(0o700, 0o600)


@pytest.mark.mostly_slow
@pytest.mark.parametrize("command", READS, ids=itemgetter(0))
def test_a_read_only_store_answers_with_what_waits_in_its_journals(command, stored, pending, freeze, home, cli):
    pending()
    copy = shutil.copytree(home, home.with_name("copy"))
    freeze()
    before, answer = files(home), spanbook(command, heed_permissions)
    assert (answer.returncode, answer.stdout) == (0, cli(*command, "--home", copy).out.replace(f" --home {copy}", ""))
    assert files(home) == before
    assert not list(home.parent.glob("spanbook-*"))


@pytest.mark.slow
def test_a_read_only_store_needs_no_lock_files_and_follows_a_growing_log(freeze, home, cli, tmp_path):
    (claude := Claude(tmp_path / "logs")).answer(output=10)
    cli("import", "logs")
    claude.answer(output=5)
    for lock in home.glob("*.lock"):
        lock.unlink()
    freeze()
    assert json.loads(spanbook(["usage", "--json"], heed_permissions).stdout)["total"]["tokens"]["output"] == 15


@pytest.mark.mostly_slow
@pytest.mark.parametrize("command", CHANGES, ids=itemgetter(0))
def test_a_read_only_store_refuses_a_change(command, stored, pending, freeze, home, tmp_path):
    write_otlp(tmp_path / "more.json", healthy_run())
    pending()
    freeze()
    before, answer = files(home), spanbook(command, heed_permissions)
    assert (answer.returncode, answer.stdout) == (2, "")
    assert answer.stderr == f"spanbook: cannot use the store {home}: Permission denied; nothing in it was lost\n"
    assert files(home) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "room"), [(["runs"], 0), *((each, 3000) for each in [*CHANGES, ["prune", "--detail", "1s"]])], ids=str
)
def test_a_full_disk_is_named_and_all_is_there_once_there_is_room(command, room, stored, pending, cli, home, tmp_path):
    write_otlp(tmp_path / "more.json", healthy_run())
    pending()
    answer = spanbook(command, room_for(room))
    assert (answer.returncode, answer.stdout) == (2, "")
    assert answer.stderr == f"spanbook: cannot use the store {home}: File too large; nothing in it was lost\n"
    total = cli.total()
    assert (total["runs"], total["spans"], total["cost"]["usd"]) == (4, 17, 0.400336)
    assert cli.json("check")["lost_records"] == 0


@pytest.mark.slow
def test_an_export_that_does_not_fit_leaves_no_half_of_a_file(stored, tmp_path):
    answer = spanbook(["export", "-o", "out.jsonl"], room_for(100))
    assert (answer.returncode, answer.stderr.count("\n"), "File too large" in answer.stderr) == (2, 1, True)
    assert not list(tmp_path.glob("out.jsonl*"))


@pytest.mark.slow
def test_python_reads_a_read_only_store_with_what_waits_in_its_journals(stored, pending, freeze, home, cli):
    pending()
    total = cli.json("runs", "--home", shutil.copytree(home, home.with_name("copy")))["total"]
    freeze()
    source = "import spanbook; print(spanbook.open().runs().total)"
    assert run_python(source, preexec_fn=heed_permissions).stdout == f"{total}\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", [["prune", "--detail", "1s"], ["forget", "--session", "s"], ["reanalyze"]], ids=str)
def test_a_change_is_refused_also_where_nothing_was_ever_ingested(command, pending, freeze, home):
    pending()
    freeze()
    answer = spanbook(command, heed_permissions)
    assert (answer.returncode, answer.stdout) == (2, "")
    assert answer.stderr == f"spanbook: cannot use the store {home}: Permission denied; nothing in it was lost\n"


@pytest.mark.slow
@pytest.mark.parametrize("is_ingested", [False, True])
def test_on_a_full_disk_prune_makes_room_by_deleting_old_content(home, cli, monkeypatch, is_ingested):
    run_python("""
        import spanbook
        spanbook.init("s", record=True)
        with spanbook.run("r"), spanbook.tool("t") as call:
            call.result("some text")
    """)

    if is_ingested:
        cli("runs")
        run_python("import spanbook; spanbook.init('s'); spanbook.log('waiting')")

    def write_unless_full(home_path, manifest):
        if [*home.glob("content/*/*.jsonl*"), *home.glob("segments/*.sqlite")]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_manifest(home_path, manifest)

    monkeypatch.setattr("spanbook.storage.parquet.engine.write_manifest", write_unless_full)
    monkeypatch.setattr("spanbook.storage.parquet.transaction.write_manifest", write_unless_full)
    assert "No space left on device" in cli.error("prune", "--content", "1h")
    assert "No space left on device" in cli.error("prune", "--content", "0s", "--dry-run")
    assert cli("prune", "--content", "0s").out == "Deleted the content of 1 run.\n"
    assert [each["event"] for each in cli.json("audit")["latest"]] == ["prune_content"]


def test_a_replay_without_a_temporary_folder_is_refused_in_one_line(cli, monkeypatch, tmp_path):
    run_python("""
        import spanbook
        spanbook.init("s", record=True)
        with spanbook.run("r"):
            spanbook.tool(lambda: 1)()
    """)
    with monkeypatch.context() as patch:  # pytest needs the real one afterwards
        patch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
        assert str(tmp_path / "gone") in cli.error("replay", "last", "--", sys.executable, "-c", "pass")
