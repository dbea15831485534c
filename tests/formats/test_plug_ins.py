import re
import subprocess
import sys

import pytest

from streamproc.formats import registry
from streamproc.formats.registry import event_markers
from tests.support.events import flink
from tests.support.parsing import encode, rejection, report
from tests.support.paths import CHECKOUT

MANUAL = CHECKOUT / "docs" / "formats.md"
EVENT = {"copyJob": "nightly", "origin": "pg://ada:s3cret@db", "table": "a", "copy": "b"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a package whose module is the manual's example, followed by the given text."""

    def install(more=""):
        (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
        (tmp_path / "copy_format.py").write_text(example + more)
        info = tmp_path / "copy_format-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: copy-format\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[streamproc.formats]\ncopy = copy_format:FORMAT\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry.plug_ins.cache_clear()

    yield install
    registry.plug_ins.cache_clear()
    sys.modules.pop("copy_format", None)


def with_reader(expression):
    return f"FORMAT = msgspec.structs.replace(FORMAT, reader=lambda _: lambda value: {expression})"


def test_an_installed_format_is_used(install):
    assert rejection(EVENT).startswith("unknown format")
    install()
    mentions = report(EVENT).facts.mentions
    assert [str(mention.dataset) for mention in mentions] == ["pg://db a", "pg://db b"]
    assert b'"copyJob"' in event_markers()
    assert rejection(EVENT | {"table": 1}).endswith("`$.table`")


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("int(value)", r"raised ValueError at copy_format\.py:\d+"),
        ("None", "returned an invalid result: Expected an object, got null"),
        ("Parsed((1,))", r"returned an invalid result: .* at `\$\.reports\[0\]`"),
    ],
)
def test_a_faulty_plug_in_gives_a_bad_record(install, expression, error):
    install(with_reader(expression))
    assert re.fullmatch(f"parser failed: the copy format {error}", rejection(EVENT))


def test_a_value_that_msgspec_quotes_is_left_out_of_the_error(install):
    decode = "msgspec.json.decode(value, type=dict[str, Literal['nightly']])"
    install(f"from typing import Literal\n{with_reader(decode)}")
    assert rejection(EVENT) == "invalid event: The value is not one of those allowed, at `$[...]`"


@pytest.mark.parametrize("fault", ["import not_installed", "FORMAT = 1"])
def test_a_plug_in_that_cannot_load_is_left_out_with_a_warning(install, caplog, fault):
    install(fault)
    assert rejection(EVENT).startswith("unknown format")
    assert "'copy' is left out" in caplog.text


def test_built_in_formats_parse_without_a_search_for_plug_ins():
    script = f"""
from streamproc.config.settings import Limits
from streamproc.formats import registry
from streamproc.formats.parser import Parser
Parser("hive://m", Limits()).parse({encode(flink())!r})
assert registry.plug_ins.cache_info().misses == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
