"""Blocks lanes while it is unclear which rules apply.

A change of rules rewrites every edge that it touches. If workers had different rules, that would
happen each time the graph lane moved from one to another. And the rules that
apply to events cannot be undone, because those are not read again.
"""

from typing import NamedTuple

from msgspec import to_builtins

from streamproc.config.settings import Config
from streamproc.fleet.group.members import GroupMetadata
from streamproc.model.digests import digest_of
from streamproc.model.times import format_time
from streamproc.stages.graph.resolver import stored_rules
from streamproc.stages.remembered_settings import missing_settings, replaced_at_ms
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class BlockedReason(NamedTuple):
    """Why a lane may not commit, as the two parts of a `Wait`'s report."""

    waits_for: str
    detail: str
    """The cause and the remedy. It continues the sentence, so it begins with punctuation."""


def rule_digests(config: Config) -> dict[str, str]:
    """A digest of each section of the configuration that shapes the graph, by its name."""
    sections = {"naming": config.naming, "jobs": config.jobs, "hive": config.hive}
    return {
        name: digest_of(to_builtins(section, order="deterministic")).hex()
        for name, section in sections.items()
    }


def events_blocked_reason(group: GroupMetadata) -> BlockedReason | None:
    """Why an ingest or jobs lane must wait, or None if it may run."""
    mismatch = group.config_mismatch(only=("jobs", "hive"))
    return _disagreement(mismatch) if mismatch else None


def graph_blocked_reason(
    config: Config, group: GroupMetadata, graph: KeyValueStore, *, has_config_file: bool
) -> BlockedReason | None:
    """Why the graph lane must wait, or None if it may run."""
    if mismatch := group.config_mismatch():
        return _disagreement(mismatch)
    # Alone in the group, a worker that was started without its file would differ from nobody.
    if not has_config_file and stored_rules(State(graph)) != config.naming:
        return BlockedReason(
            "a configuration",
            ": the graph has [naming] rules, and this worker was started without --config. Start "
            "it with the fleet's file or, to drop the rules, with an empty one",
        )
    return None


def _disagreement(mismatch: str) -> BlockedReason:
    return BlockedReason(
        "the workers to agree on their rules",
        f": {mismatch}. Give every worker the same configuration. No event is lost meanwhile",
    )


def unconfigured_reason(config: Config, lane: KeyValueStore) -> BlockedReason | None:
    """Why a lane of any stage must wait on a worker that was started without a file."""
    if missing := missing_settings(State(lane), config):
        return BlockedReason(
            "a configuration",
            f": it depends on {', '.join(missing)}, and this worker was started without --config. "
            "Start it with the fleet's file or, to have the defaults, with an empty one",
        )
    return None


def outdated_reason(
    config: Config, changed_ms: int, lane: KeyValueStore, section: str
) -> BlockedReason | None:
    """Why a lane must wait on a worker whose file is left over from before a change of rules."""
    replaced_ms = replaced_at_ms(State(lane), config, section)
    if replaced_ms is None or replaced_ms < changed_ms:
        return None
    return BlockedReason(
        "the current configuration",
        f": its [{section}] rules were changed at {format_time(replaced_ms)}, and this worker's "
        "file is from before that. Start it with the fleet's file or, to go back to the rules in "
        "this one, `touch` it first",
    )
