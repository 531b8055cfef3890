"""A release never passes on an old result, and is not mixed from two versions of a project."""

import os
import sys
from pathlib import Path

import pytest

import spanbook
from spanbook.errors import SpanbookError
from spanbook.features.experiments import project_files


@pytest.fixture
def book(tmp_path, monkeypatch):
    (tmp_path / "project/shop").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    for name in ("shop/rules.py", "shop/prompt.txt", "agent.log"):
        Path(name).write_text("# first")
    opened = spanbook.open()
    opened.dataset_import("words", [{"input": "a"}])
    return opened


@pytest.mark.slow
def test_a_finished_release_does_not_pass_again_without_running(book, cli, monkeypatch):
    Path("asks_variable.py").write_text("import os\ndef right(output): return 'BROKEN' not in os.environ")
    command = ["experiment", "words", "--task", "json:dumps", "--evaluator", "asks_variable:right"]
    command += ["--release", "ci", "--min-success", "1"]
    cli(*command)
    monkeypatch.setenv("BROKEN", "1")
    assert "no attempt is left to make" in cli(*command, code=2).err
    assert "0 of 1 attempt passed" in cli(*command, "--restart", code=1).err


@pytest.mark.slow
@pytest.mark.parametrize("task", [str.upper, [sys.executable, "-c", "print(1)"]], ids=["function", "command"])
def test_going_on_is_refused_after_an_edit_to_a_module_or_a_prompt(book, task):
    book.experiment("words", task, release="v1")
    Path("shop/prompt.txt").write_text("# other")
    Path("shop/rules.py").unlink()
    with pytest.raises(SpanbookError, match=r"prompt\.txt.*rules\.py changed since"):
        book.experiment("words", task, release="v1", repeats=2)
    assert book.experiment("words", task, release="v1", repeats=2, resume=True).ran == 1


def test_going_on_is_refused_after_an_edit_to_a_module_in_another_folder(book, tmp_path, monkeypatch):
    (tmp_path / "next_door.py").write_text("def answer(question): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    import next_door

    def task(question):
        return next_door.answer(question)

    book.experiment("words", task, release="v1")
    (tmp_path / "next_door.py").write_text("def answer(question): return 2")
    with pytest.raises(SpanbookError, match=r"next_door\.py changed since"):
        book.experiment("words", task, release="v1", repeats=2)


@pytest.mark.slow
def test_going_on_must_be_asked_for_since_a_remote_prompt_can_change_unseen(book):
    book.experiment("words", str.upper, release="v1")
    Path("agent.log").write_text("more")
    Path("result.json").write_text("{}")
    os.utime("shop/rules.py", (0, 0))
    with pytest.raises(SpanbookError, match=r"no file has changed, but a variable or a prompt.*--resume"):
        book.experiment("words", str.upper, release="v1", repeats=2)
    assert book.experiment("words", str.upper, release="v1", repeats=2, resume=True).ran == 1


def test_a_folder_that_is_too_large_to_check_is_not_taken_as_unchanged(book, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_FILES", 1)
    book.experiment("words", str.upper, release="v1")
    with pytest.raises(SpanbookError, match="too many to check"):
        book.experiment("words", str.upper, release="v1", repeats=2)
