import subprocess
import sys

import pytest

from streamproc.config.settings import Config
from streamproc.operations.lanes.folder import NO_POSITION
from streamproc.operations.lanes.open import open_lanes
from streamproc.state.keys import text_key
from streamproc.state.offsets import LanePosition
from streamproc.state.store import NoState, StateInUse

LANE = "ingest/events/3"


async def test_clearing_spares_the_kept_tables_and_the_position(tmp_path):
    kept = {text_key("kept") + b"\xff": b"1", text_key("part", "kept") + b"0": b"2"}
    async with open_lanes(Config(), tmp_path, exclusive=True, create=True) as lanes:
        await lanes.commit(LANE, {**kept, text_key("gone"): b"3"}, LanePosition("events", 7))
        await lanes.clear(LANE, lambda table: table == "kept")
        assert dict(lanes.rows(LANE)) == kept
        assert lanes.input_of(LANE) == ("events", 3)
        await lanes.commit(LANE, {}, NO_POSITION)
        assert lanes.position(LANE) is None


async def test_a_folder_that_is_missing_or_in_use_is_not_opened_exclusively(tmp_path):
    with pytest.raises(NoState):
        async with open_lanes(Config(), tmp_path, exclusive=True):
            pass
    async with open_lanes(Config(), tmp_path, exclusive=True, create=True):
        with pytest.raises(StateInUse):
            async with open_lanes(Config(), tmp_path, exclusive=True):
                pass


def test_the_commands_need_no_kafka_client_for_a_folder():
    check = "import sys, streamproc.cli.commands.state; sys.exit('aiokafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
