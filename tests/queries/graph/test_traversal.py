import random
import sys

import pytest
from msgspec import to_builtins

from streamproc.cli.output.tree import tree_lines
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.trace_json import trace_json
from streamproc.queries.graph.traversal import traverse
from tests.support.runtime_events import event, named, table


def trace(graph, start, direction, max_nodes=10_000, depth=None):
    name, _, column = start.partition(".")
    return traverse(graph, Node(table(name), column or None), direction, max_nodes, depth)


def reached(trace):
    """Each node as "table", "table.column" or "table.*", with its depth."""
    return {
        node.dataset.name + ("" if node.column is None else f".{node.column or '*'}"): depth
        for node, depth in trace.depths.items()
        if depth
    }


def test_cycles_and_self_edges_end(graph_of):
    graph = graph_of(event("a", "b"), event("b", "b"), event("b", "c"), event("c", "a"))
    assert reached(trace(graph, "a", "downstream")) == {"b": 1, "c": 2}
    assert reached(trace(graph, "a", "upstream")) == {"c": 1, "b": 2}
    lines = tree_lines(trace(graph, "a", "downstream"))
    assert ["(cycle)" in line for line in lines] == [False, False, True, False, True]


def test_depth_stops_the_walk_and_says_whether_there_is_more(graph_of):
    graph = graph_of(event("a", "b"), event("b", "c"))
    near, whole = (trace(graph, "a", "downstream", depth=depth) for depth in (1, 2))
    assert (reached(near), near.deeper) == ({"b": 1}, True)
    assert (reached(whole), whole.deeper) == ({"b": 1, "c": 2}, False)


@pytest.mark.parametrize(("limit", "truncated"), [(4, True), (5, False)])
def test_an_answer_past_the_limit_is_marked(graph_of, limit, truncated):
    graph = graph_of(*(event("a", f"t{n}") for n in range(5)))
    answer = to_builtins(trace_json(trace(graph, "a", "downstream", max_nodes=limit)))
    assert (len(answer["nodes"]), answer["truncated"]) == (limit, truncated)


def test_a_long_chain_needs_no_recursion_and_no_wide_margin(graph_of):
    length = sys.getrecursionlimit() + 10
    graph = graph_of(*(event(f"t{n}", f"t{n + 1}") for n in range(length)))
    lines = list(tree_lines(trace(graph, "t0", "downstream")))
    assert len(lines) == length + 1
    assert max(map(len, lines)) < 250


def test_a_filter_column_feeds_every_column_of_its_target(graph_of):
    graph = graph_of(event("a", "b", "x>x", "y>y", "status~"), event("b", "c", "x>p", "y~q"))
    assert reached(trace(graph, "a.status", "downstream")) == {"b.*": 1, "c.p": 2, "c.q": 2}
    assert reached(trace(graph, "a.x", "downstream")) == {"b.x": 1, "c.p": 2}
    assert reached(trace(graph, "c.q", "upstream")) == {"b.y": 1, "a.y": 2, "a.status": 2}


def test_a_column_is_followed_between_engines_that_differ_in_case(graph_of):
    graph = graph_of(event("a", "b", "x>Total"), event("b", "c", "TOTAL>sum"))
    assert "c.sum" in reached(trace(graph, "a.x", "downstream"))


def test_the_answer_says_where_column_lineage_ends(graph_of):
    graph = graph_of(event("a", "b", "x>y", "other>z"), event("b", "c"), event("c", "d", "y>y"))
    answer = to_builtins(trace_json(trace(graph, "a.x", "downstream")))
    assert answer["nodes"] == [{**named("b"), "column": "y", "depth": 1}]
    assert answer["column_lineage_ends"] == [
        {"at": {**named("b"), "column": "y"}, "table": named("c")}
    ]
    assert [edge["columns"] for edge in answer["edges"]] == [
        [{"source": "x", "target": "y", "kind": "direct"}],
        [],
    ]


@pytest.mark.parametrize("seed", range(10))
def test_both_directions_agree_with_a_plain_closure(graph_of, seed):
    choose = random.Random(seed).choice
    tables, columns = "abcde", "xyz"
    links = {
        (choose(tables), choose(columns), choose(tables), choose([*columns, ""])) for _ in range(12)
    }
    graph = graph_of(*(event(s, t, f"{c}~{d}", job=f"{s}{c}{t}-{d}") for s, c, t, d in links))
    feeds = {(f"{s}.{c}", f"{t}.{e}") for s, c, t, d in links for e in d or columns}
    while more := {(a, d) for a, b in feeds for c, d in feeds if b == c} - feeds:
        feeds |= more

    def columns_reached(start, direction):
        names = reached(trace(graph, start, direction))
        return {name.replace("*", column) for name in names for column in columns} | {start}

    for start in (f"{name}.{column}" for name in tables for column in columns):
        assert columns_reached(start, "downstream") == {b for a, b in feeds if a == start} | {start}
        assert columns_reached(start, "upstream") == {a for a, b in feeds if b == start} | {start}
