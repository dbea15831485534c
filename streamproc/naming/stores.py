"""What kind of store a namespace names."""

from streamproc.model.datasets import Dataset

CONTAINER_SCHEMES = frozenset({"abfs", "abfss", "wasb", "wasbs"})
"""In these, what stands before the `@` is a container and not a user."""

PATH_SCHEMES = CONTAINER_SCHEMES | {
    *("file", "hdfs", "webhdfs", "swebhdfs", "viewfs", "ofs", "o3fs", "alluxio", "maprfs", "dbfs"),
    *("s3", "s3a", "s3n", "gs", "gcs", "adl", "oss", "cos", "cosn", "obs", "oci", "swift"),
    *("ftp", "ftps", "sftp"),
}


def scheme_of(namespace: str) -> str:
    """A namespace may be a bare scheme, such as `file`, or a bare folder."""
    return "file" if namespace.startswith("/") else namespace.partition(":")[0].lower()


def is_path(dataset: Dataset) -> bool:
    """Whether the dataset is named in a filesystem or an object store."""
    return scheme_of(dataset.namespace) in PATH_SCHEMES
