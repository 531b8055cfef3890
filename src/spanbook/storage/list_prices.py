"""The file in which a store keeps the list prices that it has looked up. Nothing is lost with it."""

import os

from spanbook.files import open_private
from spanbook.pricing.price_list import PriceList
from spanbook.storage.manifest import with_checksum, without_checksum

_FILE_NAME = "list-prices.json"


def load_price_list(home: str) -> PriceList:
    """A file that is missing or damaged is as good as an empty one."""
    try:
        with open(os.path.join(home, _FILE_NAME), "rb") as file:
            return PriceList(without_checksum(file.read()) or b"")
    except (FileNotFoundError, ValueError):
        return PriceList()


def save_price_list(home: str, price_list: PriceList) -> None:
    """Called under the writer's lock."""
    if (news := price_list.news()) is not None:
        with open(os.path.join(home, _FILE_NAME), "wb", opener=open_private) as file:
            file.write(with_checksum(news))
