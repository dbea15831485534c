"""Names from events stay text in every format."""

import csv
import json
import re
import shutil
import subprocess
from itertools import count, islice

import pytest

from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Edge
from streamproc.render.csv_text import csv_lines
from streamproc.render.formats import MEDIA_TYPES, export_edges

NAMES = [
    *('a"] --> b["c', "`x`", "%%{init: {}}%%", "#35;", "<b>x</b>", "end", "a|b", "ünï", "&amp;"),
    *("back\\", "\\N", '"; x -> y; "', "direction TB", "style:#f;", "$$x$$", "__x__", "a\nb"),
]
SHOWN = [name.replace("\n", "\\n") for name in NAMES]
EDGES = [Edge(Dataset("n", "root"), Dataset("n", n), 1, (), (Job("j", n, ""),)) for n in NAMES]


@pytest.mark.parametrize("lead", ["", "  ", "\n", "\u00a0"])
@pytest.mark.parametrize("sign", "=+-@\t\r")
def test_no_cell_starts_a_formula(lead, sign):
    [[cell]] = csv.reader(csv_lines([[f"{lead}{sign}1"]]))
    assert cell.replace("'", "") == f"{lead}{sign}1" and cell.lstrip(lead).startswith("'")


def test_other_cells_come_back_as_they_were():
    cells = ['a "b", c', "two\nlines", "a-b", "é"]
    rows = csv.reader(csv_lines([[*cells, None, True, -3, "a;=1", "\0=1"], [""]]))
    assert [*rows] == [[*cells, "", "true", "-3", "a;'=1", "\\x00=1"], [""]]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_each_name_as_it_is():
    source = "\n".join(export_edges("dot", EDGES)).encode()
    done = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, check=True)
    drawn = json.loads(done.stdout)

    def first_lines(shapes):
        return sorted(next(op["text"] for op in s["_ldraw_"] if "text" in op) for s in shapes)

    assert first_lines(drawn["objects"]) == sorted(["root", *SHOWN])
    assert first_lines(drawn["edges"]) == sorted(SHOWN)


def test_mermaid_gets_only_harmless_characters_and_entity_codes():
    text = "\n".join(export_edges("mermaid", EDGES))
    labels = re.findall(r'^  n\w+ -->\|"((?:[\w ./-]|#\d+;)+)"\| n\w+$', text, re.MULTILINE)
    assert [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), each) for each in labels] == SHOWN
    assert "direction TB" not in text and "__" not in text


@pytest.mark.parametrize("form", MEDIA_TYPES)
def test_edges_are_read_only_as_they_are_written(form):
    def edges():
        for n in count():
            assert n < 20
            yield Edge(Dataset("n", "a"), Dataset("n", f"t{n}"), 1)

    assert "t3" in "".join(islice(export_edges(form, edges()), 20))
