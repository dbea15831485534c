import re

import msgspec
import pytest

from streamproc.config import loading
from streamproc.config.loading import ConfigError, load_config, read_toml
from streamproc.config.section import Section
from streamproc.config.settings import Config
from streamproc.goals import Track
from streamproc.model.times import Duration
from tests.support.paths import CHECKOUT


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "c.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.toml")

    return load


@pytest.fixture
def error(load, tmp_path):
    def error(text, encoding="utf-8"):
        with pytest.raises(ConfigError) as caught:
            load(text, encoding)
        file, _, message = str(caught.value).partition(": ")
        assert file == str(tmp_path / "c.toml")
        return message

    return error


def forward(topic, to):
    return f'[[sources]]\ntopic = "{topic}"\npayload = "records"\nrecords_topic = "{to}"\n'


def test_no_file_and_an_empty_file_give_the_defaults(load):
    assert load_config(None) == load("") == Config()


def test_the_example_loads():
    config = load_config(CHECKOUT / "config" / "streamproc.toml")
    assert config.source_of("lineage-eu").hive.namespace == "hive://metastore-eu:9083"
    assert config.limits.run_memory.ms == 7 * 86_400_000


def test_the_manual_names_every_key():
    def keys(node):
        for field in getattr(node, "fields", ()):
            yield field.encode_name
            yield from keys(field.type)
        for name in ("item_type", "value_type"):
            yield from keys(getattr(node, name)) if hasattr(node, name) else ()
        for member in getattr(node, "types", ()):
            yield from keys(member)

    manual = (CHECKOUT / "docs" / "configuration.md").read_text()
    named = set(re.findall(r"`\[*(\w+)\]*`", manual))
    assert set(keys(msgspec.inspect.type_info(Config))) - named == set()


def test_a_bom_and_crlf_are_fine(load):
    assert load('name = "a"\r\n[kafka]\r\npartitions = 3\r\n', "utf-8-sig").kafka.partitions == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[[sources]]\ntopic = "a"\n[[sources]]\ntopc = "b"',
            'sources[1].topc: unknown key (did you mean "topic"?)',
        ),
        ("[hive]\nzzz = 1", "hive.zzz: unknown key (the keys here are namespace)"),
        ('[[sources]]\nname = "a"', "sources[0]: needs either a topic or"),
        ('[sources]\ntopic = "a"', "sources: expected an array, got a table (a table that"),
        ('kafka.partitions = "8"', "kafka.partitions: expected a whole number, got text"),
        ("kafka.partitions = 0", "kafka.partitions: expected a whole number >= 1"),
        ('name = "a b"', "name: expected 1 to 249 letters"),
        ('naming.mounts."/mnt/a" = 1', 'naming.mounts."/mnt/a": expected text, got a whole'),
        ("limits.history = 90", 'limits.history: expected a duration such as "90s"'),
        (
            'sources = [{topic = "a", payload = "x"}]',
            'sources[0].payload: expected "lineage" or "records"',
        ),
        ('sources = [{topic = "a", payload = "records"}]', 'sources[0]: payload = "records" needs'),
        ('name = "a"\nkafka = ?', "invalid TOML: Invalid value (at line 2, column 9)"),
        ('name = "${UNSET_IN_TEST}"', "name: the environment variable UNSET_IN_TEST is not set"),
        ('name = "${A:-b}"', "name: expected ${NAME}"),
        ('sources = [{topic = "lineage-edges"}]', 'kafka.edges_topic: "lineage-edges" is also so'),
        ('sources = [{topic = "streamproc-dead-letters"}]', "kafka.dead_letter_topic: "),
        ('kafka.dead_letter_topic = "lineage-edges"', "kafka.dead_letter_topic: "),
        ('kafka.edges_topic = "streamproc-intake"', "kafka.edges_topic: "),
        (forward("a", "lineage-edges"), "kafka.edges_topic: "),
        (forward("a", "streamproc-jobs"), 'sources[0].records_topic: "streamproc-jobs" is the'),
        (forward("a", "a"), "sources[0].records_topic: records would go round for ever: a -> a"),
        (forward("a", "b") + forward("b", "c") + forward("c", "b"), "sources[1].records_topic: "),
    ],
)
def test_an_error_names_the_key_and_the_cause(error, text, message):
    assert error(text).startswith(message)


