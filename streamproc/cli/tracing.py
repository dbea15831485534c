"""`upstream` and `downstream`, which differ only in direction."""

import click
import msgspec

from streamproc.cli.asking import Where, where_options
from streamproc.cli.not_found import failure_of
from streamproc.cli.reading import warn_if
from streamproc.cli.tree import summary_lines, tree_lines
from streamproc.config.settings import Config
from streamproc.queries.graph_questions import TraceQuestion
from streamproc.queries.trace import Direction

_NAMING_HELP = """DATASET is a name such as sales.orders. Where that is ambiguous, add --namespace,
or write both as one: s3://bucket/path, hive://host:9083/sales.orders."""


def trace_command(direction: Direction, purpose: str) -> click.Command:
    @click.command(direction, help=f"{purpose}\n\n{_NAMING_HELP}")
    @click.argument("dataset")
    @click.option("--namespace", help="The dataset's namespace, where its name is ambiguous.")
    @click.option("--column", help="Follow one column. Filters and joins count.")
    @click.option("--depth", type=click.IntRange(1, 2**31), metavar="N", help="Stop after N steps.")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not a tree.")
    @where_options
    def command(
        dataset: str,
        namespace: str | None,
        column: str | None,
        depth: int | None,
        as_json: bool,
        where: Where,
        config: Config,
    ) -> None:
        if "" in (dataset, column):
            raise click.UsageError("DATASET and --column cannot be empty.")
        try:
            f"{dataset}{namespace}{column}".encode()
        except UnicodeEncodeError:
            raise click.UsageError("DATASET, --namespace and --column must be UTF-8.") from None
        answer = where.ask_graph(TraceQuestion(direction, dataset, namespace, column, depth))
        warn_if(answer.unsettled)
        if answer.not_found:
            raise failure_of(answer.not_found, where)
        trace = answer.trace
        assert trace is not None
        if as_json:
            click.echo(msgspec.json.encode(trace.as_json()))
        else:
            click.echo("\n".join([*tree_lines(trace), "", *summary_lines(trace)]))

    return command
