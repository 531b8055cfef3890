"""Content moves from the spool into a table with a word index, and every promise about content covers both."""

import shutil
from pathlib import Path

import pytest
from support.leaks import leaks
from support.spans import TRACE, root, tool
from support.talks import found, import_talks, talk

import spanbook
from spanbook.content.files import ContentStore
from spanbook.settings import Settings
from spanbook.storage import content_moving
from spanbook.storage.parquet import transaction
from spanbook.storage.store import Store

FORMATS = Path(__file__).parents[1] / "formats"
MARK = "fp:0000:0000000000000001"


def spooled(home):
    return list(ContentStore(str(home)).files())


def stored_lines(home):
    with Store(Settings(home=str(home))).read() as snapshot:
        return [lines for (lines,) in snapshot.rows("SELECT lines FROM content")]


def converse(run, talk_so_far, text):
    talk_so_far.append({"role": "user", "content": text})
    with spanbook.tool("think") as call:
        call.result(list(talk_so_far))


@pytest.mark.slow
def test_a_resent_conversation_is_stored_once_though_it_is_moved_between_calls(cli, home):
    spanbook.init("s", record=True)
    said = []
    with spanbook.run("r") as run:
        for text in ("alpha", "beta", "gamma"):
            converse(run, said, text)
            assert found(cli, text) == [run.id] and spooled(home) == []
    assert sum("alpha" in line and "chain" in line for line in stored_lines(home)) == 1


def test_a_writer_does_not_build_on_what_was_pruned(cli, home):
    spanbook.init("s", record=True)
    said = []
    with spanbook.run("r") as run:
        converse(run, said, "alpha")
        cli("prune", "--content", "0s")
        assert found(cli, "alpha") == []
        converse(run, said, "beta")
    assert found(cli, "alpha beta") == [run.id]


def test_importing_again_adds_nothing(cli, home, tmp_path):
    import_talks(cli, tmp_path, talk("one", "alpha", "beta"))
    before = stored_lines(home)
    import_talks(cli, tmp_path, talk("one", "alpha", "beta"))
    assert stored_lines(home) == before != []


def test_content_may_come_before_its_spans(cli, home):
    ContentStore(str(home)).put(TRACE, MARK, "an early word")
    assert found(cli, "early") == [] and spooled(home) == []
    Store(Settings(home=str(home))).add([root(), tool("t", 1, 2, result=MARK)])
    assert found(cli, "early") == [TRACE]


@pytest.mark.parametrize(
    "step", [(transaction, "write_manifest"), (content_moving, "delete_files")], ids=lambda s: s[1]
)
def test_a_move_that_is_killed_loses_and_repeats_nothing(step, cli, home, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    store, spool = Store(Settings(home=str(home))), ContentStore(str(home))
    store.add([root()])
    spool.put(TRACE, MARK, ["alpha"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, die)
        store.refresh()
    spool.put(TRACE, "later", ["alpha", "beta"])
    assert found(cli, "alpha beta") == [TRACE]
    assert (len(stored_lines(home)), spooled(home)) == (2, [])
    with store.read() as snapshot:
        assert snapshot.content.read(TRACE, {"later"}) == {"later": ["alpha", "beta"]}


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_an_older_stores_content_moves_whole_and_is_searched(version, cli, home):
    shutil.copytree(FORMATS / version / "store", home)
    lines = {line for file in spooled(home) for line in Path(file.path).read_text().splitlines() if line}
    cli("runs")
    assert set(stored_lines(home)) == lines != set() and spooled(home) == []
    with Store(Settings(home=str(home))).read() as snapshot:
        run, words = snapshot.rows("SELECT owner, words FROM content WHERE owner != '' AND length(words) > 8")[0]
    assert run in found(cli, f'"{words.split("¶")[0]}"')


@pytest.mark.slow
@pytest.mark.parametrize("command", [("forget", "gone"), ("prune", "--content", "0s")], ids=lambda each: each[0])
def test_no_deleted_word_stays_in_any_file(command, cli, home, tmp_path):
    # Enough imports for segments to be merged.
    for number in range(7):
        ContentStore(str(home)).put("gone", f"later {number}", f"zeppelin {number}")
        import_talks(cli, tmp_path, talk(f"kept{number}", "stays", "ok"), talk("gone", "zeppelin", "ok"))
    assert leaks(home, ["zeppelin"]) and found(cli, "zeppelin") == ["gone"]
    cli(*command)
    assert leaks(home, ["zeppelin"]) == found(cli, "zeppelin") == []
    assert len(found(cli, "stays")) == (7 if command[0] == "forget" else 0)


@pytest.mark.parametrize("kind", ["parquet", "sqlite"])
def test_damage_is_named(kind, cli, home, tmp_path):
    import_talks(cli, tmp_path, talk("one", "alpha", "beta"))
    [path] = home.glob(f"segments/*.content.{kind}")
    path.write_bytes(path.read_bytes().replace(b"alpha", b"alphb")[:-1] + b"?")
    assert f"{path} is damaged" in cli.error("runs", "--search", "alpha")


def test_sql_cannot_read_text(cli, home, tmp_path):
    import_talks(cli, tmp_path, talk("one", "alpha", "beta"))
    [path] = home.glob("segments/*.content.parquet")
    for source in ("content", f"'{path}'", f"'{home}/segments/*.content.parquet'", f"read_parquet('{path}')"):
        assert "alpha" not in cli.error("sql", f"SELECT * FROM {source}")
    assert cli.rows("SELECT count(*) FROM runs") == [[1]]
