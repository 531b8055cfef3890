import pytest
from support.wire import PRICES

import spanbook.testing


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.toml"
    path.write_text(PRICES.format(model="m"))
    return path


@pytest.fixture
def captured(prices):
    with spanbook.testing.capture(prices=prices) as capture:
        yield capture
