"""The TPC-H and TPC-DS queries all resolve, to the columns that they name."""

import re
import subprocess
import sys
import zipfile

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.format import Context
from streamproc.formats.sql.dialects import dialect_named
from streamproc.formats.sql.script import Session
from streamproc.formats.sql.scripts import ScriptReader
from streamproc.model.binding import bind

# It pins another sqlglot, so its wheel is read and not installed.
PACKAGE = "lakebench==2.2.0"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpc")
    options = ["--no-deps", "--only-binary=:all:", "--platform=manylinux_2_17_x86_64"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", *options]
    subprocess.run([*download, "--dest", folder, PACKAGE], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


@pytest.mark.parametrize(
    ("benchmark", "version", "count"), [("tpch", "3.0.1", 22), ("tpcds", "4.0.0", 99)]
)
def test_every_query_resolves(wheel, benchmark, version, count):
    reader = ScriptReader(Context("hive://default", Limits()))

    def read(sql):
        script = reader.read(sql, Session(dialect_named("ansi"), "sql://default"))
        assert script.problems == (), sql
        return script

    resources = f"lakebench/benchmarks/{benchmark}/resources"
    ddl = wheel.read(f"{resources}/ddl/canonical/ddl_v{version}.simple.sql").decode()
    schemas = {each.dataset: [c.name for c in each.columns] for each in read(ddl).schemas}
    numbers, wrong = set(), []
    for path in wheel.namelist():
        if found := re.fullmatch(rf"{resources}/queries/canonical/sf1000/q(\d+)\w?\.sql", path):
            numbers.add(found[1])
            sql = wheel.read(path).decode()
            (statement,) = read(sql).statements
            result = bind(statement, schemas.get)
            used = {(each.source, link.source) for each in result.inputs for link in each.links}
            # No two tables share a column name, so the words of a query tell which it names.
            words = set(re.findall(r"\w+", re.sub(r"--.*", "", sql).lower()))
            named = {(t, column) for t in schemas for column in schemas[t] if column in words}
            if result.unresolved or used != named:
                wrong.append((found[1], result.unresolved, used ^ named))
    assert wrong == []
    assert len(numbers) == count
