"""The options for reaching a server. None takes a secret itself, as `ps` would show it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import click

from streamproc.model.text import decode_file
from streamproc.operations.remote import Credentials


def check_url(url: str | None) -> None:
    if url and urlsplit(url.partition("//")[0]).scheme not in ("http", "https"):
        raise click.BadParameter("it must begin with http:// or https://", param_hint="--url")


def credential_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --token-file and --header-file, and pass the command `credentials`."""

    @click.option(
        "--token-file",
        type=click.File("rb"),
        metavar="FILE",
        help="The token for --url, unless it is in STREAMPROC_TOKEN.",
    )
    @click.option(
        "--header-file",
        type=click.File("rb"),
        metavar="FILE",
        help='"Name: value" lines for a proxy, unless they are in STREAMPROC_HEADERS. For basic '
        "auth, put USER:PASSWORD in STREAMPROC_BASIC_AUTH.",
    )
    @wraps(command)
    def with_credentials(
        *arguments: Any, token_file: BinaryIO | None, header_file: BinaryIO | None, **rest: Any
    ) -> None:
        try:
            credentials = Credentials.read(_text_of(token_file), _text_of(header_file))
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        command(*arguments, credentials=credentials, **rest)

    return with_credentials


def _text_of(file: BinaryIO | None) -> str | None:
    try:
        return decode_file(file.read()) if file else None
    except UnicodeDecodeError:
        return "\N{REPLACEMENT CHARACTER}"  # refused like any other text that is not ASCII
