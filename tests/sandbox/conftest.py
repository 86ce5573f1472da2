from collections.abc import Iterator

import pytest

from driver import Driver
from endpoint import serve


@pytest.fixture(scope="session")
def stand_in() -> Iterator[Driver]:
    server = serve(cluster=None)
    yield Driver(f"http://127.0.0.1:{server.port}")
    server.shutdown()


@pytest.fixture
def aws(stand_in: Driver) -> Driver:
    stand_in.control("reset")
    return stand_in
