"""A remembered review gives what reading the job's whole history gives."""

import random

import pytest

from streamproc.config.settings import Config, Duration, Limits
from streamproc.stages.jobs import reviewed_jobs
from streamproc.stages.jobs.job_status import job_statuses
from streamproc.stages.jobs.reviewed_jobs import ReviewedJobs
from tests.support.driver import Pipeline
from tests.support.events import START_S, run_event

HOUR_MS = 3_600_000


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_history_and_seldom_reads_it(seed, monkeypatch):
    rng, config = random.Random(seed), Config(limits=Limits(history=Duration("4d")))
    remembered, history_of = ReviewedJobs.trouble_ms, reviewed_jobs.history_of
    found, reads = [], []

    def compared(self, state, claimant):
        times = (each.trouble_ms for each in job_statuses(state, claimant, config).values())
        found.append(remembered(self, state, claimant))
        assert found[-1] == min(filter(None, times), default=None)
        return found[-1]

    monkeypatch.setattr(ReviewedJobs, "trouble_ms", compared)
    monkeypatch.setattr(reviewed_jobs, "history_of", lambda *a: reads.append(a) or history_of(*a))
    pipeline = Pipeline(config)
    for hour in range(400):
        outputs = ["db.b", "db.c"] if hour < 100 else ["db.b"]
        at, run, state = pipeline.now_ms // 1000 - START_S, str(hour), "COMPLETE"
        match rng.randrange(60):
            case 0:
                state = "FAIL"
            case 1:
                at -= 3 * 3_600 + 7
            case 2:
                run = str(hour - 5)
        pipeline.send(run_event(["db.a"], outputs, run=run, at=at, state=state))
        pipeline.advance(HOUR_MS // 2)
        pipeline.advance(HOUR_MS // 2 + rng.choice([0] * 20 + [5 * HOUR_MS]))
    assert len(set(found)) > 100
    assert len(reads) < len(found) / 3
