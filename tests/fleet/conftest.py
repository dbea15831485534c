import pytest

from tests.fleet.harness import Deployment


@pytest.fixture
def fleet(broker, tmp_path):
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()
