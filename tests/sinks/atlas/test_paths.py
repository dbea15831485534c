"""Paths are found under the names that Atlas's `AtlasPathExtractorUtil` gives them."""

from tests.support.catalogs.atlas_server import PLACEHOLDER, PROCESS, AtlasServer
from tests.support.catalogs.rig import Rig
from tests.support.events import dataset, run_event

AZURE = "acct.dfs.core.windows.net"

PATHS = [
    (f"abfs://raw@{AZURE}", "/a/B", "adls_gen2_directory", "abfs://raw@acct/a/B"),
    (f"abfss://raw@{AZURE}", "/c", "adls_gen2_directory", "abfss://raw@acct/c"),
    (f"abfs://raw@{AZURE}", "/", "adls_gen2_container", "abfs://raw@acct"),
    (f"abfss://gold@{AZURE}", "/", "adls_gen2_container", "abfss://gold@acct"),
    ("ofs://om", "/vol", "ozone_volume", "ofs://vol"),
    ("ofs://om", "/vol/bucket", "ozone_bucket", "ofs://vol.bucket"),
    ("ofs://om:9862", "/vol/bucket/a/B", "ozone_key", "ofs://om:9862/vol/bucket/a/B"),
    ("o3fs://bucket.vol.om", "/", "ozone_bucket", "o3fs://vol.bucket"),
    ("o3fs://bucket.vol.om", "/a/b", "ozone_key", "o3fs://bucket.vol.om/a/b"),
    ("s3a://lake", "a/b", "aws_s3_v2_directory", "s3a://lake/a/b/"),
    ("s3a://old", "a/B", "aws_s3_pseudo_dir", "s3a://old/a/b"),
    ("s3://old", "c", "aws_s3_pseudo_dir", "s3://old/c"),
    ("s3a://old", "/", "aws_s3_bucket", "s3a://old"),
    ("gs://lake", "a/b", "gcp_storage_virtual_directory", "gs://lake/a/b/"),
    ("gs://lake", "/", "gcp_storage_bucket", "gs://lake"),
]


def test_each_kind_of_path_links_to_the_hooks_entity(tmp_path):
    assets = [(kind, f"{name}@primary") for *_, kind, name in PATHS]
    with AtlasServer() as server:
        for asset in [*assets, ("hive_table", "db.out@primary")]:
            server.scan(*asset)
        sources = [dataset(name, namespace=namespace) for namespace, name, *_ in PATHS]
        Rig(tmp_path, server).run(run_event(sources, ["db.out"]))
        (process,) = server.live(PROCESS)
        assert sorted(server.ends(process, "inputs")) == sorted(assets)
        assert server.live(PLACEHOLDER) == []
