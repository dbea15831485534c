"""A state folder's graph as short strings, to compare with what a test expects."""

from tests.support.commands import json_lines


def edges(folder):
    return json_lines(folder("edges").stdout)


def table_edges(folder):
    return {f"{edge['source']['name']} > {edge['target']['name']}" for edge in edges(folder)}


def links_into(folder, target, kind="direct"):
    """Each as `table.column > column`, with only the last part of the table's name."""
    return {
        f"{edge['source']['name'].rpartition('.')[2]}.{link['source']}"
        + (f" > {link['target']}" if link["target"] else "")
        for edge in edges(folder)
        for link in edge["columns"]
        if edge["target"]["name"] == target and link["kind"] == kind
    }


def column_verdict(folder, column):
    table, _, name = column.rpartition(".")
    return folder.check(table, "--column", name)["verdict"]
