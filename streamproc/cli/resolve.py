"""`streamproc resolve`."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import click
import msgspec

from streamproc.cli.options import config_option, config_path, state_option
from streamproc.cli.reading import open_graph_lane
from streamproc.cli.text import dataset_label, printable
from streamproc.config.settings import Config
from streamproc.queries.resolution import Resolved, resolve_name


@click.command()
@click.argument("namespace")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@config_option
@state_option(required=False)
def resolve(namespace: str, name: str, as_json: bool, config: Config, state: Path | None) -> None:
    """Show which dataset NAMESPACE and NAME stand for, and the rules that say so.

    No broker, catalog or state is needed. With --state, the symlinks that it has learned count
    too, and so do its stored rules unless there is a --config.
    """
    if not namespace or not name:
        raise click.UsageError("NAMESPACE and NAME cannot be empty.")
    try:
        (namespace + name).encode()
    except UnicodeEncodeError:
        raise click.UsageError("NAMESPACE and NAME must be UTF-8.") from None
    with ExitStack() as stack:
        lane = stack.enter_context(open_graph_lane(state)) if state else None
        resolved = resolve_name(namespace, name, config.naming if config_path() else None, lane)
    click.echo(msgspec.json.encode(resolved.as_json()) if as_json else "\n".join(_lines(resolved)))


def _lines(resolved: Resolved) -> Iterator[str]:
    yield dataset_label(resolved.dataset)
    facts = [("partition", f"{key}={value}") for key, value in resolved.partition]
    facts += [("rule", rule) for rule in resolved.rules] or [("rule", "none applies")]
    if resolved.ignored:
        facts.append(("ignored", "the graph leaves this dataset out"))
    yield from (f"  {label:<11}{printable(text)}" for label, text in facts)
