import pytest

from streamproc.embedded import open_database
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY, StateError


def test_a_workers_folder_is_refused(tmp_path):
    with Database(tmp_path) as database:
        database.write({"graph": {CHECKPOINT_KEY: b"1"}})
    with pytest.raises(StateError, match="worker's folder"), open_database(tmp_path):
        pass
