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
from streamproc.goals.partitions import GoalNode, GoalPartitions, witness_text
from streamproc.state.private import private_opener

_GRACE_SECONDS = 5


class SatisfierFailed(Exception):
    """A satisfier did not succeed. The message is stored with its execution."""


async def run_satisfier(
    satisfier: Satisfier, partitions: GoalPartitions, node: GoalNode, log: Path
) -> None:
    """Run a satisfier for one witness, with its output in `log`. Raises SatisfierFailed.

    Cancelling this stops a command, and calls the `abort` of an object that has one.
    """
    if satisfier.command:
        await _run_command(
            [partitions.fill(argument, node) for argument in satisfier.command], node, log
        )
    else:
        await _call(satisfier.callable, node, log)


async def _run_command(arguments: list[str], node: GoalNode, log: Path) -> None:
    variables = {f"STREAMPROC_VAR_{name.upper()}": value for name, value in node.witness}
    variables |= {"STREAMPROC_GOAL": node.goal, "STREAMPROC_WITNESS": witness_text(node.witness)}
    with open(log, "wb", opener=private_opener) as file:
        try:
            process = await asyncio.create_subprocess_exec(
                *arguments,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | variables,
                start_new_session=True,
            )
        except OSError as error:
            raise SatisfierFailed(f"cannot run {arguments[0]}: {error.strerror}") from None
    try:
        if code := await process.wait():
            raise SatisfierFailed(f"it exited with {code}")
    except asyncio.CancelledError:
        for number in signal.SIGTERM, signal.SIGKILL:  # it leads a process group of its own
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, number)
                await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
        raise


async def _call(target: Any, node: GoalNode, log: Path) -> None:
    instances: list[Any] = []

    def call() -> None:
        with open(log, "w", opener=private_opener) as file:
            try:
                function = resolve_name(target) if isinstance(target, str) else target
                if isinstance(function, type):
                    instances.append(function())  # a new one, so that attempts share nothing
                    function = instances[0].satisfy
                result = function(dict(node.witness))
                if asyncio.iscoroutine(result):
                    result = asyncio.run(result)
                print(f"It returned {result!r}.", file=file)
            except BaseException as error:  # sys.exit too
                traceback.print_exc(file=file)
                raise SatisfierFailed(f"it raised {error!r}") from None
        if result is False:
            raise SatisfierFailed("it returned False")

    try:
        await in_daemon_thread(call)
    except asyncio.CancelledError:
        for instance in instances:
            with suppress(Exception):  # `abort` is optional
                instance.abort()
        raise
