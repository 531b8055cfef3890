"""The runs that `spanbook demo` shows."""

import os

import spanbook
from spanbook.demo.agent import SupportAgent
from spanbook.demo.model import PRICES
from spanbook.demo.shop import Shop
from spanbook.settings import Settings
from spanbook.store.store import Store

_SCENES = {"A good run": ("1042", False), "A bad run": ("1057", True)}


def play(home: str) -> tuple[Store, dict[str, str]]:
    """Record each scene into `home`. Returns the store, and each run's id by its title."""
    prices = os.path.join(home, "prices.toml")
    with open(prices, "w", encoding="utf-8") as file:
        file.write(PRICES)
    spanbook.init("support-demo", release="demo", home=home, record=True, privacy="standard", strict=True)
    try:
        runs = {
            title: SupportAgent(Shop(bad_day)).handle(f"Please refund order #{order}. I am sam@example.com.", order)
            for title, (order, bad_day) in _SCENES.items()
        }
    finally:
        spanbook.shutdown()
    store = Store(Settings(home=home, prices=prices))
    store.refresh()
    return store, {title: str(run_id) for title, run_id in runs.items()}
