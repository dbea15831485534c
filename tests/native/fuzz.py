"""Fuzzes the kernel: its parser with damaged batches, and its verdicts against the Python path."""

import random
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import click
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import _DefaultRecordBatchPy
from msgspec.structs import replace

from streamproc import native
from streamproc.model.record_batches import RecordBatches
from streamproc.stages.ingest.stage import IngestStage
from tests.native.differential import run_both_paths
from tests.native.streams import PlainStream, VeniceStream, mutated
from tests.support.both_paths import HEADER_BYTES, TAKEN, as_fetched, require_same
from tests.support.driver import NOW_MS, Lane

_DAMAGED_COPIES = 20


def fuzz_parser(stream):
    """Damage the bytes of record batches. Returns how many were read, and how many refused.

    The kernel may refuse one, with a ValueError and nothing else. If it does not, it must read what
    aiokafka's own parser does, and then agree with the Python path.
    """
    rng, config, outcomes = random.Random(stream.rng.random()), stream.config, Counter()
    lane = Lane(IngestStage(config, config.sources[0]))
    lane.compares_paths = False
    for records in (each for each in stream.inputs() if isinstance(each, list)):
        fetched = as_fetched(records[:12], per_batch=12)
        for _ in range(_DAMAGED_COPIES):
            [batch] = fetched.batches
            data = batch.data[:HEADER_BYTES] + mutated(rng, batch.data[HEADER_BYTES:])
            batches = [replace(batch, data=data, stop=len(data))]
            outcomes[_check(lane, RecordBatches(fetched.topic, fetched.partition, batches))] += 1
        lane.process(records)
    return outcomes


def _check(lane, damaged):
    state = lane.state
    try:
        kernel = lane.stage.process(damaged, state, NOW_MS), state
    except ValueError:
        return "refused"
    records = list(damaged)
    offsets = [each.offset for each in records]
    if offsets != sorted(set(offsets)) or len(records) != len(damaged):
        return "read, though no broker would store it"
    with suppress(CorruptRecordException, UnicodeDecodeError):
        theirs = _DefaultRecordBatchPy(damaged.batches[0].data)
        for own, other in zip(records, theirs, strict=True):
            assert _fields(own) == _fields(other), f"{own} is not {other}"
    state = lane.state
    require_same((lane.stage.process(records, state, NOW_MS), state), kernel)
    return "read"


def _fields(record):
    return record.offset, record.key, record.value, list(record.headers)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--seconds", type=click.FloatRange(0), default=300, help="How long to go on.")
@click.option("--seed", type=int, default=1000, help="The first seed.")
def main(seconds, seed):
    """Fuzz the compiled kernel. A failure names its seed, with which --seed repeats it."""
    if native.WHY_OFF:
        raise click.ClickException(f"there is no compiled kernel, because {native.WHY_OFF}")
    deadline, damaged = time.monotonic() + seconds, Counter()
    for each in count(seed):
        try:
            for stream in (PlainStream, VeniceStream):
                run_both_paths(stream(each))
                damaged += fuzz_parser(stream(each))
        except Exception as error:
            error.add_note(f"with --seed {each}")
            raise
        if time.monotonic() >= deadline:
            break
    print(
        f"Seeds {seed} to {each} passed. Records: {dict(TAKEN)}. Damaged batches: {dict(damaged)}"
    )


if __name__ == "__main__":
    main(prog_name="scripts/fuzz-kernel")
