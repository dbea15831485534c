"""A platform's jobs, each with a true schedule, and what befalls their runs. Times are seconds."""

from calendar import monthrange
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from tests.support.events import START_S, dataset, run_event
from tests.system.simulation.health_model import DAY, HOUR, MINUTE, Check, Job, Platform, Run

WATCHED = 12 * DAY
"""How long things go wrong for. Before that, every job runs well for its `WARM_UP`."""

WARM_UP = {"hourly": 9 * DAY, "daily": 22 * DAY, "weekdays": 22 * DAY, "monthly": 160 * DAY}
JITTER = {"hourly": 8 * MINUTE, "daily": 50 * MINUTE, "weekdays": 50 * MINUTE, "monthly": 6 * HOUR}
ZONES = ["UTC", "America/New_York", "Asia/Tokyo"]
PASSWORD = "hunter2"

_GOOD = [("COMPLETE",), ("COMPLETE",), ("START", "COMPLETE")]
_BAD = [("FAIL",), ("START", "FAIL"), ("START", "FAIL", "COMPLETE"), ("START", "ABORT")]


def generate(rng):
    """Jobs over a few tables, so that diamonds, cycles and shared targets are common."""
    start, jobs = some_start(rng), []
    tables = [f"db.t{n}" for n in range(7)]
    kinds = [rng.choice(["hourly", "daily", "daily"])]
    kinds += rng.choices(["daily", "weekdays", "monthly", "ad hoc"], [3, 3, 2, 2], k=7)
    rng.shuffle(kinds)
    for number, kind in enumerate(kinds):
        place = number if number < len(tables) else rng.randrange(len(tables))
        earlier = ["db.raw", *tables[:place]]
        inputs = set(rng.sample(earlier, min(len(earlier), rng.choice([1, 1, 2]))))
        if rng.random() < 0.15:
            inputs.add(rng.choice(tables[place:]))
        outputs = [tables[place], *([f"db.side{number}"] if rng.random() < 0.2 else [])]
        job = Job(f"job{number}", kind, sorted(inputs), outputs)
        if kind == "ad hoc":
            run_by_hand(rng, job, start)
        else:
            run_on_schedule(rng, job, start, trouble=rng.choice([0, 0.1, 0.3]))
        _fail_after_failures(rng, job, jobs, start)
        jobs.append(job)
    checks = [check for table in rng.sample(tables, 2) for check in _checks(rng, table, start)]
    return Platform(start, jobs, checks)


def alone(rng, kind, trouble):
    start, job = some_start(rng), Job("job", kind, ["db.raw"], ["db.t"])
    run_on_schedule(rng, job, start, trouble)
    return Platform(start, [job], [])


def some_start(rng):
    """Late in a month, so that monthly jobs come due. Some months have a change of the clocks."""
    day = datetime(2025, rng.randint(1, 12), rng.randint(24, 27), tzinfo=UTC)
    return int(day.timestamp())


def run_on_schedule(rng, job, start, trouble):
    job.jitter = rng.choice([JITTER[job.kind], JITTER[job.kind] // 8])
    job.slots = _slots(rng, job.kind, start - WARM_UP[job.kind], start + WATCHED + 40 * DAY)
    trouble *= {"hourly": 0.2, "monthly": 2}.get(job.kind, 1)
    stops = start + rng.randrange(WATCHED) if rng.random() < 1.5 * trouble else start + WATCHED
    fate, lasts = "good", 0
    for slot in job.slots:
        if not lasts:
            goes_wrong = slot > start and rng.random() < trouble
            fate = rng.choice(["fails", "retried", "missed"]) if goes_wrong else "good"
            lasts = rng.choice([1, 1, 2, 3]) if goes_wrong else 1
        lasts -= 1
        if fate == "missed" or slot > stops:
            continue
        end = slot + rng.randrange(job.jitter)
        _run(rng, job, slot, end, failed=fate != "good")
        if fate == "retried":
            _run(rng, job, slot, end + rng.randint(3, 9) * MINUTE, failed=rng.random() < 0.2)


def _fail_after_failures(rng, job, others, start):
    """A run often fails because the last one to write its input did."""
    feeders = [other for other in others if set(other.outputs) & set(job.inputs)]
    for run in job.runs[1:]:
        if run.end < start:
            continue
        before = [each for other in feeders for each in other.runs_by(run.end)[-1:]]
        if any(each.failed for each in before) and rng.random() < 0.5:
            run.failed, run.states = True, rng.choice(_BAD)


def run_by_hand(rng, job, start):
    """Too few runs for a rhythm."""
    ends = sorted(rng.sample(range(start - 3 * DAY, start + WATCHED), rng.randint(1, 3)))
    for end in ends:
        _run(rng, job, None, end, failed=end != ends[0] and rng.random() < 0.4)


def _run(rng, job, slot, end, failed):
    states = rng.choice(_BAD if failed else _GOOD)
    # Ids are in no order, as UUIDs are.
    job.runs.append(Run(f"{rng.getrandbits(48):012x}", slot, end, failed, states))


def _slots(rng, kind, first, last):
    minute = rng.randrange(60)
    if kind == "hourly":
        return [*range(first + minute * MINUTE, last, HOUR)]
    zone, hour, date = ZoneInfo(rng.choice(ZONES)), rng.randrange(24), rng.choice([1, 2, 28, 31])
    day = datetime.fromtimestamp(first, zone).replace(hour=hour, minute=minute)
    days = [day + timedelta(days=n) for n in range((last - first) // DAY)]
    if kind == "weekdays":
        days = [day for day in days if day.weekday() < 5]
    if kind == "monthly":
        days = [day for day in days if day.day == min(date, monthrange(day.year, day.month)[1])]
    return [int(day.timestamp()) for day in days]


def _checks(rng, table, start):
    times = sorted(rng.sample(range(start - 5 * DAY, start + WATCHED), rng.randint(1, 4)))
    results = rng.choices(["passed", "failed", "warned"], [3, 2, 1], k=len(times))
    return [
        Check(f"check-{table}", f"{rng.getrandbits(48):012x}", table, time, result)
        for time, result in zip(times, results, strict=True)
    ]


def events(platform):
    """Each OpenLineage event, with its time."""
    for job in platform.jobs:
        for run in job.runs:
            for place, state in enumerate(run.states):
                time = run.end - (len(run.states) - 1 - place)
                yield time, _event(job, run, state, time)
    for check in platform.checks:
        assertion = {"assertion": "not_null", "column": "id", "success": check.result == "passed"}
        assertion["severity"] = "warn" if check.result == "warned" else "error"
        facets = {"dataQualityAssertions": {"assertions": [assertion]}}
        tested = dataset(check.table) | {"inputFacets": facets}
        yield check.time, run_event([tested], job=check.job, run=check.run, at=check.time - START_S)


def _event(job, run, state, time):
    # Many producers name no datasets when a run fails.
    named = state not in ("FAIL", "ABORT") or run.id < "8"
    ends = (job.inputs, job.outputs) if named else ()
    event = run_event(*ends, job=job.name, run=run.id, at=time - START_S, state=state)
    if state == "FAIL":
        message = f"{job.name} cannot reach postgres://etl:{PASSWORD}@db/shop"
        event["run"]["facets"] = {"errorMessage": {"message": message}}
    return event
