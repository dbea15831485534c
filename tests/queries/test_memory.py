"""A question's memory does not grow with the graph."""

import tracemalloc

import pytest

from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import ask_lanes
from streamproc.queries.datasets.audit import AuditQuery
from streamproc.queries.graph.trace_query import TraceQuery
from streamproc.state.rocks import Database
from tests.support.answers import settings
from tests.support.events import dataset, run_event
from tests.support.lineage_page import load_events


def tagged_copy(number):
    source = f"db.t{number // 2}"
    target = dataset(f"db.t{number}", columns={"x": [(source, "x")]})
    tag = "rare" if number == 99 else "pii"
    target["facets"]["tags"] = {"tags": [{"key": tag, "value": "true"}]}
    return run_event([source], [target], job=f"job{number}", run=f"run{number}")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {tables: tmp_path_factory.mktemp("tree") for tables in (200, 1_000)}
    for tables, folder in folders.items():
        load_events(folder, list(map(tagged_copy, range(1, tables))))
    return list(folders.values())


def ask(query, folder):
    """The answer, and the most memory that a second call takes."""
    config = settings(folder, "[limits]\ntraversal_nodes = 20")
    with Database(folder / "state", read_only=True) as database:
        answers = ask_lanes(query, [GRAPH_LANE], database, config)
        tracemalloc.start()
        try:
            ask_lanes(query, [GRAPH_LANE], database, config)
            return answers.by_lane[GRAPH_LANE], tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    "query",
    [
        TraceQuery("downstream", "db.t0"),
        TraceQuery("downstream", "db.t0", columns=("x",)),
        AuditQuery(("x",), ()),
        AuditQuery((), ("pii",)),
    ],
    ids=["table", "column", "audit by name", "audit by tag"],
)
def test_five_times_the_graph_takes_no_more(query, folders):
    small, large = (ask(query, folder)[1] for folder in folders)
    assert large < 1.5 * small


def test_a_rare_tag_is_found_among_more_tagged_tables_than_the_limit(folders):
    answer, _ = ask(AuditQuery((), ("rare",)), folders[0])
    assert [row.dataset.name for row in answer.columns if "tag" in row.found_by] == ["db.t99"]
