import pytest
from support.cli import codes
from support.spans import healthy_run, write_otlp

from spanbook.analysis import calls, summary


@pytest.mark.parametrize(("module", "name"), [(calls, "read_usage"), (summary, "_add_labels")])
def test_a_fault_in_analysing_one_run_stops_no_other_and_loses_nothing(tmp_path, cli, monkeypatch, module, name):
    sound = getattr(module, name)

    def faulty(*arguments):
        if "poison" in repr([getattr(getattr(each, "tree", None), "spans", each) for each in arguments]):
            raise KeyError
        return sound(*arguments)

    path = write_otlp(tmp_path / "in", [*healthy_run("ab" * 16, slice="poison"), *healthy_run("cd" * 16)])
    with monkeypatch.context() as patched:
        patched.setattr(module, name, faulty)
        cli("import", path)
    assert (codes(cli.json("digest", "abab")), cli.json("digest", "abab")["cost"]["usd"]) == (
        ["unreadable_source"],
        None,
    )
    assert cli.json("digest", "cdcd")["cost"]["usd"] == 0.000112

    cli("reanalyze")
    mended = cli.json("digest", "abab")
    assert (codes(mended), mended["slice"], mended["cost"]["usd"]) == ([], "poison", 0.000112)
