from contextlib import closing

import pytest

from tests.support.kafka import MockKafka


@pytest.fixture
def kafka():
    with closing(MockKafka()) as cluster:
        yield cluster
