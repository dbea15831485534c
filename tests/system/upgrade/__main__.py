"""The command behind scripts/upgrade: it installs the last release, and prints the verdict."""

import asyncio
import json
import logging
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from streamproc.config.kafka import Kafka
from tests.support.paths import CHECKOUT
from tests.system.chaos.load import USUAL_SIZE
from tests.system.chaos.rig import Broken, Rig
from tests.system.upgrade.scenario import Upgrade, say

_LAST_RELEASE = "b809737"


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the load.")
@click.option("--commit", default=_LAST_RELEASE, show_default=True, help="The old release.")
@click.option(
    "--installed",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The old release's `streamproc` command, in place of building --commit.",
)
def main(seed, commit, installed):
    """Replace three workers of an older state format one at a time, and check all of the output."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path(tempfile.mkdtemp(prefix="streamproc-upgrade-"))
    say(f"Working in {folder}, which is kept unless the run passes")
    old = [installed.absolute() if installed else _install(commit, folder)]
    timeout = Kafka().session_timeout
    rig = Rig(folder, old, brokers=1, session_timeout=timeout, seed=seed, size=USUAL_SIZE)
    try:
        say("Starting Kafka and three old workers")
        result = asyncio.run(Upgrade(rig, folder, old).run())
    except Broken as error:
        raise click.ClickException(str(error)) from None
    finally:
        rig.close()
    if result["passed"]:
        shutil.rmtree(folder)
    print(json.dumps(result))
    sys.exit(0 if result["passed"] else 1)


def _install(commit, folder):
    say(f"Installing {commit}")
    archive, venv = folder / "release.tar.gz", folder / "venv"
    for command in (
        ["git", "-C", CHECKOUT, "archive", "--prefix=release/", "--output", archive, commit],
        [sys.executable, "-m", "venv", venv],
        [venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check", archive],
    ):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise click.ClickException(f"cannot install {commit}; give --installed")
    return venv / "bin/streamproc"


if __name__ == "__main__":
    main(prog_name="scripts/upgrade")
