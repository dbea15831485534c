"""Alerts on failed and late datasets, and on their recovery: one of each for an incident.

`health` works out the incidents, and this compares them with those of the last scan.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct

from streamproc.alerts.routing import choosing, one_per_webhook
from streamproc.alerts.scan import Scan, datasets_in
from streamproc.config.alerts import AlertRule
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.times import parse_time
from streamproc.queries.datasets.health import Survey, health_of
from streamproc.queries.datasets.health_responses import HealthResponse, Incident
from streamproc.queries.datasets.incidents import Effect, effects_in, read_incidents
from streamproc.queries.endpoint import Deployment
from streamproc.queries.graph.trace import Node, Trace
from streamproc.queries.responses import DatasetJson, JobJson
from streamproc.stages.graph.alert_tables import OPEN_INCIDENTS, OpenIncident
from streamproc.state.tables import State

_RERUN_MS = 3_600_000
"""How long a job has to run once its cause has recovered, or after an outage."""

_OUTAGE_SHARE = 0.1
"""An outage may have lost a run's event if it lasted this share of the run's time to spare."""


class Health(Struct):
    """What `health` says at the time of a scan. The keys are those of `OPEN_INCIDENTS`."""

    incidents: dict[bytes, Incident]
    """With the effects, each after what explains it."""
    effects: dict[bytes, Effect]
    datasets: dict[bytes, HealthResponse]
    """For each incident that is no longer listed."""
    unavailable: dict[str, str]


async def ask_health(
    deployment: Deployment, known: dict[bytes, OpenIncident], now_ms: int
) -> Health:
    survey = Survey(deployment, now_ms)
    listed = await read_incidents(deployment, survey)
    roots = {each.id for each in listed.incidents}
    effects = {e.incident.id: e for e in await effects_in(survey) if e.incident.id not in roots}
    incidents = _by_row([*listed.incidents, *(each.incident for each in effects.values())], known)
    by_row = {key: effects[each.id] for key, each in incidents.items() if each.id in effects}
    health = Health(incidents, by_row, {}, dict(listed.unavailable))
    health.unavailable.pop("runs", None)  # that none has come yet is no reason to hold alerts
    for key in known.keys() - incidents.keys():
        health.datasets[key] = await health_of(deployment, known[key].datasets[0], now_ms)
        health.unavailable |= health.datasets[key].unavailable
    return health


def _by_row(incidents: list[Incident], known: dict[bytes, OpenIncident]) -> dict[bytes, Incident]:
    """Incidents that share a dataset or a run are one. Their ids can change with a late event."""
    keys = {mark: key for key, row in known.items() for mark in row.marks}
    joined: dict[bytes, Incident] = {}
    for each in incidents:
        marks = _marks_of(each)
        key = next((keys[mark] for mark in marks if mark in keys), digest_of((each.id, marks[0])))
        for mark in marks:
            keys.setdefault(mark, key)
        if joined.setdefault(key, each) is not each:
            joined[key].causes += each.causes
    return joined


def _marks_of(incident: Incident) -> list[bytes]:
    causes = incident.causes
    marks = [digest_of((each.dataset, each.kind == "test")) for each in causes]
    marks += (digest_of((each.job, each.run)) for each in causes if each.run)
    return list(dict.fromkeys(marks))


def _marks_above(effect: Effect | None) -> Iterator[bytes]:
    for each in effect.explained_by if effect else ():
        yield digest_of((DatasetJson.of(each.dataset), each.kind == "test"))
        yield digest_of((JobJson.of(each.job), each.run_id))


def scan_incidents(scan: Scan, health: Health, *, is_caught_up: bool) -> None:
    """Until all input is read, nothing is late and nothing has recovered."""
    rows = dict(scan.graph.state()[OPEN_INCIDENTS].scan())
    unlisted = {key: row for key, row in rows.items() if key not in health.incidents}
    adoptable = unlisted | {key: rows[key] for key in health.effects if key in rows}
    keys = {mark: key for key, each in health.incidents.items() for mark in _marks_of(each)}
    for key, incident in health.incidents.items():
        time_ms = _time_of(incident)
        is_news = time_ms >= scan.news_since_ms
        row = rows.get(key)
        if not (row or is_news) or (incident.status == "late" and not is_caught_up):
            continue
        effect = health.effects.get(key)
        row = rows[key] = row or _new_row(scan, incident)
        above_keys = {keys.get(mark) for mark in _marks_above(effect)}
        above = [rows[each] for each in above_keys if each in rows and each != key]
        covered = {name for each in above for name in (*(each.told or ()), *each.covered)}
        has_outlasted = not covered.issuperset(row.covered)
        if has_outlasted and not row.has_outlasted:
            row.due_ms = scan.now_ms + scan.config.alerts.group_wait.ms + _RERUN_MS
        row.has_outlasted, row.covered = has_outlasted, sorted(covered.union(row.covered))
        if time_ms > row.time_ms and incident.status == "failed":
            row.time_ms = time_ms
            row.due_ms = min(row.due_ms, scan.now_ms + scan.config.alerts.group_wait.ms)
        row.datasets, row.marks = _datasets_of(incident), _marks_of(incident)
        if row.due_ms > scan.now_ms or any(_goes_first(scan, each, incident) for each in above):
            continue
        row.has_outlasted, row.covered = False, sorted(covered)
        if row.told is None or is_news or has_outlasted:
            _announce(scan, incident, effect, row, adoptable)
    for key, row in rows.items():
        if key in unlisted and is_caught_up:
            _end(scan, key, row, health.datasets[key])
        elif row != scan.graph.state()[OPEN_INCIDENTS].get(key):
            _save(scan, key, row)


def _goes_first(scan: Scan, cause: OpenIncident, effect: Incident) -> bool:
    """Whether to wait for the cause's alert. A failure waits for none that is held back."""
    is_soon = cause.due_ms <= scan.now_ms + scan.config.alerts.group_wait.ms
    return cause.told is None and (is_soon or effect.status == "late")


