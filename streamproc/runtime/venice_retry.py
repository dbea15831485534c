"""Fetches what an ingest stage needs from a Venice router, and retries while the router is down.

A stage does no I/O. When it lacks a schema or a version's partitioning, it raises `MissingAnswer`.
The runtime then asks the router, and processes the same batch again.

Most commands import this module and never ask a router, so the slow imports are in the functions.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from streamproc.stages.ingest.venice.store_info import MissingAnswer

if TYPE_CHECKING:
    from tenacity import RetryCallState

    from streamproc.runtime.waits import Wait

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)
"""The pauses of `with_answers`, which gives up after the last."""


def with_answers(attempt: Callable[[], T], warn: Callable[[str], None]) -> T:
    """Repeat an attempt until it lacks no answer. A failed attempt must leave no trace.

    This blocks, and is for commands that end. If the router stays down for about half a minute,
    it raises `ConnectionError`.
    """
    while True:
        try:
            return attempt()
        except MissingAnswer as missing:
            _look_up_or_give_up(missing, warn)


def _look_up_or_give_up(missing: MissingAnswer, warn: Callable[[str], None]) -> None:
    from tenacity import Retrying, stop_after_attempt, wait_chain, wait_fixed

    from streamproc.runtime.venice_router import RouterError, look_up

    def warn_once(error: BaseException | None, failures: int) -> None:
        if failures == 1:
            warn(f"waiting up to {sum(RETRY_SECONDS):.0f} s: {error}")

    retrying = Retrying(
        wait=wait_chain(*map(wait_fixed, RETRY_SECONDS)),
        stop=stop_after_attempt(len(RETRY_SECONDS) + 1),
        **_on_router_errors(warn_once),
    )
    try:
        retrying(look_up, missing)
    except RouterError as error:
        raise ConnectionError(f"{error}. Nothing was rejected; run it again.") from None


async def wait_for_answer(
    missing: MissingAnswer, wait: "Wait", *, first_pause: float, longest_pause: float
) -> None:
    """Ask the router until it answers, for a process that has no end.

    The pause between two tries, in seconds, doubles each time.
    """
    from tenacity import AsyncRetrying, wait_exponential

    from streamproc.aio import in_daemon_thread
    from streamproc.runtime.venice_router import look_up

    asked = "a zstd dictionary" if missing.request.about == "dictionary" else "the router"
    retrying = AsyncRetrying(
        wait=wait_exponential(multiplier=first_pause, max=longest_pause),
        **_on_router_errors(lambda error, _: wait.report(asked, f": {error}")),
    )
    await retrying(in_daemon_thread, partial(look_up, missing))
    wait.end()


def _on_router_errors(report: Callable[[BaseException | None, int], None]) -> dict[str, Any]:
    """Tenacity's options for retrying a `RouterError` alone, with a report before each pause."""
    from tenacity import retry_if_exception_type

    from streamproc.runtime.venice_router import RouterError

    def before_sleep(state: "RetryCallState") -> None:
        assert state.outcome
        report(state.outcome.exception(), state.attempt_number)

    return {
        "retry": retry_if_exception_type(RouterError),
        "before_sleep": before_sleep,
        "reraise": True,
    }
