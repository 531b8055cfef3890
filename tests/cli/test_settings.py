import pytest

from spanbook.settings import load_settings


def test_flags_beat_the_environment_which_beats_the_files(tmp_path, home, monkeypatch):
    home.mkdir()
    (home / "spanbook.toml").write_text("keep = ['a']\nprices = 'store.toml'\nrecord = true")
    assert load_settings().prices == str(home / "store.toml")
    (tmp_path / "spanbook.toml").write_bytes(b"\xef\xbb\xbfkeep = ['b']\r\n")
    assert (load_settings().keep, load_settings().record) == (("b",), True)
    monkeypatch.setenv("SPANBOOK_KEEP", "c, d")
    monkeypatch.setenv("SPANBOOK_RECORD", "off")
    assert (load_settings().keep, load_settings().record) == (("c", "d"), False)
    assert load_settings(keep=["e"]).keep == ("e",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("recrod = true", "did you mean `record`"),
        ("record = 'perhaps'", "`record`"),
        ("privacy = 'none'", "`privacy`"),
        ("privacy = 'minimal'\nrecord = true", "forbids"),
        ("key = 'short'", "16 characters"),
        ("[scrub]\nticket = '('", "`ticket`"),
        ("record = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_an_error_that_names_it(tmp_path, cli, text, cause):
    (tmp_path / "spanbook.toml").write_text(text)
    assert cause in cli.error("runs")


def test_a_misspelt_variable_is_an_error_but_an_unrelated_one_is_not(cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_SERVICE_HOST", "10.0.0.1")
    cli("runs")
    monkeypatch.setenv("SPANBOOK_PRICE", "prices.toml")
    assert "did you mean SPANBOOK_PRICES" in cli.error("runs")
