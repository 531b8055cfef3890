"""A store keeps the list prices that it has looked up."""

import pytest
from support.agent_logs import Claude

from spanbook.pricing import price_list

# 100 tokens in and 10 out.
CALL_USD = 0.00045


@pytest.fixture
def claude(tmp_path, cli):
    (transcript := Claude(tmp_path / "logs")).ask()
    transcript.answer()
    cli("import", "logs")
    transcript.answer()
    return transcript


def cost(cli):
    return cli.json("usage")["total"]["cost"]


def test_a_price_that_was_looked_up_does_not_load_the_list_again(claude, cli, monkeypatch):
    monkeypatch.delattr(price_list.PriceList, "_look_up")
    assert cost(cli)["usd"] == pytest.approx(2 * CALL_USD)


def test_another_model_or_day_is_still_looked_up(claude, cli):
    claude.answer(model="claude-haiku-4-5", after=2 * 86400)
    claude.answer()
    assert (cost(cli)["usd"], cost(cli)["estimated_usd"]) == (pytest.approx(CALL_USD * (3 + 1 / 3)), 0)


@pytest.mark.parametrize("change", [('"stamp":"', '"stamp":"older '), ("}", "")], ids=["new list", "torn"])
def test_prices_kept_from_another_list_or_damaged_are_not_used(change, claude, cli, home):
    kept = home / "list-prices.json"
    assert '"input":3000000' in kept.read_text()
    kept.write_text(kept.read_text().replace('"input":3000000', '"input":1').replace(*change))
    assert cost(cli)["usd"] == pytest.approx(2 * CALL_USD)
