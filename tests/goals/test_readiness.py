"""Readiness as a pure function, with each trap of the scheduler that it is modelled on."""

import random
from datetime import UTC, date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from streamproc.goals import Evidence, Goal, Need, Satisfier, Track, Variable
from streamproc.goals.partitions import WitnessError, witness_text
from streamproc.goals.periods import Calendar, TimeWindow, period_seconds
from streamproc.goals.readiness import GoalGraph, Observation
from streamproc.goals.responses import witness_status

LATER = 2**32
HOURLY = Goal("hourly", dataset="a", variables=("dt", "hour"))
DAILY = Goal("daily", dataset="b", variables=("dt",))
VARIABLES = {"region": Variable(values=("eu", "us")), "customer": Variable()}


def model(*goals, zone="UTC", upstream=None):
    return GoalGraph(Track("t", goals, zone=zone, variables=VARIABLES), upstream)


def over(*needs, variables=("dt",), **more):
    return Goal("top", variables=variables, needs=needs, **more)


def needed(made, witness):
    (root,) = made.partitions["top"].parse(witness)
    return [witness_text(node.witness) for node in made.expand([root])[root]]


def status(made, witness, times=None, missing=(), now=LATER):
    (root,) = made.partitions["top"].parse(witness)
    needs = made.expand([root])
    found = {
        node: Observation("lacking")
        if str(node) in missing
        else Observation(None, (times or {}).get(str(node), 1))
        for node in needs
        if made.track.goal(node.goal).all_evidence
    }
    return made.assess(needs, found, now)[root]


def test_a_day_has_23_24_or_25_hours():
    made = model(HOURLY, over(Need("hourly")), zone="America/Los_Angeles")
    spring, usual, autumn = (
        [w.rpartition("=")[2] for w in needed(made, f"dt={dt}")]
        for dt in (20150308, 20150309, 20151101)
    )
    assert (len(spring), len(usual), len(autumn)) == (23, 24, 25)
    assert (spring[:3], autumn[:4]) == (["00", "01", "03"], ["00", "01", "01-0800", "02"])
    first, second = (
        made.partitions["hourly"].parse(f"dt=20151101,hour={hour}")[0] for hour in autumn[1:3]
    )
    assert first.window.end == second.window.start
    with pytest.raises(WitnessError, match="no window begins"):
        made.partitions["hourly"].parse("dt=20150308,hour=02")


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
@pytest.mark.parametrize("period", ["PT1H", "PT6H", "P1D", "P1W", "P1M", "P3M", "P1Y"])
def test_windows_cover_all_time_once(zone, period):
    calendar, start = Calendar(period_seconds(period), ZoneInfo(zone)), 1_420_070_400
    windows = list(calendar.over(TimeWindow(start, start + 366 * 86_400)))
    assert all(one.start < one.end == other.start for one, other in pairwise(windows))
    assert abs(len(windows) - 366 * 86_400 / calendar.seconds) < 2
    for window in random.Random(1).sample(windows, min(len(windows), 200)):
        assert calendar.at(window.start) == window == calendar.at(window.end - 1)


def test_the_hosts_zone_plays_no_part(monkeypatch):
    import time

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        (node,) = model(DAILY).partitions["daily"].parse("dt=20150831")
    time.tzset()
    assert node.window.start == datetime(2015, 8, 31, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("variables", "need", "witness", "expected"),
    [
        (("dt", "hour"), Need("daily"), "dt=20150831,hour=15", ["dt=20150831"]),
        (("dt",), Need("daily", shift=-1), "dt=20150301", ["dt=20150228"]),
        (("dt", "hour"), Need("hourly", shift=-1), "dt=20150901,hour=00", ["dt=20150831,hour=23"]),
        (("dt",), Need("daily", range=(-2, -1)), "dt=20150831", ["dt=20150829", "dt=20150830"]),
        (("month",), Need("daily"), "month=201602", [f"dt=201602{n:02}" for n in range(1, 30)]),
        (
            ("dt", "hour"),
            Need("daily", unit="P1D", shift=-1),
            "dt=20150831,hour=23",
            ["dt=20150830"],
        ),
        (
            ("dt",),
            Need("regional"),
            "dt=20150831",
            ["dt=20150831,region=eu", "dt=20150831,region=us"],
        ),
        (("dt",), Need("regional", set={"region": "us"}), "dt=20150831", ["dt=20150831,region=us"]),
    ],
)
def test_a_need_maps_witnesses(variables, need, witness, expected):
    regional = Goal("regional", dataset="c", variables=("dt", "region"))
    assert (
        needed(model(HOURLY, DAILY, regional, over(need, variables=variables)), witness) == expected
    )


