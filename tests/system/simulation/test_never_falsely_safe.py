"""`check` against a model, over random histories that arrive in any order."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.support.answers import finding, settings
from tests.support.driver import DAY_MS, NOW_MS, shuffled_pipeline
from tests.system.simulation.dependants_model import (
    ALWAYS,
    COLUMNS,
    EVERY_ROW,
    IGNORED,
    TABLES,
    random_history,
)

SEEDS = range(100)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return settings(tmp_path_factory.mktemp("model"), f'[naming]\nignore = ["{IGNORED}"]')


def compare(seed, config, told=lambda history: history):
    """Each question, with the model's verdict and the finding. The stages get what is `told`."""
    history, pipeline = random_history(seed), shuffled_pipeline(seed, config)
    rng = pipeline.rng
    events = list(told(history).events(NOW_MS // 1000))
    events += rng.sample(events, 3)
    rng.shuffle(events)
    for event in events:
        pipeline.enqueue(event, partition=rng.randrange(3))
        pipeline.step(rng.randrange(4))
    pipeline.drain()
    # Half a day keeps clear of every event's own time.
    for since_day in (ALWAYS, rng.randrange(-80, -10) + 0.5):
        since_ms = None if since_day == ALWAYS else NOW_MS + int(since_day * DAY_MS)
        for name in TABLES:
            for column in (None, *COLUMNS):
                uses = list(history.uses(name, column, since_day))
                truth = "breaks" if any(uses) else "unknown" if uses else "safe"
                found = finding(pipeline, name, column, since_ms)
                fed = history.certainly_fed(name, column, since_day)
                yield (seed, name, column, since_day), truth, fed, found


@pytest.fixture(scope="module")
def answers(config):
    return [answer for seed in SEEDS for answer in compare(seed, config)]


def falsely_safe(answers):
    return [asked for asked, truth, _, found in answers if found.verdict == "safe" != truth]


def test_it_never_says_safe_where_the_model_has_a_dependant(answers):
    assert falsely_safe(answers) == []


def test_it_says_breaks_exactly_where_the_model_is_certain(answers):
    wrong = [
        (asked, truth, found.verdict)
        for asked, truth, _, found in answers
        if (truth == "breaks") != (found.verdict == "breaks")
    ]
    assert wrong == []


def test_it_lists_every_table_that_a_chain_of_links_leads_to(answers):
    missed = [
        (asked, unlisted)
        for asked, _, fed, found in answers
        if (unlisted := fed - {each.dataset.name for each in found.dependants if each.certain})
    ]
    assert missed == []
    assert sum(len(fed) > 2 for _, _, fed, _ in answers) > 50


def test_it_says_safe_where_the_model_does_and_the_histories_give_every_verdict(answers):
    pairs = Counter((truth, found.verdict) for _, truth, _, found in answers)
    assert pairs["safe", "safe"] > len(answers) / 4
    assert pairs["safe", "unknown"] == 0
    assert pairs["breaks", "breaks"] > len(answers) / 10
    assert pairs["unknown", "unknown"] > len(answers) / 20


@pytest.mark.parametrize("ending", ["drops", "retired"])
def test_the_histories_have_tables_that_only_an_ending_makes_safe(answers, ending):
    made_safe = [
        (seed, name)
        for (seed, name, column, since_day), _, _, found in answers
        if found.verdict == "safe" and column is None
        if list(replace(random_history(seed), **{ending: {}}).uses(name, column, since_day))
    ]
    assert len(made_safe) > 5


def without_reads(history):
    return replace(history, reads=[])


def without_symlinks(history):
    return replace(history, linked=[])


def without_table_level_jobs(history):
    return replace(history, writes=[w for w in history.writes if all(w.sources.values())])


def without_unfinished_runs(history):
    return replace(history, writes=[w for w in history.writes if w.states == ("COMPLETE",)])


def without_ignored_targets(history):
    return replace(history, writes=[w for w in history.writes if w.target != IGNORED])


def without_replaced_runs(history):
    newest = {w.job: w for w in sorted(history.writes, key=lambda w: w.day)}
    return replace(history, writes=list(newest.values()))


def without_filters(history):
    def values(links):
        return [("other", end) if end == EVERY_ROW else (start, end) for start, end in links]

    writes = [
        replace(write, sources={name: values(links) for name, links in write.sources.items()})
        for write in history.writes
    ]
    return replace(history, writes=writes)


def with_staging_tables_gone(history):
    staging = {write.target: 0 for write in history.writes if write.is_staging}
    writes = [replace(write, is_staging=False) for write in history.writes]
    return replace(history, writes=writes, drops=history.drops | staging)


def with_jobs_retired_for_good(history):
    return replace(history, retired=dict.fromkeys(history.retired, 0))


def with_every_reading_job_a_test(history):
    return replace(history, reads=[replace(r, is_test=r.columns is None) for r in history.reads])


@pytest.mark.parametrize(
    "shortcut",
    [
        without_reads,
        without_symlinks,
        without_table_level_jobs,
        without_filters,
        without_unfinished_runs,
        without_ignored_targets,
        without_replaced_runs,
        with_staging_tables_gone,
        with_jobs_retired_for_good,
        with_every_reading_job_a_test,
    ],
)
def test_the_comparison_catches_a_check_that_overlooks_something(config, shortcut):
    assert any(falsely_safe(compare(seed, config, shortcut)) for seed in reversed(SEEDS))
