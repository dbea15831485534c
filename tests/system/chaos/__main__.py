"""The command behind scripts/chaos: it injects the faults one by one, and prints the verdict."""

import asyncio
import json
import logging
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from streamproc.config.kafka import Kafka
from streamproc.model.times import Duration
from tests.system.chaos.faults import CLUSTER_FAULTS, FAULTS, plan
from tests.system.chaos.load import CLUSTER_SIZE, USUAL_SIZE, Size
from tests.system.chaos.rig import Broken, Rig
from tests.system.chaos.worker import STREAMPROC, WITHOUT_TRANSACTIONS

_TARGET_SECONDS = {"kill": 15, "sigterm": 5, "broker_fault": 45}
_PHASES = (*_TARGET_SECONDS, "join", "pause", "wake", "full_disk", "new_partitions")
_FAILED, _TOO_SLOW = 1, 3
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_FINDINGS_SHOWN = 20


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the load and the faults.")
@click.option("--faults", type=click.IntRange(0), default=14, show_default=True)
@click.option(
    "--only", type=click.Choice(FAULTS), multiple=True, help="A kind of fault; can be repeated."
)
@click.option("--brokers", type=click.Choice(["1", "3", "5"]), default="1", show_default=True)
@click.option("--rate", type=click.IntRange(1), help="Events a second: 20, or 5 on a cluster.")
@click.option("--partitions", type=click.IntRange(2), help="Of the events: 8, or 4 on a cluster.")
@click.option("--session-timeout", type=Duration, help="Such as 3s, in place of the default.")
@click.option(
    "--streamproc",
    type=click.Path(exists=True, dir_okay=False),
    help="The command of another installation, to run the workers with.",
)
@click.option("--without-transactions", is_flag=True, help="The negative control, which must fail.")
def main(
    seed, faults, only, brokers, rate, partitions, session_timeout, streamproc, without_transactions
):
    """Run three workers on Kafka under load, inject faults, and check all of the output."""
    possible = [kind for kind in FAULTS if brokers != "1" or kind not in CLUSTER_FAULTS]
    if impossible := [kind for kind in only if kind not in possible]:
        raise click.UsageError(f"--only {impossible[0]} needs --brokers 3")
    if streamproc and without_transactions:
        raise click.UsageError("--without-transactions cannot change another installation")
    program = [streamproc] if streamproc else STREAMPROC
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry
    _allow_many_sockets()
    folder = Path(tempfile.mkdtemp(prefix="streamproc-chaos-"))
    _say(f"Starting Kafka and three workers in {folder}")
    usual = USUAL_SIZE if brokers == "1" else CLUSTER_SIZE
    rig = Rig(
        folder,
        WITHOUT_TRANSACTIONS if without_transactions else program,
        brokers=int(brokers),
        session_timeout=session_timeout or Kafka().session_timeout,
        seed=seed,
        size=Size(rate or usual.rate, partitions or usual.partitions),
    )
    passed = False
    try:
        result = asyncio.run(_run(rig, seed, list(only or possible), faults))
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
    sys.exit(0 if passed else _TOO_SLOW if result["correct"] else _FAILED)


def _allow_many_sockets():
    """The proxies have two for each of the workers' connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))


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
        await rig.start()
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
            await rig.cluster.bring_back()
            await rig.end_load()
        findings, sizes = await rig.check_output()
    finally:
        await rig.disconnect()

    for finding in findings[:_FINDINGS_SHOWN]:
        _say(f"{finding.kind}: {finding.what}")
    counts = Counter(finding.kind for finding in findings)
    waits = {phase: rig.stopwatch.worst(phase) for phase in _PHASES}
    missed = [phase for phase, target in _TARGET_SECONDS.items() if (waits[phase] or 0) > target]
    correct = not findings and not error and not rig.stalls.silent
    return {
        "passed": correct and not missed,
        "correct": correct,
        "seed": seed,
        "brokers": len(rig.cluster.nodes),
        "faults": injected,
        **{kind: counts[kind] for kind in ("lost", "duplicated", "misordered", "wrong")},
        "stalls": rig.stalls.count,
        "silent_stalls": rig.stalls.silent,
        "restarts": rig.restarts,
        **{f"resume_after_{phase}_s": wait for phase, wait in waits.items()},
        "missed_targets": [f"resume_after_{phase}_s" for phase in missed],
        "longest_send_s": rig.load.longest_send,
        **sizes,
        "error": error,
    }


async def _inject(rig, kind, rng, label):
    # Its own generator, so that what it finds in the cluster does not change the later faults.
    rng = random.Random(rng.random())
    worker = rng.choice(rig.workers)
    phases = rig.stopwatch.phases
    first, began = len(phases), time.monotonic()
    silent, restarts = rig.stalls.silent, rig.restarts
    await asyncio.sleep(rng.random() / 5)  # else each fault would come just after a commit
    for each in rig.workers:
        each.note(f"fault {label}: {kind}")
    victim = "did not end"
    try:
        victim = await FAULTS[kind](rig, worker, rng)
    finally:
        waits = ", ".join(f"{phase} {wait:.1f} s" for phase, wait in phases[first:])
        _say(
            f"{label} {kind} {victim}, in {time.monotonic() - began:.0f} s; longest waits: {waits}"
            + ("; a worker was restarted" if rig.restarts > restarts else "")
            + ("; SILENT STALL" if rig.stalls.silent > silent else "")
        )


def _say(text):
    click.echo(f"{time.strftime('%T')} {text}", err=True)


if __name__ == "__main__":
    main(prog_name="scripts/chaos")
