"""The encodings that `check --from-file` reads."""

from io import BytesIO

import pytest

from streamproc.checks.findings import CheckTarget
from streamproc.cli.commands.check_targets import read_targets
from streamproc.cli.output.exits import WRONG_USAGE, CommandError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "rows",
    [
        [("db.t", "größe")],
        [("db.año", "niño")],
        [("ventes.commandes", "numéro"), ("ventes.clients", "prénom"), ("shop.orders", "id")],
    ],
)
def test_names_are_read_in_any_common_encoding(rows, encoding):
    text = "".join(f"{dataset},{column}\r\n" for dataset, column in rows)
    targets = read_targets(BytesIO(text.encode(encoding)), None, None)
    assert targets == [CheckTarget(*row) for row in rows]


def test_utf_8_that_looks_like_cp1252_is_still_utf_8():
    assert read_targets(BytesIO("%,€\n".encode()), None, None) == [CheckTarget("%", "€")]


@pytest.mark.parametrize("data", [b"db.t,\x81\x8d\n", b"PK\3\4\0", "db.t".encode("utf-16-le")])
def test_bytes_that_are_text_in_none_of_them_are_refused(data):
    with pytest.raises(CommandError, match="save it as UTF-8") as refused:
        read_targets(BytesIO(data), None, None)
    assert refused.value.exit_code == WRONG_USAGE


@pytest.mark.parametrize(
    "start",
    [
        "sep=;\n",
        '"sep=;"\ndataset;column\n',
        "Columns to drop, by table;\n;\nTable;Column\n",
        "sep=;\nDeprecations\nExported on 1 May\nTable name;Column name\n",
    ],
)
def test_what_a_spreadsheet_puts_above_the_rows_is_no_entry(start):
    targets = read_targets(BytesIO(f"{start}db.t;a\n".encode()), None, None)
    assert targets == [CheckTarget("db.t", "a")]


def test_an_entry_is_never_taken_for_a_title_or_a_header():
    targets = read_targets(BytesIO(b"db.t,table\ndb.t,a\n"), None, None)
    assert targets == [CheckTarget("db.t", "table"), CheckTarget("db.t", "a")]
    for names in ["table", "a"], ["a", "column"]:
        targets = read_targets(BytesIO("\n".join(names).encode()), "db.t", None)
        assert [target.column for target in targets] == names


@pytest.mark.parametrize(
    "text",
    [
        'dataset,column,note\ndb.t,a,"unused, see\n\n# 4\ndb.other,""b"""\ndb.u,b,5" disk\n',
        'note;dataset;column\r\n"one\r\ntwo";db.t;a\r\n;db.u;b\r\n',
        '"Columns to drop\nin May"\ndataset,column\n# it is 5","\ndb.t,a\n"db.u","b\n"',
        "```csv\ndb.t,a\ndb.u,b\n```\n",
        "~~~\ndataset,column\ndb.t,a\n~~~\n\n  ```\ndb.u,b\n  ```",
        "| dataset | column |\n|:--|---|\n| `db.t` | a |\n| db.u | `b` |\n",
        "| db.t | a |\n| db.u | b |\n",
    ],
)
def test_a_cell_of_several_lines_and_markdown_add_no_entry(text):
    targets = read_targets(BytesIO(text.encode()), None, None)
    assert targets == [CheckTarget("db.t", "a"), CheckTarget("db.u", "b")]


def test_a_name_of_several_lines_is_refused_with_its_line():
    with pytest.raises(CommandError, match="-:4: the column has a line break"):
        read_targets(BytesIO(b'dataset,column,note\ndb.t,a,"x\ny"\ndb.t,"b\nc"\n'), None, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_empty_list_has_no_entry_and_causes_no_warning(encoding, caplog):
    assert read_targets(BytesIO("".encode(encoding)), None, None) == []
    assert not caplog.records
