import pytest

from streamproc.naming.canonical import normalize


@pytest.mark.parametrize(
    "rest",
    [
        "dt=1/data.parquet",
        "dt=1/00000-0-6f1c2a9e-8d0b-4a55-9c1e-2b7d3e4f5a6b-00001.parquet",
        "2026/01/31/09",
        "*.parquet",
        "delta_0000001_0000001_0000/bucket_00000",
    ],
)
def test_what_lies_inside_a_dataset_is_that_dataset(rest):
    assert normalize("s3://lake", f"a/{rest}").name == "a"


@pytest.mark.parametrize("name", ["a/env=prod/orders.parquet", "a/data.parquet"])
def test_a_file_that_may_be_a_dataset_stays(name):
    assert normalize("s3://lake", name).name == name
