"""After kill -9 at any moment, the state is whole and no change is lost."""

import json
import random
import subprocess

from streamproc.embedded.batches import BATCH_RECORDS
from tests.support.deployment import command
from tests.support.events import run_event


def last_of_each(lines):
    changes = [json.loads(line) for line in lines if line.endswith(b"\n")]
    last = {(change["target"]["name"], change["source"]["name"]): change for change in changes}
    return [
        {name: value for name, value in change.items() if name != "op"}
        for _, change in sorted(last.items())
        if change["op"] != "remove"
    ]


def test_runs_that_are_killed_and_repeated_end_as_one_whole_run(tmp_path):
    rng, events = random.Random(1), tmp_path / "events.jsonl"
    with events.open("w") as file:
        for n in range(4 * BATCH_RECORDS):
            event = run_event([f"db.s{rng.randrange(9)}"], [f"db.t{n % 500}"], run=str(n), at=n)
            print(json.dumps(event), file=file)

    def start(*arguments, state="killed"):
        arguments = command(*arguments, "--state", tmp_path / state)
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def output(*arguments, **options):
        return start(*arguments, **options).communicate()[0].splitlines(keepends=True)

    seen = []
    for lines_before_the_kill in (1, 499, 500, 900, 1400):
        with start("run", events) as process:
            seen += [process.stdout.readline() for _ in range(lines_before_the_kill)]
            process.kill()
            seen += process.stdout.readlines()
    seen += output("run", events)

    graph = [json.loads(line) for line in output("edges")]
    assert last_of_each(seen) == graph == last_of_each(output("run", events, state="whole"))
    assert len(graph) == 500
