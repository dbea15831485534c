"""Which rules choose an alert."""

from collections.abc import Collection, Iterable

from streamproc.alerts.scan import Scan, datasets_in
from streamproc.config.alerts import AlertRule
from streamproc.config.rules import matches
from streamproc.config.security import Secret
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.trace import Trace
from streamproc.stages.graph.labels import is_tag, owners_of, tags_of


def choosing(
    scan: Scan, rules: Iterable[AlertRule], trace: Trace, spread: Collection[str] = ()
) -> list[AlertRule]:
    """The rules that match some dataset of the trace. Any may, if the trace was cut off.

    With the tags that have `spread`, a rule's `tags` are matched against those alone.
    """
    datasets = datasets_in(trace)
    return [
        rule
        for rule in rules
        if trace.truncated or any(_matches(scan, rule, each, spread) for each in datasets)
    ]


def one_per_webhook(rules: Iterable[AlertRule], told: Iterable[AlertRule] = ()) -> list[AlertRule]:
    """Rules may share a webhook, to choose by one thing or another. It gets an alert once."""
    taken = {_source_of(rule.url) for rule in told}
    firsts: dict[str, AlertRule] = {}
    for rule in rules:
        firsts.setdefault(_source_of(rule.url), rule)
    return [rule for source, rule in firsts.items() if source not in taken]


def _source_of(url: Secret) -> str:
    return url.file or url.read()


def _matches(scan: Scan, rule: AlertRule, dataset: Dataset, spread: Collection[str]) -> bool:
    state, config = scan.graph.state(), scan.config
    if rule.datasets and not any(
        matches(pattern, dataset.namespace, dataset.name) for pattern in rule.datasets
    ):
        return False
    if rule.owners:
        owners = {name.casefold() for name in owners_of(state, config, dataset)}
        if owners.isdisjoint(name.casefold() for name in rule.owners):
            return False
    if rule.tags:
        names = spread or [tag.name for tag in tags_of(state, config, dataset)]
        return any(is_tag(wanted, name) for wanted in rule.tags for name in names)
    return True