def _new_row(scan: Scan, incident: Incident) -> OpenIncident:
    datasets, time_ms = _datasets_of(incident), _time_of(incident)
    wait_ms = scan.config.alerts.group_wait.ms
    was_hidden = time_ms < scan.progress.caught_up_ms
    if incident.status == "late" and (was_hidden or _may_be_lost(scan, incident)):
        wait_ms += _RERUN_MS  # it was not seen to miss its run, and the next may come soon
    return OpenIncident(
        id=scan.id_of("incident", incident.id, datasets[0], incident.since_ms),
        datasets=datasets,
        time_ms=time_ms,
        seen_ms=scan.now_ms,
        due_ms=scan.now_ms + wait_ms,
        is_test=incident.causes[0].kind == "test",
    )


def _may_be_lost(scan: Scan, late: Incident) -> bool:
    """Whether the run may have come during an outage, when HTTP took no events."""
    spare_ms = late.since_ms - _ms(late.causes[0].time)
    first_ms = late.since_ms - 2 * spare_ms
    overlaps = (
        min(end, late.since_ms) - max(start, first_ms) for start, end in scan.progress.outages
    )
    return any(overlap > spare_ms * _OUTAGE_SHARE for overlap in overlaps)


def _announce(
    scan: Scan,
    incident: Incident,
    effect: Effect | None,
    row: OpenIncident,
    adoptable: dict[bytes, OpenIncident],
) -> None:
    """Send the alert to the rules that lack it. Its reach may have grown since the first did."""
    is_first, row.told = row.told is None, row.told or []
    rules = [
        rule
        for rule in scan.rules(row.time_ms, row.seen_ms)
        if rule.name not in (*row.told, *row.covered)
        and (incident.status in rule.kinds or not {"failed", "late"} & {*rule.kinds})
    ]
    if not rules:
        return
    trace = _trace(scan, row)
    if is_first:
        _adopt_explained(scan, incident, row, trace, adoptable)
    told = [rule for rule in _named(scan, row.told) if incident.status in rule.kinds]
    told += [rule for rule in _named(scan, row.covered) if {"failed", "late"} & {*rule.kinds}]
    chosen = choosing(scan, (rule for rule in rules if rule.name not in row.told), trace)
    row.told += [rule.name for rule in chosen]
    if new := one_per_webhook((rule for rule in chosen if incident.status in rule.kinds), told):
        alert = scan.alert(
            trace,
            row.time_ms,
            id=row.id,
            kind=incident.status,
            summary=_summary(scan, incident, effect),
            causes=incident.causes,
        )
        scan.send(alert, new)


