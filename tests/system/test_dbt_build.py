"""Builds a project with real dbt on DuckDB, and asks what its columns are used for."""

import os
import shutil
import subprocess

import pytest

from tests.support.answers import Folder
from tests.support.lineage_text import column_verdict, links_into, table_edges
from tests.support.paths import CHECKOUT, FIXTURES

DBT_BIN = CHECKOUT / ".venv" / "dbt" / "bin"

LANDING = """
create schema landing;
create table landing.ride_log
    (id int, station int, plan text, began timestamp, ended timestamp, is_test bool, bike int);
create table landing.stations (id int, district text, docks int, phone text, colour text);
create table landing.loads (latest timestamp);
"""

EDGES = {
    "city.landing.ride_log > city.main.stg_rides",
    "city.landing.stations > city.main.stg_stations",
    "city.main.stg_stations > city.main.station_history",
    "city.main.stg_rides > city.main_marts.fct_rides",
    "city.main.plans > city.main_marts.fct_rides",
    "city.main_marts.fct_rides > city.landing.loads",
    "city.main_marts.fct_rides > city.main_marts.takings_v1",
    "city.main_marts.fct_rides > city.main_marts.takings_v2",
    "city.main.station_history > city.main_marts.takings_v2",
    "city.main_marts.takings_v2 > city.main_marts.forecast",
}


def dbt(project, *arguments, exit_code=0):
    quiet = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
    command = [DBT_BIN / "dbt", *arguments]
    done = subprocess.run(command, cwd=project, env=os.environ | quiet, capture_output=True)
    assert done.returncode == exit_code, done.stdout.decode()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The project, and the state that its first build gave."""
    if not (DBT_BIN / "dbt").exists():
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end("dbt is not installed; run scripts/dbt-environment")
    folder = Folder(tmp_path_factory.mktemp("dbt"))
    project = shutil.copytree(FIXTURES / "dbt_bikes", folder.path / "bikes")
    # With dbt's own DuckDB, which may not open a file of another version.
    load = f"import duckdb; duckdb.connect('city.duckdb').execute({LANDING!r})"
    subprocess.run([DBT_BIN / "python", "-c", load], cwd=project, check=True)
    dbt(project, "build")
    dbt(project, "docs", "generate", "--no-compile")
    done = folder("run", project)
    assert done.exit_code == 0, done.output
    assert str(project) not in done.stderr
    return project, folder


def test_a_build_gives_every_edge_and_link(built):
    _, folder = built
    assert table_edges(folder) == EDGES
    assert links_into(folder, "city.main.stg_rides") == {
        "ride_log.id > ride_id",
        "ride_log.station > station_id",
        "ride_log.plan > plan",
        "ride_log.began > began",
        "ride_log.began > minutes",
        "ride_log.ended > minutes",
    }
    assert links_into(folder, "city.main.stg_stations") == {
        f"stations.{column} > {column}" for column in ("id", "district", "docks", "colour")
    }
    assert links_into(folder, "city.main_marts.fct_rides") == {
        "stg_rides.ride_id > ride_id",
        "stg_rides.station_id > station_id",
        "stg_rides.began > began",
        "stg_rides.minutes > fare",
        "plans.price > fare",
    }
    assert links_into(folder, "city.main_marts.takings_v2") == {
        "station_history.district > district",
        "fct_rides.fare > fares",
    }


@pytest.mark.parametrize(
    ("column", "verdict"),
    [
        ("landing.ride_log.is_test", "breaks"),  # a filter behind an import CTE
        ("landing.ride_log.ended", "breaks"),  # inside a macro
        ("landing.ride_log.bike", "safe"),  # only a disabled model uses it
        ("landing.stations.phone", "breaks"),  # EXCLUDE fails without it
        ("main.plans.plan", "breaks"),  # a join in an ephemeral model
        ("main.plans.note", "safe"),
        ("main.stg_stations.colour", "safe"),
        ("main.station_history.dbt_valid_to", "breaks"),
        ("main_marts.fct_rides.began", "breaks"),  # a hook
        ("main_marts.takings_v1.fares", "safe"),
        ("main_marts.takings_v2.fares", "unknown"),  # a Python model
        ("main_marts.forecast.fares", "unknown"),  # an exposure
    ],
)
def test_check_after_a_build(built, column, verdict):
    assert column_verdict(built[1], f"city.{column}") == verdict


def test_a_singular_test_of_one_table_is_listed_as_its_own(built):
    (finding,) = built[1].check("city.main.stg_stations", "--column", "docks")["findings"]
    assert finding["verdict"] == "safe"
    assert "no_negative_docks" in str(finding["tests"])


def test_a_partial_run_changes_only_the_models_that_it_built(built, tmp_path):
    project, first = built
    shutil.copytree(first.path / "state", tmp_path / "state")
    folder = Folder(tmp_path)
    marts = project / "models" / "marts"
    (marts / "takings_v1.sql").write_text("select sum(minutes) as m from {{ ref('stg_rides') }}")
    (marts / "takings_v2.sql").write_text("select note, missing from {{ ref('plans') }}")
    dbt(project, "run", "--select", "rides", "takings+", exit_code=1)

    assert folder("run", project / "target").exit_code == 0
    assert table_edges(folder) ^ EDGES == {
        "city.main_marts.fct_rides > city.main_marts.takings_v1",
        "city.main.stg_rides > city.main_marts.takings_v1",
    }
    for table in ("main.stg_rides", "main_marts.fct_rides", "main_marts.takings_v2"):
        assert links_into(folder, f"city.{table}") == links_into(first, f"city.{table}")
    assert column_verdict(folder, "city.main.plans.note") == "unknown"  # the failed model's use
    assert column_verdict(folder, "city.landing.ride_log.bike") == "safe"