def test_forwarded_records_may_be_read_again(load):
    assert len(load(forward("a", "b") + forward("b", "c")).sources) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [('name = "my clicks"', "1 to 100 letters"), ('name = "a"\nversion = "v1"', "a version such")],
)
def test_a_pattern_is_explained_in_words(tmp_path, text, expected):
    (tmp_path / "track.toml").write_text(f"goals = []\n{text}")
    with pytest.raises(ConfigError, match=f"expected {expected}"):
        read_toml(tmp_path / "track.toml", Track)


def test_a_file_that_cannot_be_read_says_why(error, tmp_path):
    assert "save it as UTF-8" in error('name = "\x81"', "latin-1")
    with pytest.raises(ConfigError, match=r"absent\.toml: cannot be read: No such file"):
        load_config(tmp_path / "absent.toml")


def test_the_environment_gives_text_numbers_and_durations(load, monkeypatch):
    for name, value in {"HOST": "k${N}", "N": "12"}.items():
        monkeypatch.setenv(name, value)
    config = load("""
        name = "${N}"
        kafka = { brokers = "${HOST}:9092,$${HOST}", partitions = "${N}" }
        limits.history = "${N}s"
        naming.mounts = { "/mnt/${N}" = "s3://${N}" }
    """)
    assert (config.name, config.kafka.partitions) == ("12", 12)
    assert config.kafka.brokers == "k${N}:9092,${HOST}"
    assert config.limits.history.ms == 12_000
    assert config.naming.mounts == {"/mnt/12": "s3://12"}


@pytest.mark.parametrize("secret", ["hunter2", 'hunter2"\\\n'])
@pytest.mark.parametrize(
    "text",
    [
        'kafka.partitions = "${S}"',
        'limits.history = "x${S}"',
        'sources = [{topic = "a", payload = "${S}"}]',
        'sources = [{topic = "${S}"}, {topic = "${S}"}]',
        'name = "${S}"\nkafka.edges_topic = "${S}-intake"',
    ],
)
def test_no_error_prints_a_value_from_the_environment(error, monkeypatch, text, secret):
    monkeypatch.setenv("S", secret)
    assert "hunter2" not in error(text)


class Web(Section, frozen=True, tag="web"):
    url: str
    verify: bool = True


class Disk(Section, frozen=True, tag="disk"):
    age: Duration | None = None


class Grown(Section, frozen=True):
    outputs: tuple[Web | Disk, ...] = ()
    named: dict[str, Web | Disk] | None = None
    schemas: dict[int, str] | None = None


def test_new_sections_need_no_code_of_their_own(load, error, monkeypatch):
    monkeypatch.setattr(loading, "Config", Grown)
    monkeypatch.setenv("VERIFY", "false")
    grown = load("""
        outputs = [{type = "web", url = "u", verify = "${VERIFY}"}]
        named.a = {type = "disk", age = "2s"}
        schemas = {1 = "x"}
    """)
    assert grown.outputs == (Web("u", verify=False),)
    assert (grown.named["a"].age.ms, grown.schemas) == (2000, {1: "x"})
    assert error("outputs = [{}]") == 'outputs[0].type: missing key: expected "web" or "disk"'
    assert error('outputs = [{type = "x"}]') == 'outputs[0].type: expected "web" or "disk"'
    assert error('named.a = {type = "web", ulr = ""}') == (
        'named.a.ulr: unknown key (did you mean "url"?)'
    )
    assert error('schemas = {x = ""}') == "schemas.x: expected a whole number, got text"
