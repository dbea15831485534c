"""`send --url`, and reaching a server through a proxy."""

import gzip
import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from streamproc.model.dumps import dump_record
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.operations.remote import ServerError
from streamproc.operations.upload import Uploader
from tests.support.broker import free_port
from tests.support.commands import json_lines, streamproc
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.serving import event_into, serving
from tests.support.webhook import webhook

SHOP = Path(__file__).parents[1] / "fixtures" / "shop"
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def edges(*where, **options):
    lines = json_lines(streamproc("edges", "--format", "json", *where, **options).stdout)
    return [{**edge, "version": 0} for edge in lines]


def test_every_kind_of_file_gives_the_graph_that_run_gives(tmp_path):
    (tmp_path / "report.sql").write_text("create table report as\nselect id from orders;")
    (tmp_path / "job.log").write_bytes(b"12:00:00 INFO sent " + event_into("db.logged") + b"\n")
    (tmp_path / "pretty.json").write_text(json.dumps(json.loads(event_into("db.p")), indent=1))
    (tmp_path / "raw.json").write_bytes(event_into("db.raw")[:-1] + b', "note": "a\nb"}')
    paths = [*sorted(SHOP.glob("events/0[35]*")), SHOP / "dbt-artifacts", SHOP / "querylog"]
    paths = [*map(str, [*paths, *sorted(tmp_path.iterdir())]), "--dialect", "postgres"]
    paths += ["--namespace", "postgres://warehouse:5432"]
    ran = streamproc("run", *paths, "--state", str(tmp_path / "ran"))
    with serving(tmp_path) as server:
        sent = streamproc("send", *paths, "--url", server.url)
        served = edges("--url", server.url)
    assert sent.exit_code == ran.exit_code == 0, sent.stderr
    assert served == edges("--state", str(tmp_path / "ran"))
    targets = {edge["target"]["name"].rpartition(".")[2] for edge in served}
    assert targets >= {"report", "logged", "p", "raw", "fct_orders", "web_sales"}


def test_refused_records_are_named_and_the_rest_fit_a_small_limit(tmp_path):
    lines = [event_into(f"db.t{n}") for n in range(300)]
    lines[1] = lines[1].replace(b'"db.a"', b"7")
    lines[250] = lines[250][:-1] + b', "note": "' + b"x" * 20_000 + b'"}'
    lines.append(dump_record(Record("topic", 0, 5, None, None, lines[0])).strip())
    (file := tmp_path / "events.jsonl").write_bytes(b"\n".join(lines))
    with serving(tmp_path, "limits.event_bytes = 10000") as server:
        sent = streamproc("send", str(file), "--url", server.url)
        assert len(edges("--url", server.url)) == 298
    assert sent.exit_code == 3 and "Sent 298 records" in sent.stderr
    for named in (f"{file}:2: invalid event", f"{file}:251: too large", "topic:0:5: a dumped"):
        assert named in sent.stderr


class Busy:
    """Fails with each of these errors in turn, and then takes everything."""

    shown = "the server"

    def __init__(self, *errors):
        self.errors, self.taken, self.pauses = list(errors), [], []

    def request(self, path, body, headers):
        if self.errors:
            raise self.errors.pop(0)
        self.taken += gzip.decompress(body).split(b"\n")
        return b'{"status": "success", "failed_events": []}'

    def upload(self, values):
        uploader = Uploader(self, pytest.fail, lambda _: None, self.pauses.append)
        for value in values:
            uploader.send(Record("file", FILE_PARTITION, 1, None, None, value))
        uploader.flush()


def test_a_busy_server_is_waited_for_but_not_forever():
    values = [b"%d" % n for n in range(9)]
    server = Busy(ServerError("", 429, retry_after="7"), ServerError("", 503), ServerError("", 503))
    server.upload(values)
    assert (server.taken, server.pauses) == (values, [7, 1, 2])
    for errors in ([ServerError("", 503)] * 20, [ServerError("", 401)], [ServerError("")]):
        with pytest.raises(ServerError):
            Busy(*errors).upload(values)


@contextmanager
def nginx(folder, locations):
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; "
        f"{temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    deadline = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen([NGINX, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_a_proxys_credentials_go_with_our_token_and_nowhere_else(tmp_path):
    (tmp_path / "users").write_text("team:{PLAIN}secret-p\n")
    (tmp_path / "headers").write_text("X-Gate: secret-g\n")
    (tmp_path / "event.json").write_bytes(event_into("db.x"))
    send = ("send", str(tmp_path / "event.json"), "--url")
    basic = {"STREAMPROC_BASIC_AUTH": "team:secret-p"}
    intake, read = ({"STREAMPROC_TOKEN": f"secret-{each}"} for each in "ir")
    tokens = 'web = { intake_token = "secret-i", read_token = "secret-r" }'
    with serving(tmp_path, tokens) as server, webhook() as elsewhere:
        passed = f"proxy_pass {server.url}/;"
        echoed = "$http_x_gate $http_streamproc_token $http_authorization"
        locations = f"""
            location /basic/ {{ auth_basic x; auth_basic_user_file {tmp_path}/users; {passed} }}
            location /gate/ {{ if ($http_x_gate != secret-g) {{ return 403; }} {passed} }}
            location /echo/ {{ return 400 "{echoed}"; }}
            location /moved/ {{ return 307 {elsewhere.url}; }}
            location /login/ {{ return 302 {elsewhere.url}; }}
        """
        with nginx(tmp_path, locations) as url:
            assert streamproc(*send, f"{url}/basic", env=basic | intake).exit_code == 0
            gate = ("--header-file", str(tmp_path / "headers"))
            assert len(edges("--url", f"{url}/gate", *gate, env=read)) == 1
            for path, env, said in [
                ("basic", intake, "STREAMPROC_BASIC_AUTH"),
                ("basic", basic, "STREAMPROC_TOKEN"),
                ("echo", basic | intake, "400: *** *** ***"),
                ("moved", basic | intake, "is not followed"),
                ("login", basic | intake, "is not followed"),
            ]:
                failed = streamproc(*send, f"{url}/{path}", *gate, env=env)
                assert failed.exit_code == 1 and said in failed.stderr
                assert "secret" not in failed.stderr
        assert not elsewhere.requests


@pytest.mark.parametrize("variable", ["STREAMPROC_HEADERS", "STREAMPROC_BASIC_AUTH"])
def test_malformed_credentials_are_refused_unquoted(variable, tmp_path):
    failed = streamproc("edges", "--state", str(tmp_path), env={variable: "secret"})
    assert failed.exit_code == 2 and "must be" in failed.stderr and "secret" not in failed.stderr
