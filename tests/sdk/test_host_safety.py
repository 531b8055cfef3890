"""The SDK never raises into the program or changes what it does, and it counts what it drops."""

import gc
import json
import weakref

import pytest
from support.cli import run_python

import spanbook
from spanbook.testing import capture


class Hostile:
    def __repr__(self):
        raise RuntimeError("repr")

    __str__ = __repr__

    def model_dump(self):
        raise RuntimeError("model_dump")


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("str")


@pytest.mark.slow
def test_awkward_values_change_nothing(cli):
    spanbook.init("awkward")
    cycle = []
    cycle += [cycle, cycle]
    numbers = iter([1, 2])

    @spanbook.tool
    def echo(*values):
        return values

    awkward = (Hostile(), cycle, numbers, {(1, 2): b"\xff"}, "\ud800\x00", float("nan"), 10**400)
    with spanbook.run("r", attributes={"odd": awkward, 5: "key", "huge": 10**30}):
        assert all(got is given for got, given in zip(echo(*awkward), awkward, strict=True))
        spanbook.log("odd", value=awkward)
        with pytest.raises(Unprintable), spanbook.tool("fails"):
            raise Unprintable
    assert list(numbers) == [1, 2]
    digest = cli.json("digest")
    assert (digest["stop_reason"], digest["tool_calls"], digest["tool_errors"]) == ("done", 2, 1)
    assert spanbook.dropped() == 0


def test_misuse_is_counted_and_marks_the_run_as_incomplete(cli):
    spanbook.init("misuse")
    with spanbook.run("r"):
        with spanbook.span("bad", attributes=5), spanbook.llm("m") as call:
            call.usage("nonsense")
        spanbook.score("verdict", "maybe")
    assert spanbook.dropped() == 3
    assert "dropped 3 items" in " ".join(cli.json("digest")["notes"])


def test_a_name_that_is_not_text_still_gives_a_span(cli):
    spanbook.init("names")
    with spanbook.run("r"), spanbook.span(404), spanbook.step(None), spanbook.span(["a"]):
        pass
    assert cli.json("digest")["spans"] == 4


def test_a_store_that_cannot_be_created_is_reported_once(tmp_path, capfd):
    (tmp_path / "file").touch()
    spanbook.init("stuck", home=tmp_path / "file" / "store", record=True)
    with spanbook.run("r", request="hello"), spanbook.step():
        pass
    assert spanbook.dropped() == 6
    assert not spanbook.flush()
    assert len(capfd.readouterr().err.splitlines()) == 1


def test_recording_resumes_after_a_full_disk_and_says_what_was_lost(cli):
    finished = run_python("""
        import resource, spanbook
        spanbook.init("full")
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        with spanbook.run("r"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, unlimited[1]))
            for number in range(50):
                with spanbook.span("during"):
                    pass
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            with spanbook.tool("after"):
                pass
        print(spanbook.dropped())
    """)
    dropped = int(finished.stdout)
    digest = cli.json("digest")
    assert 80 < dropped < 100
    assert (digest["stop_reason"], digest["tool_calls"]) == ("done", 1)
    assert f"dropped {dropped} items" in " ".join(digest["notes"])
    assert cli.json("check")["lost_records"] == dropped


def test_a_wrong_setting_is_named_and_leaves_recording_off(home, monkeypatch, capfd):
    monkeypatch.setenv("SPANBOOK_PRIVACY", "minimum")
    spanbook.init("r")
    with spanbook.run("r"):
        pass
    assert "privacy" in capfd.readouterr().err
    assert not home.exists()
    with pytest.raises(spanbook.SpanbookError, match="privacy"):
        spanbook.init("r", strict=True)


@pytest.mark.slow
def test_payloads_are_not_kept_alive(captured):
    class Payload(dict):
        pass

    payload = Payload(text="x" * 10_000)
    reference = weakref.ref(payload)
    with spanbook.run("r"):
        spanbook.tool("echo")(lambda value: value)(payload)
    del payload
    gc.collect()
    assert reference() is None


def test_importing_loads_nothing_heavy():
    finished = run_python("""
        import json, sys
        import msgspec
        before = set(sys.modules)
        import spanbook
        spanbook.init("light")
        with spanbook.run("r"):
            pass
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(json.dumps(sorted(loaded - sys.stdlib_module_names)))
    """)
    assert json.loads(finished.stdout) == ["spanbook"]


@pytest.mark.parametrize("name", ["run", "step", "agent", "span", "tool", "guard", "approval", "verifier"])
def test_a_decorator_without_brackets_still_runs_the_function(name):
    @getattr(spanbook, name)
    def double(number):
        return number * 2

    assert double(2) == 4
    with capture() as captured:
        assert double(3) == 6
        assert [span.name.split()[-1] for span in captured.spans()] == ["double"]


def test_a_class_method_can_be_a_tool():
    class Shop:
        @spanbook.tool
        @classmethod
        def find(cls, item):
            return cls, item

    assert Shop.find("tea") == (Shop, "tea")
