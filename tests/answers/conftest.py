import pytest

from tests.answers.asking import Folder
from tests.answers.warehouse import EVENTS
from tests.fleet.conftest import fleet

__all__ = ["fleet"]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    filled = Folder(tmp_path_factory.mktemp("warehouse"))
    filled.run(*EVENTS)
    return filled
