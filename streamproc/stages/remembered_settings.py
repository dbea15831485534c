"""What each lane remembers of its configuration, so that forgetting --config once does no harm."""

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from streamproc.config.rules import JobRules
from streamproc.config.scopes import Scope
from streamproc.config.settings import Config, Hive, Limits, Venice
from streamproc.model.digests import digest_of
from streamproc.naming.credentials import address_without_credentials
from streamproc.state.tables import State, Table

DEFAULT_HIVE = Hive().namespace
"""The namespace that Hive's records get unless one is configured, as they name no metastore."""

_RETENTIONS = ("chunk_age", "run_memory", "history", "reads", "writes", "dead_letter_age")

_LEFT_KEPT = 20


class _Settings(Struct, frozen=True, array_like=True):
    hive_namespace: str = DEFAULT_HIVE
    """The last one that was set."""
    needed: tuple[str, ...] = ()
    """The names of the other settings whose defaults would change the state."""
    rules: dict[str, bytes] = {}
    """The `_rule_digests` of the last batch."""
    left: list[tuple[str, bytes | None, int]] = []
    """The last few rules that were replaced: their section, their digest, and when."""
    scopes: dict[str, Scope] = {}
    """So that a question about a state directory has them with no configuration."""
    names_ms: int = Limits().names_ms
    names_changed_ms: int = 0
    """When the lane last got another `Limits.names_ms`."""


SETTINGS = Table("settings", _Settings, on_rebuild="keep", partition_by="copy")
"""One row in each lane of any stage, unless all these settings have had their defaults."""


class RememberedSettings:
    """Stores a configuration's settings in a lane, and fills in a missing `hive.namespace`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._needed = _needed_settings(config)
        self._rules = _rule_digests(config)

    def apply(self, state: State, now_ms: int) -> Config:
        """Returns the configuration for this batch."""
        config = self._config
        stored = state[SETTINGS].get(b"") or _Settings()
        if config.hive.namespace == DEFAULT_HIVE != stored.hive_namespace:
            config = replace(config, hive=Hive(stored.hive_namespace))
        left = stored.left + [
            (section, stored.rules.get(section), now_ms)
            for section in ("naming", "jobs")
            if stored.rules.get(section) != self._rules.get(section)
        ]
        namespace = address_without_credentials(config.hive.namespace)
        names_ms = config.limits.names_ms
        settings = _Settings(
            namespace,
            self._needed,
            self._rules,
            left[-_LEFT_KEPT:],
            config.scopes,
            names_ms,
            stored.names_changed_ms if names_ms == stored.names_ms else now_ms,
        )
        if settings != stored:
            state[SETTINGS].put(b"", settings)
        return config


def stored_scopes(state: State) -> dict[str, Scope]:
    return (state[SETTINGS].get(b"") or _Settings()).scopes


def retention_changed_ms(state: State) -> int:
    """When `limits.reads` last changed how long the graph keeps a name, or else 0."""
    return (state[SETTINGS].get(b"") or _Settings()).names_changed_ms


def missing_settings(state: State, config: Config) -> list[str]:
    """The names of the settings that a lane depends on, and that a configuration lacks."""
    stored = state[SETTINGS].get(b"") or _Settings()
    return [name for name in stored.needed if name not in _needed_settings(config)]


def replaced_at_ms(state: State, config: Config, section: str) -> int | None:
    """When a lane went from a section's rules to others. None if it has them, or never had."""
    stored = state[SETTINGS].get(b"") or _Settings()
    if not stored.left:
        return None
    digest = _rule_digests(config).get(section)
    if stored.rules.get(section) == digest:
        return None
    return max((ms for *rules, ms in stored.left if rules == [section, digest]), default=None)


def _rule_digests(config: Config) -> dict[str, bytes]:
    """By section, for those that have any rules."""
    sections = {"naming": config.naming, "jobs": config.jobs}
    return {
        name: digest_of(to_builtins(rules, order="deterministic"))
        for name, rules in sections.items()
        if rules != type(rules)()
    }


def _needed_settings(config: Config) -> tuple[str, ...]:
    defaults = Limits()
    is_set = {
        "[jobs] rules": config.jobs != JobRules(),
        "[scopes]": bool(config.scopes),
        "venice.namespace": config.venice != Venice(),
        "a source's hive.namespace": any(source.hive for source in config.sources),
        "expire_after": any([config.expire_after, *(each.expire_after for each in config.sources)]),
        **{
            f"limits.{name}": getattr(config.limits, name).ms > getattr(defaults, name).ms
            for name in _RETENTIONS
        },
    }
    return tuple(name for name, needed in is_set.items() if needed)
