"""`[kafka.tls]` and `[kafka.sasl]`, with no broker."""

import inspect

import aiokafka.client
import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection

from streamproc.config.loading import ConfigError, load_config
from streamproc.kafka import connection
from streamproc.kafka.credentials import read_credential
from streamproc.kafka.errors import LoginFailure

SECRET = "hush-7f3a9c"
PLAIN = '[kafka.sasl]\nmechanism = "PLAIN"\nusername = "app"\n'
BEARER = '[kafka.sasl]\nmechanism = "OAUTHBEARER"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "streamproc.toml").write_text(text)
        return load_config(tmp_path / "streamproc.toml").kafka

    return load


def test_no_repr_shows_a_secret(load):
    kafka = load(
        f'{PLAIN}password = "{SECRET}"\n[kafka.tls]\ncert_file = "c"\nkey_password = "{SECRET}"'
    )
    assert read_credential(kafka.sasl.password, "") == SECRET
    assert SECRET not in f"{kafka!r} {kafka.sasl.password} {kafka.sasl.__rich_repr__()}"


def test_a_file_is_read_each_time_as_editors_save_it(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRETS", str(tmp_path))
    password = load(PLAIN + 'password = { file = "${SECRETS}/p" }').sasl.password
    for saved, meant in [
        (b"one\n", "one"),
        ("é\r\n".encode("utf-16"), "é"),
        (b"\xef\xbb\xbf t wo \r\n", " t wo "),
    ]:
        (tmp_path / "p").write_bytes(saved)
        assert read_credential(password, "sasl.password") == meant
    for saved, fault in [(b"\n", "is empty"), (b"\x81", "is not UTF-8")]:
        (tmp_path / "p").write_bytes(saved)
        with pytest.raises(LoginFailure, match=f"kafka.sasl.password: .* {fault}"):
            read_credential(password, "sasl.password")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN, "kafka.sasl: PLAIN needs password"),
        (f'{PLAIN}password = ["{SECRET}"]', "kafka.sasl.password: expected text in quotes"),
        (f'{PLAIN}password = {{ path = "{SECRET}" }}', "kafka.sasl.password.path: unknown key"),
        (f'{PLAIN}password = "p"\ntoken = "{SECRET}"', "token does not go with PLAIN"),
        ('[kafka.sasl]\nmechanism = "scram"', 'mechanism: expected "PLAIN" or "SCRAM-SHA-256"'),
        (BEARER, "OAUTHBEARER needs token_url, token_callable or token"),
        (BEARER + 'token_url = "https://id.example"', "needs client_id and client_secret"),
        (BEARER + 'token_callable = "tokens.py"', 'is written as "module:function"'),
        ('[kafka.tls]\nkey_file = "k"', "kafka.tls: a key needs its cert_file"),
        ('[kafka.tls]\nca_file = ""', "kafka.tls.ca_file: expected the name of a file"),
    ],
)
def test_a_wrong_setting_is_named(load, text, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert message in str(raised.value) and SECRET not in str(raised.value)


async def test_kerberos_settings_are_passed_to_aiokafka(load, monkeypatch):
    sasl = load('[kafka.sasl]\nmechanism = "GSSAPI"\nkerberos_domain = "corp.example"').sasl
    passed = {}

    class Unopened:
        @staticmethod
        async def open(host, port, options):
            passed.update(options)

    monkeypatch.setattr(connection, "Connection", Unopened)
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    with pytest.raises(LoginFailure, match="pip install gssapi"):
        await connection.Connector(None, sasl).dial("", 0, {}, first=True)
    monkeypatch.setattr(connection, "find_spec", lambda name: True)
    await connection.Connector(None, sasl).dial("", 0, {}, first=True)
    inspect.signature(AIOKafkaConnection).bind("", 0, **passed)
    assert passed["security_protocol"] == "SASL_PLAINTEXT"
    assert passed["sasl_kerberos_service_name"] == "kafka"
    assert passed["sasl_kerberos_domain_name"] == "corp.example"


async def test_aiokafka_still_has_the_private_names_that_security_relies_on():
    client = aiokafka.client.AIOKafkaClient
    first, later = inspect.getsource(client.bootstrap), inspect.getsource(client._get_conn)
    for source in (first, later):
        assert "await create_conn(" in source
        assert "sasl_oauth_token_provider=self._sasl_oauth_token_provider" in source
    assert "on_close" not in first and "on_close=" in later
    assert "conn.connected()" in later
    assert "self.send(SaslAuthenticateRequest(" in inspect.getsource(AIOKafkaConnection)
    assert {"_requests", "_sasl_mechanism"} <= vars(AIOKafkaConnection("", 0)).keys()
    assert hasattr(AIOKafkaAdminClient, "_send_request")
