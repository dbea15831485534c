"""What input that has not reached the graph means for `check`, `unused`, `tagged` and `health`.

The graph lane cannot see a backlog or a dead letter, so a command or an endpoint asks for them
apart: for the backlog before it reads the graph, and for the dead letters after.
"""

from streamproc.checks.findings import Finding
from streamproc.checks.sql.change import Judgement
from streamproc.model.datasets import Dataset
from streamproc.queries.datasets.describe import DescribeResponse
from streamproc.queries.datasets.health_responses import (
    HealthResponse,
    IncidentsResponse,
    StatusesResponse,
)
from streamproc.queries.datasets.tagged import TaggedResponse
from streamproc.queries.datasets.unused import UnusedPage
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLetters

BACKLOG_PATH = "/api/v1/ask/backlog"
NAMING_PATH = "/api/v1/ask/dead-letters"


def datasets_in_doubt(findings: list[Finding]) -> list[Dataset]:
    """Those whose verdict a dead letter could change."""
    return sorted({each.dataset for each in findings if each.dataset and each.verdict != "breaks"})


def add_to_findings(findings: list[Finding], backlog: list[str], naming: NamingDeadLetters) -> None:
    """`naming` is of the `datasets_in_doubt`."""
    counts = dict(zip(datasets_in_doubt(findings), naming.counts, strict=True))
    for finding in findings:
        if finding.verdict == "breaks":
            continue
        finding.reasons[:0] = [why for why in backlog + naming.unread if why not in finding.reasons]
        if finding.dataset and (count := counts[finding.dataset]):
            finding.reasons.append(_named_by_letters(finding.dataset, count))


def add_to_judgement(judgement: Judgement, backlog: list[str], naming: NamingDeadLetters) -> None:
    """`naming` is of what it changes. These are added even to a break, which may be accepted."""
    pairs = zip(judgement.datasets, naming.counts, strict=True)
    letters = [_named_by_letters(dataset, count) for dataset, count in pairs if count]
    judgement.reasons = list(dict.fromkeys(backlog + naming.unread + judgement.reasons + letters))


def datasets_tagged(response: TaggedResponse) -> list[Dataset]:
    return sorted({Dataset(each.dataset.namespace, each.dataset.name) for each in response.columns})


def add_to_tagged(response: TaggedResponse, backlog: list[str], naming: NamingDeadLetters) -> None:
    """`naming` is of the `datasets_tagged`."""
    pairs = zip(datasets_tagged(response), naming.counts, strict=True)
    response.reasons += [*backlog, *naming.unread]
    response.reasons += [_named_by_letters(dataset, count) for dataset, count in pairs if count]
    response.complete &= not response.reasons


def add_to_health(
    response: HealthResponse | StatusesResponse | IncidentsResponse, backlog: list[str]
) -> None:
    """Nothing is ok, since a failure may be in the backlog."""
    if not backlog:
        return
    why = "; ".join(backlog)
    response.complete, response.unavailable["input"] = False, why
    if not isinstance(response, IncidentsResponse):
        for each in response.statuses if isinstance(response, StatusesResponse) else [response]:
            if each.status == "ok":
                each.status, each.reason = "unknown", why


def add_to_description(response: DescribeResponse, backlog: list[str]) -> None:
    if backlog and response.health:
        add_to_health(response.health, backlog)
        response.complete = False
        response.unavailable |= response.health.unavailable


def _named_by_letters(dataset: Dataset, count: int) -> str:
    letters = "1 dead letter names" if count == 1 else f"{count:,} dead letters name"
    return f"{letters} {dataset.name}; see `streamproc dead-letters`, and replay or purge them"


def add_to_unused(page: UnusedPage, backlog: list[str], naming: NamingDeadLetters) -> None:
    """`naming` is of the page's datasets. One that a dead letter names is left out."""
    pairs = zip(page.datasets, naming.counts, strict=True)
    page.datasets = [dataset for dataset, count in pairs if not count]
    page.reasons += [*backlog, *naming.unread]
