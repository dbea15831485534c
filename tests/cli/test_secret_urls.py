"""An error about a URL that the operator gave does not repeat its password."""

import socket

import pytest

from streamproc.config.settings import Source
from streamproc.operations.remote import Credentials, Server, ServerError
from streamproc.runtime import venice_router
from tests.support.commands import streamproc

URL = "http://ada:s3cret@127.0.0.1"  # refused before any connection, for its "port"


def test_the_url_of_a_server():
    done = streamproc("edges", "--url", URL)
    assert done.exit_code and "s3cret" not in done.output


def test_the_url_of_a_router():
    source = Source(topic="orders_v1", envelope="venice", router_url=URL)
    with pytest.raises(venice_router.RouterError) as raised:
        venice_router._get(source, "store", dict)
    assert "s3cret" not in str(raised.value)


def test_a_password_before_a_port_is_not_looked_up_as_a_host(monkeypatch):
    looked_up = []

    def look_up(host, *_):
        looked_up.append(host)
        raise OSError("no such host")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with pytest.raises(ServerError, match="with no user or password"):
        Server(f"{URL}:6066", Credentials.read(None, None)).request("/healthz")
    assert looked_up == []
