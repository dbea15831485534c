"""Ways to call the command line."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from streamproc.cli import main

NO_SETTINGS = {"STREAMPROC_CONFIG": None, "STREAMPROC_STATE": None, "STREAMPROC_COMMAND": None}


def streamproc(*arguments, env=None, **options):
    return CliRunner().invoke(
        main, arguments, env=NO_SETTINGS | (env or {}), catch_exceptions=False, **options
    )


def spawn(*arguments, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "streamproc", *arguments], **pipes | streams)


def write_lines(name, *lines):
    Path(name).write_bytes(b"".join(line + b"\n" for line in lines))
    return name


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
