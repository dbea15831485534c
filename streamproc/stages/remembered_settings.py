"""What each lane remembers of its configuration, so that forgetting --config once does no harm."""

from msgspec import Struct
from msgspec.structs import replace

from streamproc.config.rules import JobRules
from streamproc.config.settings import Config, Hive, Limits, Venice
from streamproc.naming.credentials import address_without_credentials
from streamproc.state.tables import State, Table

DEFAULT_HIVE = Hive().namespace
"""The namespace that Hive's records get unless one is configured, as they name no metastore."""

_RETENTIONS = ("chunk_age", "run_memory", "history", "reads", "writes", "dead_letter_age")


class _Settings(Struct, frozen=True, array_like=True):
    hive_namespace: str = DEFAULT_HIVE
    """The last one that was set."""
    needed: tuple[str, ...] = ()
    """The names of the other settings whose defaults would change the state."""


_SETTINGS = Table("settings", _Settings, on_rebuild="keep", partition_by="copy")
"""One row in each lane of any stage, unless all these settings have had their defaults."""


class RememberedSettings:
    """Stores a configuration's settings in a lane, and fills in a missing `hive.namespace`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._needed = _needed_settings(config)

    def apply(self, state: State) -> Config:
        """Returns the configuration for this batch."""
        config = self._config
        stored = state[_SETTINGS].get(b"") or _Settings()
        if config.hive.namespace == DEFAULT_HIVE != stored.hive_namespace:
            config = replace(config, hive=Hive(stored.hive_namespace))
        settings = _Settings(address_without_credentials(config.hive.namespace), self._needed)
        if settings != stored:
            state[_SETTINGS].put(b"", settings)
        return config


def missing_settings(state: State, config: Config) -> list[str]:
    """The names of the settings that a lane depends on, and that a configuration lacks."""
    stored = state[_SETTINGS].get(b"") or _Settings()
    return [name for name in stored.needed if name not in _needed_settings(config)]


def _needed_settings(config: Config) -> tuple[str, ...]:
    defaults = Limits()
    is_set = {
        "[jobs] rules": config.jobs != JobRules(),
        "venice.namespace": config.venice != Venice(),
        "a source's hive.namespace": any(source.hive for source in config.sources),
        "expire_after": any([config.expire_after, *(each.expire_after for each in config.sources)]),
        **{
            f"limits.{name}": getattr(config.limits, name).ms > getattr(defaults, name).ms
            for name in _RETENTIONS
        },
    }
    return tuple(name for name, needed in is_set.items() if needed)
