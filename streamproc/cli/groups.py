"""Commands that have subcommands."""

import click


class Group(click.Group):
    """Lists its subcommands in the order of their definition, with their whole summaries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(name, (each.help or "").split("\n")[0]) for name, each in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