def test_ranges_have_both_ends_and_a_partial_witness_means_all_of_it():
    hourly = model(HOURLY).partitions["hourly"]
    counts = [
        len(hourly.parse(text))
        for text in (
            "dt=20150830..20150901",
            "dt=20150830..20150831,hour=05..06",
            "hour=05, dt=20150830",
        )
    ]
    assert counts == [72, 4, 1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hour=05",
        "dt=2015-08-30",
        "dt=20150230",
        "dt=20150830,hour=5",
        "dt=20150830,x=1",
        "dt=20150831..20150801",
    ],
)
def test_a_wrong_witness_is_refused(text):
    with pytest.raises(WitnessError):
        model(HOURLY).partitions["hourly"].parse(text)


@pytest.mark.parametrize("value", ["..", "a/b", "-rf", "a\nb", ""])
def test_a_value_cannot_leave_its_folder_or_be_an_option(value):
    with pytest.raises(WitnessError, match="is no value"):
        model(Goal("top", dataset="a", variables=("customer",))).partitions["top"].parse(
            f"customer={value}"
        )


def test_the_cause_is_exact():
    found = status(
        model(HOURLY, over(Need("hourly"))), "dt=20150831", missing=["hourly dt=20150831,hour=07"]
    )
    assert (found.state, found.cause) == ("not ready", "23 of 24 hours; missing hour=07")


def test_a_window_that_has_not_closed_blocks():
    noon = int(datetime(2015, 8, 31, 12, tzinfo=UTC).timestamp())
    assert (
        "12 of 24 hours"
        in status(model(HOURLY, over(Need("hourly"))), "dt=20150831", now=noon).cause
    )
    states = [
        status(model(over(dataset="a", early=early)), "dt=20150831", now=noon).state
        for early in (False, True)
    ]
    assert states == ["not ready", "ready"]


def test_a_rewrite_makes_its_descendants_stale_however_many_windows_they_span():
    days = Goal("days", variables=("dt",), needs=(Need("hourly"),))
    built = Goal("daily", dataset="b", variables=("dt",), needs=(Need("days"),))
    made = model(HOURLY, days, built, over(Need("daily"), variables=("year",), dataset="c"))
    assert status(made, "year=2015").state == "ready"
    found = status(made, "year=2015", {"hourly dt=20150831,hour=07": 2_000_000})
    assert (found.state, found.cause) == ("stale", "364 of 365 days; stale dt=20150831")
    assert (
        witness_status(found)
        .blocked_by[0]
        .cause.startswith("hourly dt=20150831,hour=07 was rewritten")
    )


def test_what_exists_outlasts_what_it_needed():
    made = model(DAILY, over(Need("daily"), dataset="c"))
    assert status(made, "dt=20150831", missing=["daily dt=20150831"]).state == "ready"


def test_a_goal_reaches_back_through_all_its_own_past():
    made = model(over(Need("top", shift=-1), dataset="a", start=date(2010, 1, 1)))
    assert status(made, "dt=20150831").state == "ready"
    assert status(made, "dt=20150831", {"top dt=20100101": 2}).state == "stale"
    assert needed(made, "dt=20100101") == []


def test_a_cycle_in_lineage_is_cut():
    made = model(
        DAILY,
        Goal("top", dataset="c", variables=("dt",)),
        upstream={"top": ["daily"], "daily": ["top"]},
    )
    assert len(made.expand(made.partitions["top"].parse("dt=20150831"))) == 2


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        (
            [over(Need("other")), Goal("other", variables=("dt",), needs=(Need("top"),))],
            "need each other",
        ),
        ([over(Need("top"), start=date(2015, 1, 1))], "into the past"),
        ([over(Need("top", shift=-1))], "start date"),
        ([over(Need("nope"))], "no goal of this track"),
        ([Goal("a", dataset="a", variables=("dtt",))], 'unknown variable "dtt"'),
        ([Goal("a", evidence=(Evidence(path="/${dt}"),))], 'unknown variable "dt"'),
        ([Goal("a", variables=("dt", "hour"), evidence=(Evidence(path="/${dt}"),))], "no path has"),
        ([Goal("a", dataset="a", zone="Mars/Base")], "unknown time zone"),
        ([Goal("a", dataset="a", variables=("hour",))], "one window each"),
        ([Goal("a", dataset="a", variables=("dt", "minute"))], "one window each"),
        ([Goal("a", dataset="a"), over(Need("a", shift=-1))], "a shift needs a time variable"),
        (
            [Goal("a", dataset="a", variables=("customer",)), over(Need("a"))],
            "gives it no customer",
        ),
        (
            [DAILY, over(Need("daily"), satisfier=Satisfier(("true",)))],
            "needs a dataset or evidence",
        ),
    ],
)
def test_a_wrong_track_is_refused_when_it_is_made(goals, message):
    with pytest.raises(ValueError, match=message):
        model(*goals)
