"""The alert rules that the project ships, and the metrics that they need."""

import re

from tests.support.paths import CHECKOUT
from tests.support.serving import samples

RULES = CHECKOUT / "config" / "alerts.yml"


def alert_names():
    return set(re.findall(r"- alert: (\w+)", RULES.read_text()))


def metrics_in_rules():
    names = set(re.findall(r"\b(?:streamproc|process)_\w+", RULES.read_text()))
    assert names
    return names


def metric_names(scraped):
    """Those with a sample, and those that are declared and have none just now."""
    return {*re.findall(r"# TYPE (\w+)", scraped.decode()), *(key[0] for key in samples(scraped))}
