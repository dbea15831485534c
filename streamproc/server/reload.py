"""Reading the configuration again on SIGHUP, while requests and events go on."""

import logging
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from streamproc.aio import Hangups, in_daemon_thread
from streamproc.config.changes import changed_keys, with_tables_of
from streamproc.config.loading import ConfigError, load_config
from streamproc.config.settings import Config
from streamproc.model.times import wall_clock_ms
from streamproc.queries.status.workers import Reload
from streamproc.web.context import AppContext

log = logging.getLogger(__name__)

WORKER_TABLES = ("datasets", "goals", "scopes")
"""What a worker reloads, besides its tokens. The rest decides what its lanes commit."""

SERVE_TABLES = (*WORKER_TABLES, "naming", "jobs", "health", "alerts")


class Reloader:
    """Applies the file on each SIGHUP: all of it that can be reloaded, or nothing if it is bad."""

    def __init__(
        self, hangups: Hangups, path: Path | None, with_options: Callable[[Config], Config]
    ) -> None:
        """`with_options` applies the command line to a configuration, or raises `ConfigError`."""
        self._path = path
        self._with_options = with_options
        self._hangups = hangups

    async def run(
        self,
        context: AppContext,
        tables: Collection[str],
        prepare: Callable[[Config], Awaitable[None]] | None = None,
        on_reloaded: Callable[[], None] = lambda: None,
    ) -> None:
        """Reload until cancelled. `prepare` gets each configuration just before `context` does."""
        while True:
            await self._hangups.wait()
            try:
                config, needs_restart = await in_daemon_thread(
                    lambda: self._read(context.config, tables)
                )
                context.tokens.reload(config.web)  # the last step that can refuse the file
            except Exception as error:  # not even a bug in a plug-in's settings may end the server
                is_known = isinstance(error, ConfigError)
                why = str(error) if is_known else "it failed unexpectedly; see the log"
                log.error(
                    "The reload failed, so the old rules stay: %s", why, exc_info=not is_known
                )
                context.last_reload = Reload(wall_clock_ms(), error=why)
                continue
            changed = changed_keys(context.config, config)
            if prepare:
                await prepare(config)
            context.reconfigure(config)
            on_reloaded()
            context.last_reload = Reload(wall_clock_ms(), changed, needs_restart)
            if needs_restart:
                log.warning("These changes need a restart: %s.", ", ".join(needs_restart))
            log.info("Reloaded %s. Changed keys: %s.", self._path, ", ".join(changed) or "none")

    def _read(self, running: Config, tables: Collection[str]) -> tuple[Config, list[str]]:
        if self._path is None:
            raise ConfigError("this process was started without --config")
        if self._path.exists() and not self._path.is_file():
            # A pipe would now seem empty, and so remove every rule and token.
            raise ConfigError(f"{self._path}: only a regular file can be read again")
        wanted = self._with_options(load_config(self._path))
        if tables == WORKER_TABLES and not wanted.scopes:
            # Queries would fall back on the scopes that the lanes stored at their start.
            tables = [name for name in tables if name != "scopes"]
        config = self._with_options(with_tables_of(running, wanted, tables))
        return config, changed_keys(config, wanted)