def _summary(scan: Scan, incident: Incident, effect: Effect | None) -> str:
    name, cause = incident.dataset.name, incident.causes[0]
    summary = {
        "late": f"{name} is late: the job {cause.job.name} was due at {cause.time}.",
        "test": f"{name} has failed a test, in the job {cause.job.name}.",
    }.get(cause.kind, f"{name} has failed, in the job {cause.job.name}.")
    if effect:
        first = min(effect.explained_by, key=lambda each: each.order)
        verb = "is late" if first.kind == "late" else "has failed"
        summary += f" Upstream, {first.dataset.name} {verb}."
    if cause.kind == "late" and _may_be_lost(scan, incident):
        summary += " Its event may have been lost while streamproc was down."
    return summary


def _adopt_explained(
    scan: Scan,
    incident: Incident,
    row: OpenIncident,
    trace: Trace,
    adoptable: dict[bytes, OpenIncident],
) -> None:
    """Take over the alerts that were sent on its effects, before it was known as their cause."""
    reach = set(datasets_in(trace)) - set(row.datasets)
    began_ms = min(incident.since_ms, _ms(incident.causes[0].time))
    for other in adoptable.values():
        if other.told and other.datasets[0] in reach and began_ms <= other.time_ms:
            row.id, row.told = other.id, sorted({*(row.told or ()), *other.told})
            other.id, other.covered, other.told = scan.id_of("effect", other.id), other.told, []


def _end(scan: Scan, key: bytes, row: OpenIncident, health: HealthResponse) -> None:
    """An incident also leaves the list when dbt skips its model, or its table is dropped."""
    if not row.told:
        _save(scan, key, None)
        return
    is_mended = row.is_test or _ms(health.last_written) >= row.time_ms - 999
    if health.status == "ok" or (health.status in ("stale", "unknown") and is_mended):
        alert = scan.alert(
            _trace(scan, row),
            scan.now_ms,
            id=scan.id_of("recovered", row.id),
            kind="recovered",
            summary=f"{row.datasets[0].name} has recovered.",
            recovers=row.id,
        )
        rules = (rule for rule in _named(scan, row.told) if "recovered" in rule.kinds)
        scan.send(alert, one_per_webhook(rules))
        _save(scan, key, None)
    elif health.status == "unknown":
        _save(scan, key, None)


def _named(scan: Scan, names: Collection[str]) -> list[AlertRule]:
    return [rule for rule in scan.config.alerts.rules if rule.name in names]


def _save(scan: Scan, key: bytes, row: OpenIncident | None) -> None:
    def store(state: State) -> None:
        if row:
            state[OPEN_INCIDENTS].put(key, row)
        else:
            state[OPEN_INCIDENTS].delete(key)

    scan.changes.append(store)


def _trace(scan: Scan, row: OpenIncident) -> Trace:
    return scan.downstream([Node(dataset) for dataset in row.datasets])


def _datasets_of(incident: Incident) -> list[Dataset]:
    named = (incident.dataset, *(cause.dataset for cause in incident.causes))
    return list(dict.fromkeys(each.as_dataset() for each in named))


def _time_of(incident: Incident) -> int:
    """When it became late, or last failed. An old incident is news when it fails again."""
    return max(incident.since_ms, *(_ms(cause.time) for cause in incident.causes))


def _ms(time: str | None) -> int:
    return parse_time(time, now_ms=0) if time else 0
