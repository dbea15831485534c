"""Runs streamproc with stages that fail on certain names: `python -m tests.support.poisoned ...`.

An event about `raise_in_STAGE` makes that stage raise, and `die_in_STAGE` kills the process as a
lack of memory does.
"""

import os
import signal
import sys

from streamproc.cli import main
from streamproc.stages.graph.stage import GraphStage
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JobsStage
from tests.support.paths import CHECKOUT

STAGES = {"ingest": IngestStage, "jobs": JobsStage, "graph": GraphStage}

COMMAND = (sys.executable, "-m", "tests.support.poisoned")
WRAPPER = ("sh", "-c", 'python=$1; shift 3; exec "$python" -m tests.support.poisoned "$@"', "sh")
ENV = os.environ | {"PYTHONPATH": str(CHECKOUT)}


def poisoned(name):
    process = STAGES[name].process

    def process_or_fail(self, batch, state, now_ms):
        output = process(self, batch, state, now_ms)  # so that its caches have seen the batch
        text = repr(batch)
        if f"raise_in_{name}" in text:
            raise ValueError("a secret")
        if f"die_in_{name}" in text:
            os.kill(os.getpid(), signal.SIGKILL)
        return output

    return process_or_fail


if __name__ == "__main__":
    for name, stage in STAGES.items():
        stage.process = poisoned(name)
    main()
