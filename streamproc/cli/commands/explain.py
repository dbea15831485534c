"""`streamproc explain`, which tells its three forms apart and calls the module of each."""

import re
from pathlib import Path

import click

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.commands.explain_edge import explain_edge
from streamproc.cli.commands.explain_events import explain_file
from streamproc.cli.commands.explain_record import explain_record
from streamproc.cli.completion import complete_dataset
from streamproc.cli.options import NAME, json_option, sql_options
from streamproc.config.settings import Config
from streamproc.queries.graph.explain_edge import ExplainEdgeQuery
from streamproc.queries.ingest.explain_record import RecordQuery

_RECORD = re.compile(r"([A-Za-z0-9._-]{1,249}):([0-9]{1,9}):([0-9]{1,18})")


@click.command()
@click.argument(
    "what", metavar="SOURCE TARGET | TOPIC:PARTITION:OFFSET | FILE", shell_complete=complete_dataset
)
@click.argument("target", metavar="", type=NAME, required=False, shell_complete=complete_dataset)
@click.option("--process", is_flag=True, help="Have a dropped record processed anyway.")
@click.option(
    "--out-of-order", is_flag=True, help="Forward it even after a newer value of its key."
)
@json_option
@client_options
@sql_options
def explain(
    what: str,
    target: str | None,
    client: QueryClient,
    config: Config,
    as_json: bool,
    process: bool,
    out_of_order: bool,
) -> None:
    """Explain an edge, a record, or the events in a file.

    It says why the edge exists, what became of the record, or what the events would claim.

    SOURCE and TARGET are datasets. Where a name is ambiguous, write its namespace before it, as
    in hive://host:9083/sales.orders. The exit code is 1 if there is no such edge now.

    For a record, give --state or --url. The exit code is 3 if its outcome is not known.

    For a FILE, a folder or - for standard input, no state is read and nothing is changed.
    """
    typed = click.get_current_context().params
    if (target or _RECORD.fullmatch(what)) and any(map(typed.get, config.sql.__struct_fields__)):
        raise click.UsageError("--dialect, --namespace, --database and --schema are for a FILE.")
    if target and not process:
        explain_edge(ExplainEdgeQuery(NAME(what), target), client, as_json)
    elif target:
        raise click.UsageError("--process is for a record, not for an edge.")
    elif match := _RECORD.fullmatch(what):
        query = RecordQuery(match[1], int(match[2]), int(match[3]))
        explain_record(query, client, config, as_json, process, out_of_order)
    elif process:
        raise click.UsageError("Name a record as TOPIC:PARTITION:OFFSET, as in lineage:0:42.")
    elif ":" in what and not Path(what).exists():
        raise click.UsageError(
            f"{what!r} is neither a file nor a record, which is named as in lineage:0:42."
        )
    else:
        explain_file(what, config, as_json)
