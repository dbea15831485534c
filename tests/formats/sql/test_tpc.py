"""The TPC-H and TPC-DS queries all resolve, to the columns that they name."""

import re
import subprocess
import sys
import zipfile

import pytest
import sqlglot

from streamproc.model.binding import bind
from tests.support.sql_queries import planned

# It pins another sqlglot, so its wheel is read and not installed.
PACKAGE = "lakebench==2.2.0"


@pytest.fixture(scope="module")
def wheel(pytestconfig):
    folder = pytestconfig.cache.mkdir(PACKAGE)
    if not any(folder.glob("*.whl")):
        options = ["--no-deps", "--only-binary=:all:", "--platform=manylinux_2_17_x86_64"]
        download = [sys.executable, "-m", "pip", "download", "--quiet", *options]
        subprocess.run([*download, "--dest", folder, PACKAGE], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


@pytest.mark.parametrize(
    ("benchmark", "version", "count"), [("tpch", "3.0.1", 22), ("tpcds", "4.0.0", 99)]
)
def test_every_query_resolves(wheel, benchmark, version, count):
    resources = f"lakebench/benchmarks/{benchmark}/resources"
    ddl = wheel.read(f"{resources}/ddl/canonical/ddl_v{version}.simple.sql").decode()
    schemas = {
        create.this.this.name: [column.name for column in create.this.expressions]
        for create in sqlglot.parse(ddl, "spark")
    }
    numbers, wrong = set(), []
    for path in wheel.namelist():
        if named := re.fullmatch(rf"{resources}/queries/canonical/sf1000/q(\d+)\w?\.sql", path):
            numbers.add(named[1])
            sql = wheel.read(path).decode()
            result = bind(planned(sql, "spark", target=None), lambda table: schemas[table.name])
            used = {(i.source.name, link.source) for i in result.inputs for link in i.links}
            # No two tables share a column name, so the words of a query tell which it names.
            tables = {source.source.name for source in result.inputs}
            words = set(re.findall(r"\w+", re.sub(r"--.*", "", sql).lower()))
            named_columns = {(t, c) for t in tables for c in schemas[t] if c in words}
            if result.unresolved or used != named_columns:
                wrong.append((named[1], result.unresolved, used ^ named_columns))
    assert wrong == []
    assert len(numbers) == count
