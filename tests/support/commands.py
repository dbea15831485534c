"""Ways to call the command line."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from click.testing import CliRunner

from streamproc.cli import main

NO_SETTINGS = {"STREAMPROC_CONFIG": None, "STREAMPROC_STATE": None, "STREAMPROC_COMMAND": None}


def streamproc(*arguments, env=None, **options):
    env = NO_SETTINGS | (env or {})
    invoke = partial(
        CliRunner().invoke, main, arguments, env=env, catch_exceptions=False, **options
    )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A question starts its own event loop, which it cannot do in an async test's thread.
        # These two stay, because they set signal handlers.
        if arguments[:1] not in (("run",), ("demo",)):
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(invoke).result()
    return invoke()


def spawn(*arguments, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "streamproc", *arguments], **pipes | streams)


def write_lines(name, *lines):
    Path(name).write_bytes(b"".join(line + b"\n" for line in lines))
    return name


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
