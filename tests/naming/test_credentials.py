import pytest

from streamproc.naming.canonical import normalization_of, normalize
from streamproc.naming.credentials import without_credentials


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ("postgres://ada:s3cret@db:5432", "postgres://db:5432"),
        ("postgres://ada:12345@db:5432", "postgres://db:5432"),
        ("postgres://ada:p@ss@db:5432/shop", "postgres://db:5432/shop"),
        ("postgres://ada@corp:s3/c#r?et@db:5432/shop", "postgres://db:5432/shop"),
        ("mysql://ada:s3cret@a:1,bob:s3cret@b:1/x", "mysql://a:1,b:1/x"),
        ("redis://:s3cret@db", "redis://db"),
        ("https://s3cret@git.example/a@b", "https://git.example/a@b"),
        ("s3a://AKIA:s3/cr+et@bucket/key", "s3a://bucket/key"),
        ("mongodb+srv://ada:s3cret@db/shop", "mongodb+srv://db/shop"),
        ("jdbc:mysql://db/shop?user=ada&password=s3;cret", "jdbc:mysql://db/shop"),
        ("jdbc:mysql://db/shop?password=s3cret&ssl=true", "jdbc:mysql://db/shop?ssl=true"),
        ("jdbc:mysql://(host=db,password=s3cret,port=1)/x", "jdbc:mysql://(host=db,port=1)/x"),
        ("sqlserver://db:1433;user=a@b;Password={s3;c}}r;et};db=x", "sqlserver://db:1433;db=x"),
        ("jdbc:hive2://db:1/x;ssl=true;trustStorePassword=s3cret", "jdbc:hive2://db:1/x;ssl=true"),
        ("jdbc:db2://db:50000/shop:password=s3cret;", "jdbc:db2://db:50000/shop"),
        ("jdbc:teradata://db/USER=ada,PASSWORD=s3cret,DB=x", "jdbc:teradata://db/DB=x"),
        ("jdbc:oracle:thin:ada/s3cret@db:1521:x", "jdbc:oracle:thin:@db:1521:x"),
        ("Server=db; Uid=ada; Pwd='s3;cret'; Database=x", "Server=db; Database=x"),
        ("wasbs://raw@lake.net/a?sv=1&sig=s3cret", "wasbs://raw@lake.net/a?sv=1"),
        ("abfss://raw:s3cret@lake.net", "abfss://raw@lake.net"),
        ("/a.csv?X-Amz-Credential=s3cret&X-Amz-Signature=s3cret", "/a.csv"),
        ("cosmos://db;AccountKey=s3cret==;", "cosmos://db"),
    ],
)
def test_credentials_are_removed(given, clean):
    assert without_credentials(given) == clean
    assert normalize(given, "t") == normalize(clean, "t")
    assert normalize("other", given).name == clean
    assert normalization_of(given, "t").rules[0] == "Credentials are removed."


@pytest.mark.parametrize(
    "text",
    [
        "abfss://raw@lake.dfs.core.windows.net",
        "hdfs://namenode:8020/home/ada@corp",
        "hdfs://[::1]:8020/home/ada@corp",
        "s3://bucket/user=ada/token=1/key=2",
        "/events/user=ada/token=1",
        "sqlserver://db:1433;database=shop;encrypt=true;",
        "cassandra://db:9042?keyspace=shop",
        "arn:aws:glue:eu-west-1:1234",
        "Sales.Orders@eu",
        "file:/Data/",
        "",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert without_credentials(text) == text
