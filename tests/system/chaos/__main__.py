"""The command behind scripts/chaos: it injects the faults one by one, and prints the verdict."""

import asyncio
import json
import logging
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.system.chaos.faults import FAULTS, plan
from tests.system.chaos.rig import Broken, Rig

_PHASES = ("kill", "sigterm", "join", "pause", "wake", "broker")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FINDINGS_SHOWN = 20


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the load and the faults.")
@click.option("--faults", type=click.IntRange(0), default=14, show_default=True)
@click.option(
    "--only", type=click.Choice(FAULTS), multiple=True, help="A kind of fault; can be repeated."
)
@click.option("--session-timeout", help="Such as 3s, in place of the workers' default.")
@click.option("--without-transactions", is_flag=True, help="The negative control, which must fail.")
def main(seed, faults, only, session_timeout, without_transactions):
    """Run three workers on Kafka under load, inject faults, and check all of the output."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry
    folder = Path(tempfile.mkdtemp(prefix="streamproc-chaos-"))
    _say(f"Starting Kafka and three workers in {folder}")
    rig = Rig(folder, session_timeout, transactions=not without_transactions)
    passed = False
    try:
        result = asyncio.run(_run(rig, seed, list(only or FAULTS), faults))
        passed = result["passed"]
    except Broken as error:
        raise click.ClickException(str(error)) from None
    except asyncio.CancelledError:
        raise click.Abort from None
    finally:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not leave processes behind
        rig.close()
        if passed:
            shutil.rmtree(folder)
        else:
            _say(f"The logs and the data are kept in {folder}")
    print(json.dumps(result))
    sys.exit(0 if passed else 1)


async def _run(rig, seed, kinds, count):
    run = asyncio.current_task()

    def cancel_once():
        if not run.cancelling():
            run.cancel()

    for number in _STOPS:
        asyncio.get_running_loop().add_signal_handler(number, cancel_once)
    rng = random.Random(seed)
    injected = 0
    error = None
    try:
        await rig.start(seed)
        try:
            for kind in plan(kinds, count, rng):
                injected += 1
                await _inject(rig, kind, rng, f"{injected}/{count}")
            rig.stopwatch.begin("end")
            await rig.end_load()
            await rig.stop_workers()
        except Broken as broken:
            error = str(broken)
            _say(f"Giving up: {error}. What is not out by now counts as lost.")
            rig.stopwatch.give_up()
            await rig.end_load()
        findings, sizes = await rig.check_output()
    finally:
        await rig.disconnect()

    for finding in findings[:_FINDINGS_SHOWN]:
        _say(f"{finding.kind}: {finding.what}")
    counts = Counter(finding.kind for finding in findings)
    return {
        "passed": not findings and not error,
        "seed": seed,
        "faults": injected,
        **{kind: counts[kind] for kind in ("lost", "duplicated", "misordered", "wrong")},
        **{f"resume_after_{phase}_s": rig.stopwatch.worst(phase) for phase in _PHASES},
        **sizes,
        "error": error,
    }


async def _inject(rig, kind, rng, label):
    worker = rng.choice(rig.workers)
    phases = rig.stopwatch.phases
    first = len(phases)
    await asyncio.sleep(rng.random() / 5)  # else each fault would come just after a commit
    await FAULTS[kind](rig, worker, rng)
    victim = "" if kind.startswith("broker") else f" {worker.name}"
    waits = ", ".join(f"{phase} {wait:.1f} s" for phase, wait in phases[first:])
    _say(f"{label} {kind}{victim}; longest waits: {waits}")


def _say(text):
    click.echo(f"{time.strftime('%T')} {text}", err=True)


if __name__ == "__main__":
    main(prog_name="scripts/chaos")
