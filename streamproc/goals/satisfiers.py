"""One run of a satisfier. Values reach it as arguments and environment, never through a shell."""

import asyncio
import os
import signal
import traceback
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from streamproc.aio import in_daemon_thread
from streamproc.goals.definitions import Satisfier
from streamproc.goals.partitions import GoalPartitions, Node, witness_text

_GRACE_SECONDS = 5


class RunFailed(Exception):
    pass


async def run_satisfier(satisfier: Satisfier, space: GoalPartitions, node: Node, log: Path) -> None:
    """Cancelling it stops a command, and calls the `abort` of an object that has one."""
    if satisfier.command:
        await _run_command([space.fill(word, node) for word in satisfier.command], node, log)
    else:
        await _call(satisfier.callable, node, log)


async def _run_command(words: list[str], node: Node, log: Path) -> None:
    values = {f"STREAMPROC_VAR_{name.upper()}": value for name, value in node.witness}
    values |= {"STREAMPROC_GOAL": node.goal, "STREAMPROC_WITNESS": witness_text(node.witness)}
    with log.open("wb") as file:
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | values,
                start_new_session=True,
            )
        except OSError as error:
            raise RunFailed(f"cannot run {words[0]}: {error.strerror}") from None
    try:
        if code := await process.wait():
            raise RunFailed(f"it exited with {code}")
    except asyncio.CancelledError:
        for number in signal.SIGTERM, signal.SIGKILL:  # to its whole group, which is ours
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, number)
                await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
        raise


async def _call(target: Any, node: Node, log: Path) -> None:
    made: list[Any] = []

    def call() -> None:
        with log.open("w") as file:
            try:
                function = resolve_name(target) if isinstance(target, str) else target
                if isinstance(function, type):
                    made.append(function())  # afresh, so that witnesses share nothing
                    function = made[0].satisfy
                result = function(dict(node.witness))
                result = asyncio.run(result) if asyncio.iscoroutine(result) else result
                print(f"It returned {result!r}.", file=file)
            except BaseException as error:  # sys.exit too
                traceback.print_exc(file=file)
                raise RunFailed(f"it raised {error!r}") from None
        if result is False:
            raise RunFailed("it returned False")

    try:
        await in_daemon_thread(call)
    except asyncio.CancelledError:
        for each in made:
            with suppress(Exception):
                each.abort()
        raise
