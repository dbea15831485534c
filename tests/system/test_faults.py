"""Small inputs that each show a producer's habit, against the answer in their `expected.json`."""

import json
import random

import pytest

from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.paths import FIXTURES

FOLDERS = [pytest.param(each, id=each.name) for each in sorted((FIXTURES / "faults").iterdir())]


def arrangements(lines):
    """Ways to deliver the same lines, each as the lines of one or more runs."""
    shuffled = random.Random(1).sample(lines * 2, 2 * len(lines))
    backwards = lines[::-1]
    size = -(-len(lines) // 3)
    yield "given", [lines]
    yield "shuffled-and-repeated", [shuffled]
    if len(lines) > 1:
        yield "split", [backwards[at : at + size] for at in range(0, len(lines), size)]


def run(state, name, lines):
    """The edge changes that a run of these lines prints."""
    result = streamproc("run", write_lines(name, *lines), "--state", state)
    # A part of a log may have no event.
    assert result.exit_code == 0 or "any other input holds an event" in result.stderr, result.output
    return json_lines(result.stdout)


def require_answer(state, expected):
    edges = json_lines(streamproc("edges", "--state", state).stdout)
    pairs = [[edge["source"]["name"], edge["target"]["name"]] for edge in edges]
    assert sorted(pairs) == sorted(expected["edges"]), state
    if "links" in expected:
        links = [
            [edge["source"]["name"], link["source"], edge["target"]["name"], link["target"]]
            for edge in edges
            for link in edge["columns"]
            if link["kind"] == "direct"
        ]
        assert sorted(links) == sorted(expected["links"]), state
    if "command" in expected:
        answer = streamproc(*expected["command"], "--state", state)
        assert answer.exit_code == expected["exit"], (state, answer.output)
        for text in expected.get("stdout_has", ()):
            assert text in answer.stdout, state


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_answer_is_right_however_the_input_is_delivered(folder):
    expected = json.loads((folder / "expected.json").read_text())
    [name] = expected["inputs"]
    lines = (folder / name).read_bytes().splitlines()
    for state, runs in arrangements(lines):
        for number, part in enumerate(runs):
            run(state, f"{state}-{number}-{name}", part)
        require_answer(state, expected)
    assert run(state, f"again-{name}", lines) == []
