"""`streamproc refused`."""

from collections.abc import Iterator

import click

from streamproc.cli.client import QueryClient, deployment_options
from streamproc.cli.output.exits import UNKNOWN
from streamproc.cli.output.formats import OutputFormat, answer_options, print_answer
from streamproc.cli.output.text import counted, faint, printable, say
from streamproc.config.settings import Config
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.status.refused import RefusedParameters, RefusedResponse, get_refused


@click.command()
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_PER_PAGE),
    default=100,
    show_default=True,
    help="Show at most this many.",
)
@answer_options
@deployment_options
def refused(limit: int, form: OutputFormat, client: QueryClient, config: Config) -> None:
    """List the requests that a server refused, with who sent them and why.

    Each process keeps its newest 200 rows until it stops. The exit code is 3 if a worker did not
    answer, or with --state, which has no such list.
    """
    response = client.call(get_refused, RefusedParameters(limit=limit))
    print_answer(response, form, _lines(response))
    for part, why in response.unavailable.items():
        say(f"warning: {part}: {why}")
    if response.unavailable:
        raise click.exceptions.Exit(UNKNOWN)


def _lines(response: RefusedResponse) -> Iterator[str]:
    for row in response.requests:
        yield printable(f"{row.cause} ({row.status}): {row.route}, {counted(row.count, 'time')}")
        address = f"{row.forwarded_for} via {row.address}" if row.forwarded_for else row.address
        sender = ", ".join(filter(None, (row.token, address, row.user_agent)))
        yield faint(f"  from {sender}; last at {row.last_time}")
    if not (response.requests or response.unavailable):
        yield "No request has been refused since the server started."
    if response.total > len(response.requests):
        yield f"{len(response.requests):,} of {response.total:,} rows; raise --limit."
    if response.dropped:
        yield f"Older rows, of {counted(response.dropped, 'request')}, are no longer kept."
