"""Schedules as real jobs keep them. Each is checked before every run, from its first on."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from streamproc.config.health import RhythmRule
from streamproc.model.rhythms import learn_rhythm
from streamproc.stages.jobs.run_history import MAX_RUNS

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def at(hours, days=70, zone="America/New_York", start=(2025, 2, 3), when=lambda day: True):
    """Local times from a Monday on. By default the clocks change in the fifth week."""
    first = datetime(*start, tzinfo=ZoneInfo(zone))
    dates = filter(when, (first + timedelta(days=n) for n in range(days)))
    return [int((day + timedelta(hours=h)).timestamp() * 1000) for day in dates for h in hours]


def weekday(day):
    return day.weekday() < 5


def jittered(times, ms, seed=1):
    rng = random.Random(seed)
    return sorted(time + rng.randint(-ms, ms) for time in times)


def with_extra(times, count, seed=1):
    rng = random.Random(seed)
    return sorted(times + [rng.randint(times[0], times[-1]) for _ in range(count)])


def with_backfill(times, after, gap=2 * MINUTE):
    return sorted(times + [times[after] + 5 * HOUR + n * gap for n in range(30)])


AUTUMN = (2025, 10, 13)

# Each with how long after a missed run it must be late.
SCHEDULES = {
    "daily": (at([2.5]), 5 * HOUR),
    "daily in autumn": (at([6], start=AUTUMN), 5 * HOUR),
    "daily near midnight": (jittered(at([0], zone="UTC"), 40 * MINUTE), 5 * HOUR),
    "daily with jitter": (jittered(at([6]), HOUR), 6 * HOUR),
    "daily with a backfill": (with_backfill(at([6]), 20), 5 * HOUR),
    "daily after a backfill": (with_backfill(at([6]), 0, 20 * MINUTE), 5 * HOUR),
    "twice daily": (at([6, 14], days=45), 5 * HOUR),
    "weekdays": (jittered(at([7], when=weekday), 10 * MINUTE), 5 * HOUR),
    "weekdays in Tokyo": (at([8], 21, "Asia/Tokyo", when=weekday), 5 * HOUR),
    "weekday nights": (at([22], 21, when=weekday), 5 * HOUR),
    "the 28th": (at([3], 430, "UTC", when=lambda day: day.day == 28), 3 * DAY),
    "the 28th at night": (at([22], 430, when=lambda day: day.day == 28), 3 * DAY + HOUR),
    "three days a week": (at([7], when=lambda day: day.weekday() in (0, 2, 4)), 5 * HOUR),
    "weekly": (at([7], days=120, when=lambda day: day.weekday() == 6), 5 * HOUR),
    "hourly": (jittered(at(range(24), days=10), 5 * MINUTE), 2 * HOUR),
    "business hours": (at(range(9, 18), 28, start=(2025, 2, 17), when=weekday), 5 * HOUR),
    "business hours in autumn": (at(range(9, 18), 28, start=AUTUMN, when=weekday), 5 * HOUR),
    "every three days": (at([4])[::3], DAY),
    "fortnightly": (at([4], days=200)[::14], 2 * DAY),
    "monthly": (at([3], days=800, when=lambda day: day.day == 1), 4 * DAY),
    "month end": (at([18], days=800, when=lambda day: (day + timedelta(1)).day == 1), 4 * DAY),
    "month end at night": (at([23], 800, when=lambda day: (day + timedelta(1)).day == 1), 4 * DAY),
    "first Monday": (at([3], 800, when=lambda day: day.day < 8 and not day.weekday()), 11 * DAY),
    "first weekday": (
        at([3], 800, when=lambda d: weekday(d) and (d.day == 1 or (d.day < 4 and not d.weekday()))),
        6 * DAY,
    ),
}


def false_alarms(times):
    rhythms = ((learn_rhythm(times[:n]), times[n]) for n in range(1, len(times)))
    return [time for rhythm, time in rhythms if rhythm and (rhythm.late_ms or time) < time]


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_job_that_keeps_its_schedule_is_never_late_and_one_that_stops_soon_is(name):
    times, soon = SCHEDULES[name]
    assert false_alarms(times) == []
    for count in range(len(times) - 7, len(times)):
        # A change of the clocks may explain a day's last two hours, so Monday morning must tell.
        is_closing = "business" in name and count >= len(times) - 2
        missed = times[-9] + 3 * DAY if is_closing else times[count]
        assert learn_rhythm(times[:count]).late_ms <= missed + soon


@pytest.mark.parametrize("seed", range(5))
def test_runs_by_hand_neither_raise_an_alarm_nor_hide_a_missed_run(seed):
    scheduled = at([6], zone="UTC")
    times = with_extra(scheduled, 14, seed)
    assert false_alarms(times) == []
    for missed in scheduled[-10:]:
        before = [time for time in times if time < missed]
        is_fresh = missed - before[-1] < 12 * HOUR
        assert learn_rhythm(before).late_ms <= missed + 6 * HOUR + DAY * is_fresh


def test_runs_at_random_times_seldom_look_like_a_rhythm():
    found = 0
    for seed in range(200):
        count = (8, 20, 60, 200)[seed % 4]
        rhythm = learn_rhythm(with_extra([10**12, 10**12 + 40 * DAY], count, seed))
        found += bool(rhythm and rhythm.late_ms)
    assert found <= 2


def test_a_backfill_alone_is_no_schedule():
    times = [10**12 + n * 10 * MINUTE for n in range(60)]
    assert learn_rhythm(times).late_ms is None


def test_an_outage_does_not_teach_it_to_wait():
    times = at([6], days=35, zone="UTC")
    del times[-8:-5]
    assert learn_rhythm(times).late_ms == times[-1] + DAY + 3 * HOUR


def test_two_missed_weekdays_are_no_slower_schedule():
    times = at([6], days=30, zone="UTC", when=weekday)
    del times[-5:-3]
    assert learn_rhythm(times[:-1]).due_ms == times[-1]
    assert learn_rhythm(times[:-2]).due_ms == times[-2]


def test_a_slower_schedule_is_learnt_in_three_runs():
    times = at(range(24), days=14) + at([6], days=30)[14:]
    assert max(false_alarms(times)) <= times[14 * 24 + 3]


def test_a_cron_rule_follows_its_time_zone_when_the_clocks_change():
    rule = RhythmRule(cron="0 6 * * 1-5", time_zone="America/New_York")
    for last, following in pairwise(at([6], when=weekday)):
        assert rule.after(last + 20 * MINUTE).due_ms == following
    assert datetime.fromtimestamp(following / 1000, UTC).hour == 10


@pytest.mark.parametrize("jitter", [0, 25_000])
def test_a_job_of_every_minute_is_late_though_its_kept_runs_span_no_day(jitter):
    times = jittered(at([n / 60 for n in range(MAX_RUNS)], days=1), jitter)
    assert times[-1] + 15 * MINUTE < learn_rhythm(times).late_ms < times[-1] + 20 * MINUTE


def test_a_faster_job_is_soon_unknown_and_late_after_a_day():
    times = at([n / 360 for n in range(MAX_RUNS)], days=1)
    rhythm = learn_rhythm(times)
    assert rhythm.ok_until_ms < times[-1] + 20 * MINUTE
    assert times[-1] + DAY < rhythm.late_ms < times[-1] + DAY + HOUR
