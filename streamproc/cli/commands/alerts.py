"""`streamproc alerts`: try the webhooks of the alert rules."""

import asyncio
from uuid import uuid4

import click

from streamproc.alerts.alert import Alert
from streamproc.alerts.webhook import post
from streamproc.cli.options import Group, config_option
from streamproc.cli.output.exits import FAILED, WRONG_USAGE, CommandError
from streamproc.config.settings import Config
from streamproc.model.times import format_time, wall_clock_ms
from streamproc.sinks.errors import SinkError


@click.group(cls=Group)
def alerts() -> None:
    """Send a test alert to the configured webhooks."""


@alerts.command()
@click.argument("name", required=False)
@config_option
def test(name: str | None, config: Config) -> None:
    """Post a test alert to the webhook of one rule, or of each.

    It needs no state and no server. The exit code is 1 if a webhook does not accept it.
    """
    rules = [rule for rule in config.alerts.rules if name in (None, rule.name)]
    if not rules:
        known = ", ".join(rule.name for rule in config.alerts.rules)
        problem = f'no alert rule is named "{name}"; there are: {known}'
        raise CommandError(problem if known else "--config has no [[alerts.rules]]", WRONG_USAGE)
    has_failed = False
    for rule in rules:
        alert = Alert(
            id=uuid4().hex,
            kind="test",
            deployment=config.name,
            time=format_time(wall_clock_ms()),
            summary=f"This is a test of the alert rule {rule.name}.",
        )
        try:
            asyncio.run(post(rule, alert))
            click.echo(f"{rule.name}: sent")
        except SinkError as error:
            click.echo(f"{rule.name}: {error}")
            has_failed = True
    if has_failed:
        raise click.exceptions.Exit(FAILED)
