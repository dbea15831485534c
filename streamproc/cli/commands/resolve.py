"""`streamproc resolve`: the dataset that a raw name leads to."""

from collections.abc import Iterator

import click
import msgspec

from streamproc.cli.client import (
    QueryClient,
    deployment_options,
    open_graph_lane,
    warn_if_unsettled,
)
from streamproc.cli.options import config_path, json_option
from streamproc.cli.output.text import dataset_label, printable
from streamproc.config.settings import Config
from streamproc.queries.graph.resolution import (
    CatalogNames,
    ResolvedName,
    ResolveQuery,
    resolve_name,
    resolved_name_json,
)
from streamproc.sinks.catalog import open_catalog


@click.command()
@click.argument("namespace")
@click.argument("name")
@json_option
@deployment_options
def resolve(namespace: str, name: str, as_json: bool, config: Config, client: QueryClient) -> None:
    """Show which dataset a name stands for, and by which rules.

    No broker, catalog or state is needed. With --state, the symlinks that it has learned count
    too, and so do its stored rules unless there is a --config. With --url, the server's own
    symlinks and rules apply. For each sink in --config, it shows the catalog's name for it.
    """
    if not namespace or not name:
        raise click.UsageError("NAMESPACE and NAME cannot be empty.")
    try:
        (namespace + name).encode()
    except UnicodeEncodeError:
        raise click.UsageError("NAMESPACE and NAME must be UTF-8.") from None
    naming = config.naming if config_path() else None
    if client.url:
        if naming is not None:
            click.echo("With --url, the server's rules apply, not those of --config.", err=True)
        resolved, unsettled = client.ask_graph(ResolveQuery(namespace, name))
        warn_if_unsettled(unsettled)
    elif client.state:
        with open_graph_lane(client.state, config) as lane:
            resolved = resolve_name(namespace, name, naming, lane)
    else:
        resolved = resolve_name(namespace, name, naming)
    catalog_names = _catalog_names(resolved, config)
    if as_json:
        click.echo(msgspec.json.encode(resolved_name_json(resolved, catalog_names)))
    else:
        click.echo("\n".join(_lines(resolved, catalog_names)))


def _catalog_names(resolved: ResolvedName, config: Config) -> CatalogNames:
    dataset = resolved.dataset
    names: CatalogNames = {}
    for sink in config.sinks:
        if sink.settings.takes(dataset):
            catalog = open_catalog(sink, config.name).among({dataset: resolved.namesakes})
            names[sink.name] = catalog.name_of(dataset)
        else:
            names[sink.name] = None
    return names


def _lines(resolved: ResolvedName, catalog_names: CatalogNames) -> Iterator[str]:
    yield dataset_label(resolved.dataset)
    rows = [("partition", f"{key}={value}") for key, value in resolved.partition]
    rows += [("rule", rule) for rule in resolved.rules or ["none applies"]]
    if resolved.ignored:
        rows.append(("ignored", "the graph leaves this dataset out"))
    for sink, names in catalog_names.items():
        if names:
            rows += [(sink, f"{key}: {text}") for key, text in names.items()]
        else:
            rows.append((sink, "excluded: it is not sent"))
    for label, text in rows:
        yield f"  {label:<10} {printable(text)}"
