import pytest

from streamproc.naming.canonical import normalize
from streamproc.naming.jobs import dbt_job_name, dbt_job_name_of_event, job_identity
from streamproc.naming.local_names import scoped

RUN = "3d440342-e350-4eec-b4e0-6ce1f8198c1c"


@pytest.mark.parametrize(
    ("given", "lasting"),
    [
        (("adb-12.3#0326-101502-abcdefgh", "shell.save"), ("adb-12.3", "shell.save")),
        (("adb-12.3#default", "save"), ("adb-12.3", "save")),
        (("prod#0326-101502-tacos123", "save"), ("prod", "save")),
        (("etl", "app_0326_101502_x7k2m9qa.save"), ("etl", "app.save")),
        (("etl", "databricks_0326_101502_abcdefgh.save"), ("etl", "databricks.save")),
        (("etl", f"ADF_f_load_my_step_{RUN}"), ("etl", "ADF_f_load_my_step")),
        (("etl", f"adf_f_load_step_{RUN.replace('-', '_')}.save"), ("etl", "adf_f_load_step.save")),
    ],
)
def test_cluster_and_run_ids_are_no_part_of_a_job(given, lasting):
    assert job_identity(*given) == job_identity(*lasting) == lasting


@pytest.mark.parametrize(
    "job", [("team#a", "load_2024"), ("etl", f"tenant_{RUN}"), ("etl", "load_0101_120000_orders")]
)
def test_other_jobs_keep_their_names(job):
    assert job_identity(*job) == job


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("sqlserver://w.sql.azuresynapse.net;database=Pool", "COMPLEX"),
        ("azurekusto://k/db", "COMPLEX"),
        ("kafka://a", "default_catalog.default_database.Input"),
        ("hive://m", "default_catalog.default_database.input"),
        ("s3://lake", "default_catalog.ods.input"),
    ],
)
def test_a_name_that_is_not_global_becomes_its_jobs_own(namespace, name):
    dataset = normalize(namespace, name)
    own = scoped(dataset, "airflow://Prod/", "Daily.Load")
    assert own.name == f"{name} (job Daily.Load in airflow://Prod/)"
    assert own != scoped(dataset, "airflow://Prod/", "other")
    assert own == normalize(own.namespace, own.name) == scoped(own, "etl", "other")


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("sqlserver://db;database=shop", "dbo.COMPLEX"),
        ("kafka://a", "COMPLEX"),
        ("starrocks://db:9030", "default_catalog.shop.orders"),
    ],
)
def test_a_global_name_is_not_scoped(namespace, name):
    assert scoped(normalize(namespace, name), "etl", "daily") == normalize(namespace, name)


def test_a_dbt_model_and_an_exposure_of_its_name_are_two_jobs():
    assert dbt_job_name("model.shop.orders") == dbt_job_name("seed.shop.orders") == "shop.orders"
    assert dbt_job_name("exposure.shop.orders") == "exposure.shop.orders"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("db.mart.shop.orders", "shop.orders"),
        ("mart.shop.orders.build.run", "shop.orders"),
        ("test.mart.shop.orders.v2.build.run", "shop.orders.v2"),
        ("db.mart.shop.orders.snapshot", "shop.orders"),
        ("model.shop.orders.v2", "shop.orders.v2"),
        ("shop.orders", "shop.orders"),
    ],
)
def test_a_dbt_event_that_lacks_its_nodes_id_gets_the_same_job(given, name):
    assert dbt_job_name_of_event(given) == name
