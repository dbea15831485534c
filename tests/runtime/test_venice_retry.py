"""The pauses between two tries of a router. They are recorded, not waited out."""

import asyncio
import time
from unittest.mock import AsyncMock, Mock

import pytest

from streamproc.runtime import venice_router
from streamproc.runtime.venice_retry import wait_for_answer, with_answers
from streamproc.runtime.venice_router import RouterError
from streamproc.stages.ingest.venice.store_info import MissingAnswer

MISSING = MissingAnswer(Mock(), Mock())


@pytest.fixture
def router(monkeypatch):
    look_up = Mock()
    monkeypatch.setattr(venice_router, "look_up", look_up)
    return look_up


def test_a_command_warns_once_and_gives_up_after_its_last_pause(router, monkeypatch):
    pauses, warnings = [], []
    monkeypatch.setattr(time, "sleep", pauses.append)
    router.side_effect = RouterError("down")
    with pytest.raises(ConnectionError, match=r"^down\. Nothing was rejected"):
        with_answers(Mock(side_effect=MISSING), warnings.append)
    assert pauses == [0.5, 1, 2, 4, 8, 15]
    assert warnings == ["waiting up to 30 s: down"]


@pytest.mark.parametrize(
    ("first", "longest", "expected"), [(0.5, 15, [0.5, 1, 2, 4, 8, 15, 15]), (2, 2, [2] * 7)]
)
async def test_a_server_doubles_its_pause_until_the_router_answers(
    router, monkeypatch, first, longest, expected
):
    sleep, wait = AsyncMock(), Mock()
    monkeypatch.setattr(asyncio, "sleep", sleep)
    router.side_effect = [RouterError("down")] * 7 + [None]
    await wait_for_answer(MISSING, wait, first_pause=first, longest_pause=longest)
    assert [call.args[0] for call in sleep.call_args_list] == expected
    wait.report.assert_called_with("the router", ": down")
    wait.end.assert_called_once()


async def test_no_other_error_is_retried(router):
    router.side_effect = KeyError
    with pytest.raises(KeyError):
        await wait_for_answer(MISSING, Mock(), first_pause=1, longest_pause=1)
    router.assert_called_once()
