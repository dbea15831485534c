import random

import pytest

from streamproc.model.datasets import Dataset
from streamproc.queries.graph.paths import MAX_PATHS, paths_of
from streamproc.queries.graph.trace import Hop, Node, Trace


def listed(pairs, **options):
    def node(name):
        return Node(Dataset("n", str(name)))

    hops = [Hop(node(start), node(end), ()) for start, end in pairs]
    return paths_of(Trace("downstream", node(0), {node(0): 0}, hops), **options)


def names(path):
    return [int(hop.end.dataset.name) for hop in path.hops]


@pytest.mark.parametrize("seed", range(30))
def test_every_simple_path_is_listed_once(seed):
    pairs = random.Random(seed).sample([(a, b) for a in range(6) for b in range(6)], 14)

    def model(path):
        onward = [b for a, b in pairs if a == path[-1] and b not in path]
        return [found for b in onward for found in model([*path, b])] or [path[1:]]

    paths = listed(pairs)
    assert sorted(map(names, paths.found)) == sorted(filter(None, model([0])))
    assert not paths.truncated


def test_a_path_says_why_it_ends():
    paths = listed([(0, 1), (1, 0), (0, 2), (0, 3), (3, 4), (4, 5)], depth=2)
    endings = [(names(path), path.ending) for path in paths.found]
    assert endings == [([1], "cycle"), ([2], "end"), ([3, 4], "depth")]


def test_a_long_chain_needs_no_recursion():
    [path] = listed([(n, n + 1) for n in range(5_000)]).found
    assert len(path.hops) == 5_000


@pytest.mark.parametrize(
    "pairs",
    [
        [(n, n + step) for n in range(200) for step in (1, 2)],
        [(a, b) for a in range(60) for b in range(60)],
    ],
    ids=["ladder", "clique"],
)
def test_countless_paths_are_truncated(pairs):
    paths = listed(pairs)
    assert paths.truncated and 0 < len(paths.found) <= MAX_PATHS


@pytest.mark.parametrize("extra", [0, 1])
def test_only_a_path_past_the_bound_truncates(extra):
    paths = listed([(0, n + 1) for n in range(MAX_PATHS + extra)])
    assert (len(paths.found), paths.truncated) == (MAX_PATHS, bool(extra))
