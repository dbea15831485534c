"""When the graph must wait: a change of rules rewrites every edge that it touches."""

from msgspec import to_builtins

from streamproc.config.settings import Config
from streamproc.fleet.group.members import GroupMetadata
from streamproc.model.digests import digest_of
from streamproc.stages.graph.resolver import stored_rules
from streamproc.state.store import Store
from streamproc.state.tables import State

Objection = tuple[str, str]
"""What is waited for, and why, with the remedy."""


def rule_digests(config: Config) -> dict[str, str]:
    sections = {"naming": config.naming, "jobs": config.jobs, "hive": config.hive}
    return {
        name: digest_of(to_builtins(section, order="deterministic")).hex()
        for name, section in sections.items()
    }


def objection(
    config: Config, has_file: bool, group_metadata: GroupMetadata, graph: Store
) -> Objection | None:
    if difference := group_metadata.disagreement():
        return (
            "the workers to agree on their rules",
            f": {difference}. Give every worker the same configuration. No event is lost meanwhile",
        )
    # Alone in the group, such a worker would have nobody to disagree with.
    if not has_file and stored_rules(State(graph)) != config.naming:
        return (
            "a configuration",
            ": the graph has [naming] rules, and this worker was started without --config. Start "
            "it with the fleet's file or, to drop the rules, with an empty one",
        )
    return None
