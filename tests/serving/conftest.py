import pytest

from tests.support.server import in_process


@pytest.fixture(scope="module")
def shared_home(trained_shop, tmp_path_factory):
    return trained_shop.copy_home(tmp_path_factory.mktemp("serving"))


@pytest.fixture(scope="module")
def client(shared_home):
    """A replica for a whole module. Tests that change what is live take a home of their own."""
    with in_process(shared_home) as client:
        yield client
