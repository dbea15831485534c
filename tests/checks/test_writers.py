"""`check` names the jobs that write what is dropped, and they do not change its verdict."""

from tests.support.answers import Folder
from tests.support.statements import DAY_S, spark, table
from tests.support.warehouse import NOW_S


def test_a_column_that_nothing_reads_is_safe_and_its_writers_are_named(tmp_path):
    folder = Folder(tmp_path)
    folder.run(
        spark("load", ["db.s"], [table("db.a", {"x": [("db.s", "x")]})], time_s=NOW_S),
        spark("opaque", ["db.s"], ["db.a"], time_s=NOW_S - DAY_S),
        spark("generate", [], [table("db.a", schema=["x", "y"])], time_s=NOW_S - 3 * DAY_S),
        spark("copy", ["db.s"], ["db.b"], time_s=NOW_S),
    )

    def writers(*arguments):
        (finding,) = folder.check(*arguments)["findings"]
        assert finding["verdict"] == "safe"
        return [(each["name"], each["certain"]) for each in finding["writers"]]

    assert writers("db.a.x") == [("load", True), ("opaque", False), ("generate", False)]
    assert writers("db.a") == [("load", True), ("opaque", True), ("generate", True)]
    assert writers("db.a", "--since", "2d") == [("load", True), ("opaque", True)]
    for options in [], ["--markdown"]:
        text = folder("check", "db.a.x", *options).stdout
        assert "nothing reads it; change its 3 writers first" in text and "spark load" in text


def test_many_writers_are_counted_and_the_latest_are_named(tmp_path):
    folder = Folder(tmp_path)
    folder.run(*(spark(f"load{n}", ["db.s"], ["db.a"], time_s=NOW_S - n) for n in range(25)))
    (finding,) = folder.check("db.a")["findings"]
    assert [each["name"] for each in finding["writers"]] == [f"load{n}" for n in range(20)]
    assert finding["more_writers"] == 5
