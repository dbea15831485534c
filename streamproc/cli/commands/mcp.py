"""`streamproc mcp`."""

import asyncio

import click

from streamproc.cli.client import QueryClient, client_options
from streamproc.cli.output.exits import CommandError
from streamproc.client import Client, ClientError
from streamproc.client.folder import Folder
from streamproc.client.remote import Remote
from streamproc.config.settings import Config


@click.command()
@client_options
def mcp(client: QueryClient, config: Config) -> None:
    """Answer an assistant's questions over the Model Context Protocol.

    An assistant starts this command, and speaks to it on stdin and stdout. Each read-only question
    is a tool. It needs the `mcp` extra.
    """
    try:
        from streamproc.client.mcp import serve_stdio
    except ImportError as error:
        raise CommandError(
            f'this needs the `mcp` extra ({error}). In the checkout, run: pip install ".[mcp]"'
        ) from None
    source: Folder | Remote
    if client.url:
        source = Remote(client.server)
    elif client.state:
        try:
            source = Folder.at(client.state, config)
        except ClientError as error:
            raise CommandError(str(error)) from None
    else:
        raise click.UsageError("Give --state DIR, or --url for a running server or fleet.")
    asyncio.run(serve_stdio(Client(source, client.scope)))
