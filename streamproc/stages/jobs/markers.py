"""Markers, by which a job event or a dataset event withdraws what earlier ones claimed.

Such an event need not name the targets that it withdraws, and the earlier events may arrive after
it. So it leaves a marker: a note in a slot of its own, one for each facet, which the graph never
gets. A withdrawn claim stays in its slot, unsent. If it were removed, the older runs that it had
replaced would count or not by their order of arrival.
"""

from typing import get_args

from streamproc.model.claims import Claim, Target
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.messages import RunInfo
from streamproc.model.reports import EdgeFacet, Report

_NAMESPACE = "@facet"

MARKERS = {name: Target(Dataset(_NAMESPACE, name), is_note=True) for name in get_args(EdgeFacet)}
"""By facet: the target of its marker's slot."""


def is_marker(target: Target) -> bool:
    return target.dataset.namespace == _NAMESPACE and target in MARKERS.values()


def marker_of(report: Report, facet: EdgeFacet) -> tuple[Target, Claim]:
    target = MARKERS[facet]
    return target, Claim(Job(report.job_namespace, report.job_name, ""), Ref(target.dataset))


def markers_over(target: Target, run_info: RunInfo) -> tuple[Target, ...]:
    """The markers that withdraw a claim if they outrank it. None withdraws what a run observed."""
    if run_info.run_id or is_marker(target):
        return ()
    if target.is_note:
        return (MARKERS["lifecycleStateChange"],)
    if run_info.facet:
        return (MARKERS[run_info.facet],)
    return MARKERS["lineage"], MARKERS["columnLineage"]
