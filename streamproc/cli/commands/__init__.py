"""One module for each subcommand, and a few that hold a part of a large one.

A top-level function under `@click.command` or `@click.group` is a subcommand of `streamproc`, and
the first line of its docstring is its summary in --help. `unused` is a short example.
"""
