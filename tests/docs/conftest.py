import os
import shutil

import pytest

from tests.support.manual import Shell


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def curl():
    if not shutil.which("curl"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("this page needs curl")
