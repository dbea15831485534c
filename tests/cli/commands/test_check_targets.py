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


def test_bytes_that_are_text_in_none_of_them_are_refused():
    with pytest.raises(CommandError, match="save it as UTF-8") as refused:
        read_targets(BytesIO(b"db.t,\x81\x8d\n"), None, None)
    assert refused.value.exit_code == WRONG_USAGE
